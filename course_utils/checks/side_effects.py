"""Find the statements that may change an answer's globals indirectly, such as `fill(table)`."""

import ast
from collections.abc import Collection, Iterable

from .dependencies import (
    Definition,
    Dependencies,
    Import,
    get_declared_globals,
    get_mutated_names,
    is_constant_assignment,
    walk_scope,
)

NAMESPACE_FUNCTIONS = {"exec", "globals", "reload"}  # These can rebind any name.


def get_function_name(call: ast.Call) -> str:
    """The last component of the callee: "reload" for both `reload` and `importlib.reload`."""
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def can_mutate(root: ast.stmt) -> bool:
    if isinstance(root, Definition) and root.decorator_list:
        return True
    has_call = any(isinstance(node, ast.Call | ast.AugAssign) for node in walk_scope(root))
    return has_call or bool(get_mutated_names(walk_scope(root)))


class SideEffects:
    def __init__(self, dependencies: Dependencies, local_modules: Collection[str]) -> None:
        self.dependencies, self.statements = dependencies, dependencies.statements
        self.local_modules = local_modules
        self.calls = [
            [node for node in walk_scope(statement) if isinstance(node, ast.Call)]
            for statement in self.statements
        ]
        self.written_by_functions: set[str] = set()
        for index, statement in enumerate(self.statements):
            if global_names := dependencies.get_reads(index).deferred:
                mutated = get_mutated_names(ast.walk(statement), dependencies.imported)
                declared = get_declared_globals(statement)
                self.written_by_functions |= mutated & global_names | declared

    def binds_mutable_value(self, index: int) -> bool:
        node = self.statements[index]
        if isinstance(node, Import):
            module = getattr(node, "module", None) or node.names[0].name
            return module.partition(".")[0] in self.local_modules
        return not (isinstance(node, Definition) or is_constant_assignment(node))

    def find_mutable_names(self, names: Iterable[str], end: int, answer_name: str) -> set[str]:
        """The mutable names among `names`, and the aliases and functions that can reach them."""
        get_binders, get_reads = self.dependencies.get_binders, self.dependencies.get_reads
        mutable = {
            name
            for name in names
            if name in self.written_by_functions
            or (name != answer_name and any(map(self.binds_mutable_value, get_binders(name, end))))
        }
        # A statement that only calls the answer is not part of its definition.
        others = self.dependencies.binders.keys() - {answer_name}
        while aliases := {
            name
            for name in others - mutable
            if any(mutable & reads for i in get_binders(name, end) for reads in get_reads(i))
        }:
            mutable |= aliases
        return mutable

    def has_side_effect(self, index: int, names: set[str], mutable: set[str]) -> bool:
        statement, reads = self.statements[index], self.dependencies.get_reads(index)
        if isinstance(statement, ast.Delete) and reads.immediate & names:
            return True
        for call in self.calls[index]:
            arguments = {argument.id for argument in call.args if isinstance(argument, ast.Name)}
            receives_class = any(  # such as setattr(LayerNorm, ...)
                isinstance(self.statements[binder], ast.ClassDef)
                for name in arguments & names
                for binder in self.dependencies.get_binders(name, index)
            )
            if receives_class or get_function_name(call) in NAMESPACE_FUNCTIONS:
                return True
        return bool(reads.immediate & mutable) and can_mutate(statement)

    def find_statements(self, indices: Iterable[int], end: int, answer_name: str) -> set[int]:
        """The statements above `end` that may change an object that those in `indices` read."""
        reads = (part for index in indices for part in self.dependencies.get_reads(index))
        names = {answer_name}.union(*reads)
        mutable = self.find_mutable_names(names, end, answer_name)
        return {index for index in range(end) if self.has_side_effect(index, names, mutable)}
