"""Static analysis of the dependencies between a notebook's top-level statements."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Import = ast.Import | ast.ImportFrom
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def get_body(node: Definition | ast.Lambda) -> list[ast.AST]:
    return [node.body] if isinstance(node, ast.Lambda) else list(node.body)


def get_header(node: Definition | ast.Lambda) -> list[ast.AST]:
    """The decorators, bases, defaults and annotations, which the enclosing scope evaluates."""
    body = set(get_body(node))
    return [child for child in ast.iter_child_nodes(node) if child not in body]


def walk_scope(root: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, without the bodies of functions and classes or comprehension targets."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        if isinstance(node, Definition | ast.Lambda):
            stack += get_header(node)
        elif isinstance(node, ast.comprehension):
            stack += [node.iter, *node.ifs]
        else:
            stack += ast.iter_child_nodes(node)


def get_root_names(node: ast.expr) -> set[str]:
    """{"table"} for table, table[0] or table.rows[0]."""
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()


def get_assigned_names(root: ast.AST) -> set[str]:
    """The names that `root` binds in its own scope."""
    names = set()
    for node in walk_scope(root):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, Definition | ast.MatchAs | ast.MatchStar) and node.name:
            names.add(node.name)
    return names


def get_mutated_names(nodes: Iterable[ast.AST], imported: frozenset[str] = frozenset()) -> set[str]:
    """The objects that `nodes` visibly mutate. Calls into `imported` modules mutate none."""
    names = set()
    for node in nodes:
        match node:
            case ast.Subscript() | ast.Attribute() if not isinstance(node.ctx, ast.Load):
                names |= get_root_names(node)
            case ast.Expr(ast.Call(ast.Attribute(receiver))):  # such as table.append(...)
                names |= get_root_names(receiver) - imported
    return names


def get_bound_names(node: ast.AST, imported: frozenset[str] = frozenset()) -> set[str]:
    """The global names that a statement defines or visibly mutates."""
    return get_assigned_names(node) | get_mutated_names(walk_scope(node), imported)


def get_declared_globals(root: ast.AST) -> set[str]:
    return {name for node in ast.walk(root) if isinstance(node, ast.Global) for name in node.names}


class Reads(NamedTuple):
    immediate: set[str]  # read when the statement executes
    deferred: set[str]  # read when a function that it defines is called


def collect_reads(nodes: Iterable[ast.AST]) -> Reads:
    immediate, deferred, stack = set[str](), set[str](), list(nodes)
    while stack:
        node = stack.pop()
        if isinstance(node, Function | ast.Lambda):
            body = get_body(node)
            local_names = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
            local_names = local_names.union(*map(get_assigned_names, body))
            deferred |= set[str]().union(*collect_reads(body)) - local_names
            deferred |= get_declared_globals(node)
            stack += get_header(node)
        elif isinstance(node, ast.For | Comprehension):
            loops = [node] if isinstance(node, ast.For) else node.generators
            targets = set[str]().union(*(get_assigned_names(loop.target) for loop in loops))
            inner = collect_reads(ast.iter_child_nodes(node))
            immediate |= inner.immediate - targets
            deferred |= inner.deferred
            stack.append(loops[0].iter)
        else:
            if isinstance(node, ast.AugAssign):
                immediate |= get_root_names(node.target)
            elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
                immediate.add(node.id)
            stack += ast.iter_child_nodes(node)
    return Reads(immediate, deferred)


def get_read_names(node: ast.AST) -> set[str]:
    """The global names that a statement reads. Local and loop variables are not among them."""
    return set[str]().union(*collect_reads([node]))


def is_constant_assignment(node: ast.stmt) -> bool:
    """True for `EPSILON = 1e-5` or `AXES = (-2, -1)`: it cannot fail, or be mutated later."""
    if not isinstance(node, ast.Assign | ast.AnnAssign) or node.value is None:
        return False
    allowed = ast.Constant | ast.Tuple | ast.UnaryOp | ast.BinOp
    parts = (part for part in ast.walk(node.value) if isinstance(part, ast.expr))
    return all(isinstance(part, allowed) for part in parts)


def get_import_keys(root: ast.AST) -> set[tuple[str, str]]:
    """(bound name, import source) for each import in `root`."""
    return {
        (name, f"{getattr(node, 'module', '')}:{alias.name}")
        for node in walk_scope(root)
        if isinstance(node, Import)
        for alias in node.names
        for name in get_assigned_names(alias)
    }


class Dependencies:
    def __init__(self, statements: Sequence[ast.stmt]) -> None:
        self.statements = statements
        self.get_reads = cache(lambda index: collect_reads([statements[index]]))
        imports = [node for node in statements if isinstance(node, Import)]
        self.imported = frozenset[str]().union(*map(get_assigned_names, imports))
        self.binders: dict[str, list[int]] = defaultdict(list)
        earlier_imports: set[tuple[str, str]] = set()
        for index, node in enumerate(statements):
            names = get_bound_names(node, self.imported)
            if isinstance(node, Import):
                earlier_imports |= get_import_keys(node)
            elif names & self.imported:  # A conditional re-import is not a dependency.
                names -= {name for name, _ in get_import_keys(node) & earlier_imports}
            for name in names:
                self.binders[name].append(index)

    def get_binders(self, name: str, end: int) -> list[int]:
        return [index for index in self.binders.get(name, []) if index < end]

    def find_reaching_binders(self, name: str, end: int, assume_success: bool) -> Iterator[int]:
        """The statements above `end` that determine `name`, without overwritten computations."""
        is_overwritten = False
        for index in reversed(self.get_binders(name, end)):
            node = self.statements[index]
            if not is_overwritten or isinstance(node, Definition | Import):
                yield index
            targets = node.targets if isinstance(node, ast.Assign) else [node]
            if assume_success and isinstance(node, Definition | ast.Assign):
                is_overwritten |= any(name in get_assigned_names(target) for target in targets)

    def can_call_notebook_code(self, index: int) -> bool:
        reads = self.get_reads(index)
        uses_notebook_name = any(name in self.binders for name in reads.immediate - self.imported)
        node = self.statements[index]
        return uses_notebook_name or bool(reads.deferred) and not isinstance(node, Definition)

    def find_dependencies(
        self,
        names: Iterable[str],
        end: int | None = None,
        required: Iterable[int] = (),
        assume_success: bool = True,
    ) -> list[int]:
        """The sorted indices of the statements that `names` depend on, just above statement `end`.

        The statements in `required` are included, with their own dependencies. With
        `assume_success`, an assignment makes earlier values of its target unnecessary.
        """
        end = len(self.statements) if end is None else end
        indices, resolved = set(required), set[tuple[str, int]]()
        uses = {(name, end) for name in [*names, "*"]}
        while True:
            call_sites = [end, *filter(self.can_call_notebook_code, indices)]
            for index in indices:
                immediate, deferred = self.get_reads(index)
                uses |= {(name, index) for name in immediate}
                uses |= {(name, site) for name in deferred for site in call_sites if site >= index}
            if uses == resolved:
                return sorted(indices)
            for name, site in uses - resolved:
                indices.update(self.find_reaching_binders(name, site, assume_success))
            resolved |= uses
