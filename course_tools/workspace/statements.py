"""The top-level statements of a code cell, and the global names that they bind and read."""

import ast
import re
import symtable
import warnings
from collections.abc import Iterator
from itertools import pairwise

PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)
LINE_MAGIC = re.compile(r"^([ \t]*)[%!](?![= ]).*", re.MULTILINE)


def mask_magics(source: str) -> str:
    """Replace each IPython magic or shell line with `pass`. Line numbers are preserved."""
    return LINE_MAGIC.sub(r"\1pass", source)


def split_statements(source: str) -> list[str]:
    """Split `source` after each top-level statement. Joining the parts with "\\n" restores it.

    A cell that does not parse, or that starts with a cell magic, is one part.
    """
    if source.lstrip().startswith("%%") or "\r" in source:
        return [source]
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(mask_magics(source)).body
    except PARSE_ERRORS:
        return [source]
    lines = source.split("\n")
    boundaries = sorted({0, len(lines), *(node.end_lineno or 0 for node in statements)})
    return ["\n".join(lines[start:end]) for start, end in pairwise(boundaries)]


def iterate_global_reads(scope: symtable.SymbolTable) -> Iterator[str]:
    for symbol in scope.get_symbols():
        if symbol.is_referenced() and symbol.is_global():
            yield symbol.get_name()
    for child in scope.get_children():
        yield from iterate_global_reads(child)


def find_global_names(source: str) -> tuple[set[str], set[str]]:
    """The global names that `source` binds, and those that it reads.

    Every identifier counts as read in a magic line, and in code that does not parse.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            module = symtable.symtable(mask_magics(source), "<cell>", "exec")
    except PARSE_ERRORS:
        return set(), set(re.findall(r"\w+", source))
    symbols = module.get_symbols()
    bound = {
        symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()
    }
    magic_lines = " ".join(match[0] for match in LINE_MAGIC.finditer(source))
    return bound, {*iterate_global_reads(module), *re.findall(r"\w+", magic_lines)}


def find_definitions(source: str) -> list[str]:
    """The names that unindented lines define or assign, even if `source` does not parse."""
    pattern = r"^(?:def|class) +(\w+)|^(\w+) *(?::[^=\n]{1,40})?=(?!=)"
    return [match[1] or match[2] for match in re.finditer(pattern, source, re.MULTILINE)]
