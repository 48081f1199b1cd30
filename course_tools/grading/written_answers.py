"""Recover a written answer as it was typed: with its LaTeX, or outside its string literal.

Only regular expressions are used, so the grader's own process can call these on any text.
"""

import re

from course_utils.checks.exercise import Written
from course_utils.checks.notebook_file import NotebookText, find_defined_names

MAX_ANSWER_LENGTH = 20_000
# A comment or a string literal. An unterminated literal matches too, which keeps a scan linear.
TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
    |(?P<prefix>\b[rRbBfFuU]{1,2})?(?P<quote>\"{3}|'{3}|["'])
     (?P<body>(?:\\.|(?!(?P=quote)).)*+)(?:(?P=quote)|\Z)""",
    re.VERBOSE | re.DOTALL,
)
# Inline or display mathematics, or one backslash with the word or character after it.
MATH_OR_ESCAPE = re.compile(
    r"(?P<math>\$\$[^$]+\$\$|\$[^$\s][^$\n]*(?<!\s)\$)|\\(?:[A-Za-z]+|.)", re.S
)
# Outside mathematics, "\n" and "\t" before a word are a newline and a tab, except in these.
LATEX_COMMAND = re.compile(
    r"\\(?:n(?:eq?|abla|eg|u|ot|otin|orm|ewline)"
    r"|t(?:imes|ext[a-z]*|heta|herefore|o|op|au|an|anh|ilde|frac|riangle)"
    r"|r[a-z]+|x(?![0-9a-fA-F]{2})[a-z]+|u(?![0-9a-fA-F]{4})[a-z]+|U[a-z]{3,}"
    r"|[^ntrxuUN\W\d_][A-Za-z]*)"
)
EXERCISE_HEADING = re.compile(r"^\*(?:build|debug|investigate|explain)\* · ", re.MULTILINE)
CLOSING_CELL = re.compile(r"## The (?:checkpoint )?quiz|Next: \[")
PROSE_LINE = re.compile(r"^\w+[,:]? +\w+,? +\w+,? +\w+", re.MULTILINE)
CODE_LINE = re.compile(
    r"^(?:from|import|for|with|if|while|assert|def|class) |^\w+ *=", re.MULTILINE
)
HELPER_CALL = re.compile(r"""\b(?:check|passed|hint|solution)\(\s*["'](\w+)["']\s*\)""")


def escape_commands(match: re.Match[str]) -> str:
    if match["math"]:  # Every backslash is literal, unless the author doubled it already.
        return re.sub(
            r"\\\\(?=[A-Za-z]{2})|\\[\"']|(\\)", lambda m: m[0] * (2 if m[1] else 1), match[0]
        )
    return "\\" + match[0] if LATEX_COMMAND.fullmatch(match[0]) else match[0]


def protect_latex(cell: str) -> str:
    r"""`cell`, with its string literals escaped so that `\frac` does not become a form feed."""

    def escape_literal(token: re.Match[str]) -> str:
        if token["comment"] or "r" in (token["prefix"] or "").lower():
            return token[0]
        return MATH_OR_ESCAPE.sub(escape_commands, token[0])

    return TOKEN.sub(escape_literal, cell) if "\\" in cell else cell


def extract_from_code(cell: str, name: str) -> str:
    """The comments and free-standing strings in a code cell, or all of it if it is prose."""
    code = TOKEN.sub("", cell)
    if PROSE_LINE.search(code) and not CODE_LINE.search(code):
        return cell
    if (
        code.strip()
        and name not in find_defined_names(cell)
        and name not in HELPER_CALL.findall(cell)
    ):
        return ""  # The comments of an experiment are not an answer.
    parts, is_parenthesized = [], "= (" in code
    for token in TOKEN.finditer(cell):
        starts_line = token.start() == 0 or cell[token.start() - 1] == "\n"
        if token["comment"]:
            parts.append(token["comment"].lstrip("#").strip())
        elif starts_line and not is_parenthesized:
            parts.append(token["body"].strip())
    return "\n".join(parts)


def extract_from_markdown(cell: str, name: str) -> str:
    """An answer cell that was converted to Markdown keeps its assignment, which is removed."""
    return re.sub(rf'\A\s*{name} *= *r?"""(.*)"""', r"\1", cell, flags=re.DOTALL)


def list_cells(notebook: NotebookText) -> list[tuple[bool, str]]:
    """(is code, text) for each cell, in the notebook's order."""
    cells = [(index, False, text) for index, text in notebook.markdown]
    cells += [(index, True, text) for index, text in enumerate(notebook.code)]
    return [(is_code, text) for _, is_code, text in sorted(cells, key=lambda cell: cell[:2])]


def is_prompt(cell: tuple[bool, str], name: str) -> bool:
    is_code, text = cell
    return not is_code and name not in find_defined_names(text)


def locate_question(cells: list[tuple[bool, str]], question: Written) -> tuple[str, int]:
    """The text of the question's prompt cell, and the index of the first cell below it."""
    for index, (is_code, text) in enumerate(cells[:-1]):
        if not is_code and text.startswith(f"## {question.title}\n"):
            has_prompt = is_prompt(cells[index + 1], question.name)
            return (cells[index + 1][1], index + 2) if has_prompt else ("", index + 1)
    for index, (is_code, text) in enumerate(cells):
        is_check = is_code and question.name in HELPER_CALL.findall(text)
        if is_check or question.name in text and question.name in find_defined_names(text):
            return "", index
    return "", len(cells)


def is_section_end(is_code: bool, text: str, name: str) -> bool:
    if is_code:
        return bool(set(HELPER_CALL.findall(text)) - {name}) or text.startswith("quiz(")
    return bool(EXERCISE_HEADING.search(text) or CLOSING_CELL.match(text))


def find_surrounding_text(notebook: NotebookText, question: Written, original_prompt: str) -> str:
    """What was typed under `question`, other than the value of its variable."""
    cells = list_cells(notebook)
    prompt, start = locate_question(cells, question)
    # `release` removes a prompt's links, so only the text after the last one is compared.
    ending = original_prompt.rpartition(")")[2] if "](" in original_prompt else original_prompt
    parts = [prompt.partition(ending)[2]] if len(ending) > 10 else []
    for is_code, text in cells[start:]:
        if is_section_end(is_code, text, question.name):
            break
        parts.append((extract_from_code if is_code else extract_from_markdown)(text, question.name))
    return "\n\n".join(filter(None, map(str.strip, parts)))
