"""Read and write trials as CSV, and write a template."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from course_utils.data.file_io import encode_csv, unescape_cell, write_new_file
from course_utils.data.table_io import read_table
from course_utils.errors import CourseError

from .trials import TEXT_COLUMNS, Trial, normalize_name, pair_trials, raise_validation_errors

COLUMNS = (*TEXT_COLUMNS, "correct")
# Spreadsheets localize TRUE and FALSE. "x" is ambiguous, so it is rejected.
TRUE_WORDS = "yes y true 1 1.0 1,0 ✓ ✔ ☑ ✅ right correct wahr vrai verdadero vero"
FALSE_WORDS = "no n false 0 0.0 0,0 ✗ ✘ ✕ ❌ wrong incorrect falsch faux falso"
SCORES = (
    {"": None} | dict.fromkeys(TRUE_WORDS.split(), True) | dict.fromkeys(FALSE_WORDS.split(), False)
)
VARIATION_SELECTOR = "\ufe0f"  # Emoji keyboards append it to a check mark.
EXAMPLE_PROMPTS = {
    "control": "I put the hat in the bag. Then I put the key in the box. Where is the key now?",
    "test": "I put the key in the box. Then I put the hat in the bag. Where is the key now?",
}


def write_trials(path: str | Path, trials: Sequence[Trial], separator: str = ",") -> Path:
    """Write `trials` as CSV, with a numeric suffix if `path` exists. Returns the path used."""
    if separator not in (",", ";"):
        raise CourseError(f'separator must be "," or ";", not {separator!r}.')
    pair_trials(trials)  # Rejects trials that read_trials would reject.
    score_labels = {True: "yes", False: "no", None: ""}
    rows = [
        [*(getattr(trial, name) for name in TEXT_COLUMNS), score_labels[trial.correct]]
        for trial in trials
    ]
    return write_new_file(Path(path).expanduser(), encode_csv([COLUMNS, *rows], separator))


def write_template(path: str | Path, problems: int = 40, separator: str = ",") -> Path:
    """Write a sheet of `problems` numbered problems, the first an example, unless `path` exists."""
    path = Path(path).expanduser()
    if path.exists():
        return path
    trials = [Trial("1", condition, prompt, "box") for condition, prompt in EXAMPLE_PROMPTS.items()]
    trials += [Trial(str(n), name) for n in range(2, problems + 1) for name in EXAMPLE_PROMPTS]
    return write_trials(path, trials, separator)


def read_trials(path: str | Path) -> list[Trial]:
    """Read and validate the trials in `path`, scored or not. Empty problems are skipped."""
    path = Path(path).expanduser()
    rows = read_table(path, COLUMNS, may_be_empty=COLUMNS, optional=("prompt", "expected", "reply"))
    trials, errors = [], []
    is_used: dict[str, bool] = defaultdict(bool)
    for line, (*cells, score) in rows.items():
        problem, condition, prompt, expected, reply = map(unescape_cell, cells)
        trial = Trial(problem, condition, prompt, expected, reply, line=line)
        normalized_score = normalize_name(score.replace(VARIATION_SELECTOR, ""))
        if normalized_score not in SCORES:
            errors.append(f"{trial.location}: correct is {score[:40]!r}. Write yes or no.")
        trials.append(replace(trial, correct=SCORES.get(normalized_score)))
        is_used[normalize_name(problem)] |= any((prompt, expected, reply, score))
    trials = [trial for trial in trials if is_used[normalize_name(trial.problem)]]
    try:
        raise_validation_errors(errors)
        pair_trials(trials)
    except CourseError as error:
        raise CourseError(f"{path}:\n{error}") from None
    return trials
