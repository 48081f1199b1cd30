"""Execute the answers in a saved notebook, with only the statements that they depend on."""

import ast
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from .answer_versions import AnswerVersion, VersionFinder
from .dependencies import Import, get_assigned_names, get_read_names
from .evaluation import evaluate_answer
from .execution import TruncatingBuffer, format_error, get_timeout_seconds
from .exercise import Exercise, Written
from .notebook_file import find_defined_names, read_notebook
from .notebook_parsing import PARSE_ERRORS, FileWrite, get_future_flags, parse_cell
from .notebook_runtime import NotebookRuntime, get_top_level_name
from .registry import get_exercise, iterate_exercises
from .result import CheckResult, Status
from .source import compute_fingerprint, get_starter_code
from .timeouts import CaseTimeout

# After one statement has timed out, so that several slow ones cannot exhaust the worker's timeout.
REDUCED_TIMEOUT_SECONDS = 2


def make_cell_error_result(exercise: Exercise | Written, problem: str) -> CheckResult:
    return CheckResult(exercise.name, Status.FAILED, "Its cell does not run.", evidence=problem)


class Statement(NamedTuple):
    node: ast.stmt
    cell_index: int
    future_flags: int


@dataclass
class SavedAnswer:
    """One version of an answer, after executing its dependencies."""

    version: AnswerVersion
    namespace: dict[str, Any]
    value: Any = None
    problem: str = ""  # the error that left `value` undefined
    failures: list[str] = field(default_factory=list)  # errors of its dependencies

    @property
    def replaces_feedback(self) -> bool:
        return self.version.refines_first and not self.failures

    def evaluate(self, exercise: Exercise | Written) -> CheckResult:
        if self.problem:
            return make_cell_error_result(exercise, self.problem)
        return evaluate_answer(exercise, self.value)


@cache
def get_starter_fingerprint(name: str) -> list[Any]:
    sources = (get_starter_code(e) for _, e in iterate_exercises() if e.name == name)
    return next((compute_fingerprint(ast.parse(source).body[0]) for source in sources), [])


def is_starter_code(node: ast.stmt, name: str) -> bool:
    """Whether `node` is the starter code of the exercise `name`, in this or an earlier release."""
    is_stub = not any(isinstance(child, ast.Return) for child in ast.walk(node))
    match node:
        case ast.FunctionDef(body=[*_, ast.Raise(ast.Name("NotImplementedError"))]) if is_stub:
            # An earlier release may have supplied fewer statements.
            return len(compute_fingerprint(node)) <= len(get_starter_fingerprint(name))
        case ast.FunctionDef() | ast.ClassDef() | ast.Assign(value=ast.Constant()):
            return compute_fingerprint(node) == get_starter_fingerprint(name)
    return False


def format_statement_error(node: ast.stmt, error: BaseException) -> str:
    if isinstance(node, Import):
        reason = traceback.format_exception_only(error)[-1].strip()
        return f"`{ast.unparse(node)}` failed: {reason}"
    return format_error(error)


