"""Enumerate the notebook states in which an answer is evaluated, and their dependencies.

The states are those at each `check` call and after each later redefinition. Each is executed first
with the answer's direct dependencies, then also with statements that may have side effects on
them. So unrelated slow statements rarely run for a passing answer.
"""

import ast
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from .dependencies import (
    Definition,
    Dependencies,
    Import,
    get_assigned_names,
    get_read_names,
    is_constant_assignment,
    walk_scope,
)
from .side_effects import SideEffects, get_function_name

MAX_VERSIONS = 16


class CheckCall(NamedTuple):
    statement_index: int
    exercise_name: str | None  # None if it is computed at run time
    answer: ast.expr | None  # the second argument of check("softmax", answer)


@dataclass(frozen=True)
class AnswerVersion:
    indices: tuple[int, ...]  # the statements to execute
    # The statements to skip after an error earlier in their cell, as IPython would.
    conditional_indices: frozenset[int] = frozenset()
    expression: str = ""  # evaluates to the answer, if `check` was given one
    file_write_count: int = 0  # the `%%writefile` cells above this state
    end: int = field(default=0, compare=False)  # the number of statements above this state
    # True if it is the first version's state with its side effects, so its feedback is preferable.
    refines_first: bool = field(default=False, compare=False)


def find_check_calls(index: int, statement: ast.stmt) -> Iterator[CheckCall]:
    for node in walk_scope(statement):
        if isinstance(node, ast.Call) and get_function_name(node) in ("check", "passed"):
            arguments: dict[str | None, ast.expr] = dict(zip(["exercise", "answer"], node.args))
            arguments |= {keyword.arg: keyword.value for keyword in node.keywords}
            subject = arguments.get("exercise")
            name = str(subject.value) if isinstance(subject, ast.Constant) else None
            yield CheckCall(index, name, arguments.get("answer") if name else None)


class VersionFinder:
    def __init__(
        self,
        statements: Sequence[ast.stmt],
        cell_indices: Sequence[int],
        file_write_indices: Sequence[int],
        local_modules: Collection[str],
    ) -> None:
        self.statements, self.cell_indices = statements, cell_indices
        self.file_write_indices, self.local_modules = file_write_indices, local_modules
        self.dependencies = Dependencies(statements)
        self.checks = [call for item in enumerate(statements) for call in find_check_calls(*item)]

    @cached_property
    def side_effects(self) -> SideEffects:
        return SideEffects(self.dependencies, self.local_modules)

    def get_cell_range(self, index: int) -> range:
        cell_index = self.cell_indices[index]
        start = self.cell_indices.index(cell_index)
        return range(start, start + self.cell_indices.count(cell_index))

    def list_states(self, name: str) -> list[tuple[int, ast.expr | None]]:
        """(preceding statement count, answer expression) for each state, by priority."""
        end, binders = len(self.statements), self.dependencies.binders.get(name, [])
        definitions = [
            index
            for index in binders
            for node in walk_scope(self.statements[index])
            if isinstance(node, Definition) and node.name == name
        ]
        last_definition = max(definitions or binders[:1], default=-1)
        checks = [
            (index + (index in binders), answer)  # A block may contain both.
            for index, exercise_name, answer in reversed(self.checks)
            if exercise_name in (name, None)
        ]
        rebindings = [
            index
            for index in sorted([*binders, *self.dependencies.binders.get("*", [])])
            if index > last_definition >= 0
            and get_assigned_names(self.statements[index]) & {name, "*"}
        ]
        current = [
            (index, None) for index, answer in checks if index > last_definition and not answer
        ]
        cell_ends = [self.get_cell_range(last_definition).stop] if binders else []
        return [
            *(current[:1] or [(min(rebindings, default=end), None)]),
            (end, None),
            *checks,
            *((index, None) for index in [*cell_ends, *rebindings]),
        ]

    def is_conditional(self, index: int) -> bool:
        """True if it rebinds a name of an earlier cell, after a statement that may fail."""
        statement, start = self.statements[index], self.get_cell_range(index).start
        return (
            not isinstance(statement, Import)
            and any(self.dependencies.get_binders(n, start) for n in get_assigned_names(statement))
            and not all(map(is_constant_assignment, self.statements[start:index]))
        )

    def build_version(
        self, name: str, end: int, answer: ast.expr | None, with_side_effects: bool
    ) -> AnswerVersion:
        names = get_read_names(answer) if answer else {name}
        indices = self.dependencies.find_dependencies(names, end)
        conditional, required = set[int](), None
        while with_side_effects and required != set(indices):
            required = set(indices)
            conditional = set(filter(self.is_conditional, indices))
            extra = self.side_effects.find_statements(indices, end, name)
            extra = extra.union(*(range(self.get_cell_range(i).start, i) for i in conditional))
            extra -= {call.statement_index for call in self.checks}
            indices = self.dependencies.find_dependencies(
                names, end, required | extra, assume_success=False
            )
        return AnswerVersion(
            tuple(indices),
            frozenset(conditional),
            ast.unparse(answer) if answer else "",
            sum(index <= end for index in self.file_write_indices),
            end,
        )

    def iterate_versions(self, name: str, final_state_first: bool) -> Iterator[AnswerVersion]:
        """Distinct versions of the answer `name`. Each is analyzed only when it is requested."""
        states = [(len(self.statements), None)] if final_state_first else []
        all_states = list(dict.fromkeys([*states, *self.list_states(name)]))
        seen: set[AnswerVersion] = set()
        for state in all_states:
            for with_side_effects in (False, True):
                version = self.build_version(name, *state, with_side_effects)
                if version not in seen:
                    seen.add(version)
                    refines_first = with_side_effects and state == all_states[0]
                    yield replace(version, refines_first=refines_first)
                if len(seen) == MAX_VERSIONS:
                    return
