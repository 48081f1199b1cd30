"""The trials of a field experiment: each problem is run once in each of two conditions."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from course_utils.chat import chat_ids, replies
from course_utils.errors import CourseError
from course_utils.models.interface import Transformer

MAX_TRIALS = 4000
MAX_CELL_LENGTH = 32_000  # Excel's limit is 32,767 characters.
MAX_PROMPT_TOKENS = 500  # for a local model
TOKENS_PER_BATCH = 4000
MAX_ERRORS_SHOWN = 10
TEXT_COLUMNS = ("problem", "condition", "prompt", "expected", "reply")


@dataclass(frozen=True)
class Trial:
    """One prompt and its reply. Text fields are stripped, as when they are read from a sheet."""

    problem: str
    condition: str
    prompt: str = ""
    expected: str = ""
    reply: str = ""
    correct: bool | None = None  # None until the trial is scored
    line: int | None = field(default=None, compare=False, repr=False)  # in the source CSV file

    def __post_init__(self) -> None:
        for name in TEXT_COLUMNS:
            object.__setattr__(self, name, re.sub("\r\n?", "\n", str(getattr(self, name))).strip())
        if self.correct not in (True, False, None):
            raise CourseError(f"{self.location}: correct is {self.correct!r}, not True or False.")

    @property
    def location(self) -> str:
        """The line number and the problem, since multiline cells offset lines from sheet rows."""
        name = f"problem {self.problem[:40]}, {self.condition[:40]}"
        return f"line {self.line} ({name})" if self.line else name


def normalize_name(text: str) -> str:
    """Normalize case, whitespace and Unicode form, for comparing names."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def raise_validation_errors(errors: Sequence[str]) -> None:
    """Raise one CourseError that lists `errors`, if any, so that all can be fixed in one edit."""
    if errors:
        omitted_count = len(errors) - MAX_ERRORS_SHOWN
        suffix = [f"... and {omitted_count} more."] if omitted_count > 0 else []
        raise CourseError("\n".join([*errors[:MAX_ERRORS_SHOWN], *suffix]))


def infer_conditions(trials: Sequence[Trial]) -> list[str]:
    """The two most frequent conditions, control first: by name, or else by order in `trials`."""
    counts = Counter(normalize_name(trial.condition) for trial in trials)
    if len(counts) < 2:
        found = f"every trial is in {trials[0].condition!r}" if trials else "there are no trials"
        raise CourseError(f"A comparison needs a control and a test condition, but {found}.")
    most_common = dict(counts.most_common(2))
    names = [name for name in counts if name in most_common]
    return sorted(names, key=lambda name: (name != "control", name == "test"))


def pair_trials(trials: Sequence[Trial]) -> list[tuple[Trial, Trial]]:
    """Return each problem's (control, test) trials, matched by name in any row order."""
    if len(trials) > MAX_TRIALS:
        raise CourseError(f"{len(trials)} trials exceed the limit of {MAX_TRIALS}.")
    control, test = conditions = infer_conditions(trials)
    problems: dict[str, dict[str, Trial]] = {}
    errors = []
    for trial in trials:
        pair = problems.setdefault(normalize_name(trial.problem), {})
        condition = normalize_name(trial.condition)
        if not (trial.problem and condition):
            errors.append(f"{trial.location}: the problem and the condition each need a name.")
        elif max(len(getattr(trial, name)) for name in TEXT_COLUMNS) > MAX_CELL_LENGTH:
            errors.append(f"{trial.location}: a cell is over {MAX_CELL_LENGTH} characters long.")
        if condition not in conditions:
            errors.append(
                f"{trial.location}: a third condition, beside {control!r} and {test!r}. "
                "Correct its spelling, or use one sheet for each comparison."
            )
        elif condition in pair:
            errors.append(
                f"{trial.location}: repeats {pair[condition].location}. "
                "Keep the first attempt, or give a different problem its own name."
            )
        else:
            pair[condition] = trial
    for pair in problems.values():
        if len(pair) == 1:
            (trial,), missing = pair.values(), test if control in pair else control
            errors.append(f"{trial.location}: this problem has no {missing!r} row to pair it with.")
    raise_validation_errors(errors)
    return [(pair[control], pair[test]) for pair in problems.values()]


def answered_by(
    model: Transformer, tokenizer: Any, trials: Sequence[Trial], *, system: str, max_new_tokens: int
) -> list[Trial]:
    """Generate a greedy reply to each trial's prompt, and return unscored copies of `trials`.

    Each prompt is a separate conversation that starts with the `system` message.
    """
    system_messages = [{"role": "system", "content": system}]
    conversations = [
        [*system_messages, {"role": "user", "content": trial.prompt}] for trial in trials
    ]
    lengths = [len(chat_ids(tokenizer, messages)) for messages in conversations]
    errors = [f"{trial.location}: the prompt is empty." for trial in trials if not trial.prompt]
    errors += [
        f"{trial.location}: the prompt has {length} tokens, over the limit of {MAX_PROMPT_TOKENS}."
        for trial, length in zip(trials, lengths)
        if length > MAX_PROMPT_TOKENS
    ]
    raise_validation_errors(errors)
    batch_size = max(1, TOKENS_PER_BATCH // (max(lengths, default=1) + max_new_tokens))
    texts = replies(model, tokenizer, conversations, max_new_tokens, batch_size)
    return [replace(trial, reply=text, correct=None) for trial, text in zip(trials, texts)]


def marked_by(rule: Callable[[str, str], bool], trials: Sequence[Trial]) -> list[Trial]:
    """Score each trial with `rule(reply, expected)`, which is blind to the condition."""
    raise_validation_errors(
        [f"{trial.location}: expected must not be empty." for trial in trials if not trial.expected]
    )
    return [replace(trial, correct=bool(rule(trial.reply, trial.expected))) for trial in trials]
