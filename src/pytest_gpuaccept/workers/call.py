"""A typed call of a function in another process, whose module this process need not import."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, ParamSpec, TypeVar

from pytest_gpuaccept.workers.child import uncollected

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Target:
    """A function by name. `file` locates a module that cannot be imported, such as a site's check."""

    module: str
    name: str
    file: str | None = None

    def resolve(self) -> Callable[..., Any]:
        with uncollected():
            module = _module_from_file(self.module, self.file) if self.file else importlib.import_module(self.module)
        function: object = reduce(getattr, self.name.split("."), module)
        if not callable(function):
            raise TypeError(f"{self.module}.{self.name} is not a function")
        return function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.resolve()(*args, **kwargs)


class RemoteModule:
    """Replaces a module that is imported only under TYPE_CHECKING. Its attributes are Targets."""

    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, function: str) -> Target:
        # pytest probes every object of a test module for private attributes.
        if function.startswith("_"):
            raise AttributeError(function)
        return Target(self.__name, function)


class Call(Generic[R]):
    """A Target, or a module-level function, with its arguments."""

    def __init__(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> None:
        self.function: Callable[..., R] = function
        self.args, self.kwargs = args, kwargs

    def __call__(self) -> R:
        return self.function(*self.args, **self.kwargs)


@cache
def _module_from_file(name: str, file: str) -> ModuleType:
    with suppress(ImportError):
        if getattr(module := importlib.import_module(name), "__file__", None) == file:
            return module
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ImportError(f"cannot import {file}")
    sys.path.append(str(Path(file).parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
