"""Quiz questions, and their static Markdown rendering."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple


class Choice(NamedTuple):
    text: str
    is_right: bool
    feedback: str


@dataclass(frozen=True)
class Question:
    """Plain text. `right` is (choice, feedback); `wrong` maps each other choice to feedback."""

    text: str
    right: tuple[str, str]
    wrong: Mapping[str, str]

    def get_choices(self) -> list[Choice]:
        """All choices, shuffled deterministically with the question text as the seed."""
        choices = [Choice(self.right[0], True, f"Right. {self.right[1]}")]
        choices += [Choice(text, False, f"No. {reason}") for text, reason in self.wrong.items()]
        rng = random.Random(self.text)
        return sorted(choices, key=lambda _: rng.random())


def render_quiz_markdown(questions: Sequence[Question]) -> str:
    lines = ["## Quiz", "", "Choose an answer, then click it to see whether it is right, and why."]
    for number, question in enumerate(questions, 1):
        lines += ["", f"<p><br><b>{number}. {escape(question.text, quote=False)}</b></p>"]
        lines += [
            f"<details><summary>{escape(choice.text, quote=False)}</summary>"
            f"<blockquote>{escape(choice.feedback, quote=False)}</blockquote></details>"
            for choice in question.get_choices()
        ]
    return "\n".join(lines)
