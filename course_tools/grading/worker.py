"""The worker process. It runs a student's answers and returns their outputs, never a score.

Requests and replies are JSON lines. The first request contains the notebook's code.
"""

import json
import os
import re
import sys
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from course_utils.checks.answer_versions import AnswerVersion
from course_utils.checks.evaluation import (
    evaluate_answer,
    is_stub,
    run_answer,
    substitute_reference_dependencies,
)
from course_utils.checks.execution import Failure, Outcome, format_error
from course_utils.checks.exercise import Exercise, Written
from course_utils.checks.notebook_execution import SavedAnswer, SavedCode
from course_utils.checks.notebook_file import find_defined_names
from course_utils.checks.registry import get_exercise
from course_utils.checks.result import Status

from .serialization import serialize_outcome
from .written_answers import MAX_ANSWER_LENGTH, protect_latex

MAX_REPORTED_FAILURES = 3


def limit_memory(gigabytes: float) -> None:
    """Allow `gigabytes` beyond the current data segment. Only Linux enforces RLIMIT_DATA."""
    if sys.platform == "linux":
        import resource

        used_kilobytes = re.findall(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())
        limit = int(used_kilobytes[0]) * 1024 + int(gigabytes * 2**30)
        _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
        if hard_limit == resource.RLIM_INFINITY or limit < hard_limit:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


class RequestHandler:
    """A request names one of `describe_text`, `describe_version` and `run_cases`."""

    def __init__(self, cells: list[str], modules: dict[str, str]) -> None:
        self.cells, self.code = cells, SavedCode(cells, modules)
        self.get_version = cache(self.find_version)
        # One version of each answer, to bound memory.
        self.loaded_answers: dict[str, SavedAnswer] = {}

    def get_answer(self, exercise: Exercise, version: AnswerVersion) -> SavedAnswer:
        loaded = self.loaded_answers.get(exercise.name)
        if loaded is None or loaded.version != version:
            self.loaded_answers[exercise.name] = self.code.run(exercise, version)
        return self.loaded_answers[exercise.name]

    def find_version(self, exercise: Exercise, version_index: int) -> AnswerVersion | None:
        return next(islice(self.code.iterate_versions(exercise), version_index, None), None)

    def read_text(self, question: Written) -> str:
        answer_cells = [cell for cell in self.cells if question.name in cell]
        protected = {cell: protect_latex(cell) for cell in answer_cells}
        cells = [protected.get(cell, cell) for cell in self.cells]
        code = self.code if cells == self.cells else SavedCode(cells, self.code.modules)
        is_invalid = question.name in code.syntax_errors
        for version in code.iterate_versions(question):
            saved = code.run(question, version)
            if isinstance(saved.value, str) and saved.value.strip():
                return saved.value
            is_invalid |= bool(saved.problem) or not isinstance(saved.value, str | None)
        # A stray quotation mark makes the Python invalid, but the cell still holds the answer.
        sources = [
            cell
            for cell in answer_cells
            if is_invalid and question.name in find_defined_names(cell)
        ]
        return self.code.broken_cells.get(question.name, sources[-1]) if sources else ""

    def describe_text(self, question: Written) -> dict[str, Any]:
        text = self.read_text(question)
        is_truncated = bool(text[MAX_ANSWER_LENGTH:].strip())
        return {"text": text[:MAX_ANSWER_LENGTH], "is_truncated": is_truncated}

    def describe_version(self, exercise: Exercise, version_index: int) -> dict[str, Any] | None:
        if (version := self.get_version(exercise, version_index)) is None:
            return None
        saved = self.get_answer(exercise, version)
        return {
            "problem": saved.problem,
            "failures": "\n".join(saved.failures[:MAX_REPORTED_FAILURES]),
            "replaces_feedback": saved.replaces_feedback,
            "is_missing": saved.value is None,
            "is_stub": is_stub(saved.value),
        }

    def has_first_version(self, saved: SavedAnswer, earlier: Exercise) -> bool:
        """Whether the answer to `earlier` in `saved` consists of its first version's statements."""
        first = self.get_version(earlier, 0)
        indices = self.code.finder.dependencies.find_dependencies([earlier.name], saved.version.end)
        return first is not None and first.indices == tuple(indices)

    def run_cases(
        self,
        exercise: Exercise,
        version_index: int,
        seed: int,
        failed: list[str],
        passed: list[str],
    ) -> dict[str, Any]:
        """The exercises in `failed` passed in no version, and those in `passed` in their first."""
        version = self.get_version(exercise, version_index)
        assert version is not None
        saved = self.get_answer(exercise, version)

        def is_passing(earlier: Exercise, answer: Any) -> bool:
            if earlier.name in passed and self.has_first_version(saved, earlier):
                return True
            return (
                earlier.name not in failed
                and evaluate_answer(earlier, answer).status is Status.PASSED
            )

        with substitute_reference_dependencies(exercise, saved.value, is_passing) as substituted:
            try:
                outcomes = list(map(serialize_outcome, run_answer(exercise, saved.value, seed)))
            except Exception as error:  # such as a result that cannot be serialized
                failure = Failure(type(error).__name__, format_error(error))
                outcomes = [serialize_outcome(Outcome(error=failure))]
        return {"outcomes": outcomes, "substituted": substituted}


def serve_requests(request_descriptor: int, reply_descriptor: int) -> None:
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for standard_stream in (0, 1, 2):
        os.dup2(null_descriptor, standard_stream)
    with open(request_descriptor, "rb") as requests, open(reply_descriptor, "wb") as replies:

        def send_reply(message: dict[str, Any] | None) -> None:
            replies.write(json.dumps(message).encode() + b"\n")
            replies.flush()

        initial_request = json.loads(requests.readline())
        limit_memory(initial_request["gigabytes"])
        handler = RequestHandler(initial_request["cells"], initial_request["modules"])
        send_reply({})
        for line in requests:
            request = json.loads(line)
            action, exercise = getattr(handler, request.pop("action")), request.pop("exercise")
            send_reply(action(get_exercise(exercise), **request))


if __name__ == "__main__":
    serve_requests(os.dup(0), os.dup(1))
    os._exit(0)  # A normal exit would wait for threads that the answers started.
