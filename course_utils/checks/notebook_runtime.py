"""The runtime of a saved notebook's code: IPython's built-ins and an importer of local modules."""

import ast
import asyncio
import builtins
import inspect
import linecache
import sys
import warnings
from collections.abc import Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

from .notebook_parsing import FileWrite
from .timeouts import enforce_timeout


def get_top_level_name(path: str) -> str:
    """The module or package that a relative `path` belongs to: "pkg" for "pkg/util.py"."""
    return path.partition("/")[0].removesuffix(".py")


def display(*objects: Any, **options: Any) -> Any:
    from IPython.display import display  # Most notebooks never need this import.

    return display(*objects, **options)


def make_shell(namespace: dict[str, Any]) -> SimpleNamespace:
    """The return value of `get_ipython()`. Shell commands and unexpanded magics are no-ops."""
    no_ops = dict.fromkeys(["system", "run_line_magic", "run_cell_magic"], lambda *_, **__: None)
    return SimpleNamespace(user_ns=namespace, getoutput=lambda *_, **__: [], **no_ops)


class NotebookRuntime(Loader):
    """A notebook's namespace, and the importer of the modules beside the notebook.

    Those modules are in `sys.modules` only while the notebook's code executes or imports. They are
    searched last, so they cannot shadow the standard library or an installed package.
    """

    def __init__(self, sources: Mapping[str, str]) -> None:
        self.sources = dict(sources)
        self.modules: dict[str, ModuleType] = {}
        self.namespace: dict[str, Any] = {"__name__": "__main__"}
        shell = make_shell(self.namespace)
        self.namespace["__builtins__"] = self.builtins = vars(builtins) | {
            "__IPYTHON__": True,
            "__import__": self.import_module,
            "display": display,
            "get_ipython": lambda: shell,
        }

    def write_file(self, write: FileWrite) -> None:
        previous_text = self.sources.get(write.path, "") if write.is_append else ""
        self.sources[write.path] = previous_text + write.text

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        parent, stem = name.rpartition(".")[0], name.replace(".", "/")
        if parent and parent not in self.modules:
            return None
        if f"{stem}.py" in self.sources:
            return ModuleSpec(name, self, origin=f"{stem}.py")
        if any(path.startswith(f"{stem}/") for path in self.sources):
            return ModuleSpec(name, self, origin=f"{stem}/__init__.py", is_package=True)
        return None

    def exec_module(self, module: Any) -> None:
        name, path = module.__spec__.name, module.__spec__.origin
        source, label = self.sources.get(path, ""), f"<{path}>"
        linecache.cache[label] = (len(source), None, source.splitlines(keepends=True), label)
        vars(module).update(__builtins__=self.builtins, __file__=path)
        self.modules[name] = module
        try:
            exec(compile(source, label, "exec"), vars(module))
        except BaseException:
            del self.modules[name]
            raise

    @contextmanager
    def expose_modules(self) -> Iterator[None]:
        if self in sys.meta_path:  # a nested import
            yield
            return
        sys.meta_path.append(self)
        sys.modules.update(self.modules)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            for name in self.modules:
                sys.modules.pop(name, None)

    def import_module(self, *args: Any, **kwargs: Any) -> ModuleType:
        """The notebook's `__import__`, which also handles imports inside functions."""
        with self.expose_modules():
            return builtins.__import__(*args, **kwargs)

    def execute(self, node: ast.stmt, label: str, flags: int, timeout_seconds: float) -> None:
        with warnings.catch_warnings(action="ignore"):
            flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            code = compile(ast.Module([node], []), label, "exec", flags, dont_inherit=True)
        with self.expose_modules(), enforce_timeout(timeout_seconds):
            result = eval(code, self.namespace)
            if code.co_flags & inspect.CO_COROUTINE:
                run_coroutine(result)


def run_coroutine(coroutine: Coroutine[Any, Any, Any]) -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # `assemble` in Jupyter: the kernel's event loop occupies this thread.
        executor = ThreadPoolExecutor(1)
        future = executor.submit(asyncio.run, coroutine)
        executor.shutdown(wait=False)
        return future.result()
    asyncio.run(coroutine)
