"""Parse code cells into statements, with IPython's input transformation."""

import __future__

import ast
import copy
import linecache
import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from .dependencies import Import

# These execute their argument in the notebook's namespace. %timeit and %%script do not.
EXECUTING_MAGICS = {"time", "capture", "prun", "debug"}
MAGIC_OPTIONS = re.compile(r"\s*(?:(?:-[DlsT] +\S+|-[rq]|--no-raise-error) +)*")
RUN_ARGUMENTS = re.compile(r"(?:-i +)?(?:\./)?(\w+)(?:\.py)?(?: |$)")
PARSE_ERRORS = (SyntaxError, ValueError, RuntimeError, MemoryError)


class FileWrite(NamedTuple):
    """A `%%writefile` cell."""

    path: str
    text: str
    is_append: bool


def match_magic(node: ast.AST, method: str) -> list[str]:
    """The arguments of `get_ipython().<method>(...)`, which is what IPython turns a magic into."""
    match node:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), name), arguments):
            if name == method and all(isinstance(part, ast.Constant) for part in arguments):
                return [str(ast.literal_eval(part)) for part in arguments]
    return []


def parse_source(source: str, label: str) -> tuple[ast.Module, str]:
    """The syntax tree, and the Python text that it was parsed from."""
    with warnings.catch_warnings(action="ignore"):
        # The transformation tokenizes in Python, which is slow, so plain cells skip it.
        if not source.lstrip().startswith("In ["):  # `In [1]: x = 0` parses as an annotation.
            with suppress(SyntaxError):
                return ast.parse(source, label), source
        from IPython.core.inputtransformer2 import TransformerManager

        source = TransformerManager().transform_cell(source)
        return LineMagicExpander().visit(ast.parse(source, label)), source


def expand_line_magic(node: ast.expr) -> list[ast.stmt]:
    """The statements that a line magic executes, located at its line. Empty for other nodes."""
    match match_magic(node, "run_line_magic"):
        case [name, line] if name in EXECUTING_MAGICS:
            source = MAGIC_OPTIONS.sub("", line, count=1)
        case ["run", line] if script := RUN_ARGUMENTS.match(line):
            source = f"from {script[1]} import *"
        case _:
            return []
    try:
        tree, _ = parse_source(source, "<magic>")
    except SyntaxError:  # IPython reports this only when the line executes.
        return []
    for child in ast.walk(tree):
        ast.copy_location(child, node)
    return tree.body


class LineMagicExpander(ast.NodeTransformer):
    """Rewrites `%time x = f()` and `x = %time f()` as `x = f()`."""

    def visit_Expr(self, node: ast.Expr) -> ast.stmt | list[ast.stmt]:
        return expand_line_magic(node.value) or node

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        match expand_line_magic(node.value):
            case [ast.Expr(value)]:
                node.value = value
        return node


def split_imports(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    """`import a, b` as two statements, so that a failure of one does not skip the other."""
    for node in statements:
        if isinstance(node, Import):
            for alias in node.names:
                single = copy.copy(node)
                single.names = [alias]
                yield single
        else:
            yield node


def parse_cell(cell: str, label: str) -> list[ast.stmt] | FileWrite:
    """Raises one of PARSE_ERRORS if IPython could not run `cell` either."""
    tree, source = parse_source(cell, label)
    match tree.body:
        case [ast.Expr(call)]:
            match match_magic(call, "run_cell_magic"):
                case [name, _, body] if name in EXECUTING_MAGICS:
                    return parse_cell(body, label)
                case ["writefile" | "file", line, body]:
                    *options, path = sorted(shlex.split(line), key=lambda word: word[:1] != "-")
                    return FileWrite(PurePosixPath(path).as_posix(), body, bool(options))
    linecache.cache[label] = (len(source), None, source.splitlines(keepends=True), label)
    return list(split_imports(tree.body))


def get_future_flags(node: ast.stmt) -> int:
    """The compiler flags of a `from __future__` import, which IPython keeps for later cells."""
    match node:
        case ast.ImportFrom("__future__", [alias]) if alias.name in __future__.all_feature_names:
            return getattr(__future__, alias.name).compiler_flag
    return 0