class SavedCode:
    """A notebook's code cells, parsed, and the source of the modules beside it."""

    def __init__(
        self,
        cells: Sequence[str],
        modules: Mapping[str, str] | None = None,
        title: str = "notebook",
    ) -> None:
        self.modules, self.title = modules or {}, title
        self.statements: list[Statement] = []
        self.file_writes: list[tuple[int, FileWrite]] = []  # with the next statement's index
        self.syntax_errors: dict[str, str] = {}  # error messages, by the names in the invalid cell
        self.broken_cells: dict[str, str] = {}  # cell sources, by the same names
        self.defined_names: set[str] = set()
        self.future_flags = 0
        for cell_index, cell in enumerate(cells):
            self.add_cell(cell_index, cell)
        paths = [*self.modules, *(write.path for _, write in self.file_writes)]
        self.finder = VersionFinder(
            [statement.node for statement in self.statements],
            [statement.cell_index for statement in self.statements],
            [index for index, _ in self.file_writes],
            set(map(get_top_level_name, paths)),
        )

    def get_label(self, cell_index: int) -> str:
        return f"<{self.title}, code cell {cell_index + 1}>"

    def add_cell(self, cell_index: int, cell: str) -> None:
        try:
            parsed = parse_cell(cell, self.get_label(cell_index))
        except PARSE_ERRORS as error:
            for name in find_defined_names(cell):
                self.syntax_errors[name] = f"{type(error).__name__}: {error}"
                self.broken_cells[name] = cell
                self.defined_names.add(name)
            return
        if isinstance(parsed, FileWrite):
            self.file_writes.append((len(self.statements), parsed))
            return
        for node in parsed:
            names = get_assigned_names(node)
            # A duplicate of the starter code does not overwrite an earlier definition.
            if not any(is_starter_code(node, name) for name in names & self.defined_names):
                self.future_flags |= get_future_flags(node)
                self.statements.append(Statement(node, cell_index, self.future_flags))
            self.defined_names |= names

    def iterate_versions(self, exercise: Exercise | Written) -> Iterator[AnswerVersion]:
        return self.finder.iterate_versions(exercise.name, isinstance(exercise, Written))

    def select_statements(self, version: AnswerVersion) -> list[tuple[int, Statement]]:
        selected = [(index, self.statements[index]) for index in version.indices]
        if version.expression:
            node = ast.parse(f"__answer__ = {version.expression}").body[0]
            selected.append((len(self.statements), Statement(node, -1, 0)))
        return selected

    def run(self, exercise: Exercise | Written, version: AnswerVersion) -> SavedAnswer:
        """Execute the statements of `version` in a new namespace."""
        runtime, errors_by_name = NotebookRuntime(self.modules), dict(self.syntax_errors)
        saved = SavedAnswer(version, runtime.namespace)
        pending_writes = self.file_writes[: version.file_write_count]
        statements = self.select_statements(version)
        failed_cells, has_timed_out = set(), False
        for index, (node, cell_index, flags) in statements:
            while pending_writes and pending_writes[0][0] <= index:
                runtime.write_file(pending_writes.pop(0)[1])
            if cell_index in failed_cells and index in version.conditional_indices:
                continue
            is_reduced = has_timed_out and not isinstance(node, Import)
            seconds = REDUCED_TIMEOUT_SECONDS if is_reduced else get_timeout_seconds(exercise)
            try:
                with redirect_stdout(TruncatingBuffer()):
                    runtime.execute(node, self.get_label(cell_index), flags, seconds)
            except (Exception, SystemExit, CaseTimeout) as error:
                saved.failures.append(format_statement_error(node, error))
                errors_by_name |= dict.fromkeys(get_assigned_names(node), saved.failures[-1])
                if isinstance(error, CaseTimeout):
                    has_timed_out = True
                else:
                    failed_cells.add(cell_index)
        for _, write in pending_writes:
            runtime.write_file(write)
        name = "__answer__" if version.expression else exercise.name
        saved.value = saved.namespace.get(name)
        if name not in saved.namespace and name in errors_by_name:
            saved.problem = "\n".join(dict.fromkeys([*saved.failures, errors_by_name[name]]))
        if undefined := self.syntax_errors.keys() - saved.namespace.keys():
            undefined &= set[str]().union(*(get_read_names(item.node) for _, item in statements))
            saved.failures += [self.syntax_errors[name] for name in sorted(undefined)]
        return saved

    def load_answer(self, exercise: Exercise | Written) -> tuple[SavedAnswer, CheckResult]:
        """The first version of the answer that passes, or else the version used for feedback."""
        results: list[tuple[SavedAnswer, CheckResult]] = []
        for version in self.iterate_versions(exercise):
            saved = self.run(exercise, version)
            result = saved.evaluate(exercise)
            if result.status in (Status.PASSED, Status.TO_MARK):
                return saved, result
            if not results or saved.replaces_feedback:
                results.append((saved, result))
        return results[-1]


@dataclass
class SavedAnswers:
    """The evaluated answers of a notebook, by exercise name."""

    answers: dict[str, SavedAnswer] = field(default_factory=dict)
    results: dict[str, CheckResult] = field(default_factory=dict)

    @property
    def namespace(self) -> dict[str, Any]:
        return {name: saved.value for name, saved in self.answers.items()}

    def get_result(self, exercise: Exercise | Written) -> CheckResult:
        return self.results.get(exercise.name) or evaluate_answer(exercise, None)


def load_answers(path: Path, names: set[str], missing_ok: bool = False) -> SavedAnswers:
    """Evaluate the answers to the exercises in `names`, in this process."""
    saved = SavedAnswers()
    if path.exists() or not missing_ok:
        notebook = read_notebook(path)
        code = SavedCode(notebook.code, notebook.modules, path.name)
        for name in sorted(names):
            saved.answers[name], saved.results[name] = code.load_answer(get_exercise(name))
    return saved
