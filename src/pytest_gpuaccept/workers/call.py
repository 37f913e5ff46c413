"""A typed call of a function whose module this process need not import, and how it crosses to a worker."""

import gc
import importlib
import importlib.util
import io
import pickle
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
ANCHOR_VARIABLE = "GPUACCEPT_CLOCK_ANCHOR"
_LENGTH = struct.Struct("!Q")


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


@contextmanager
def uncollected() -> Iterator[None]:
    """For imports, which make many objects and no garbage: collecting takes a third of torch's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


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


class _WithoutTorch(pickle.Pickler):
    """Unpickling anything of torch's would import torch into pytest."""

    def reducer_override(self, value: Any) -> Any:
        if any(kind.__module__ == "torch" and kind.__name__ == "Tensor" for kind in type(value).__mro__):
            plain = value.tolist()
            return type(plain), (plain,)
        if type(value).__module__.partition(".")[0] == "torch" and not callable(value):
            return (tuple, (list(value),)) if isinstance(value, tuple) else (str, (str(value),))
        return NotImplemented


def encode(message: object) -> bytes:
    """A length and a pickle, for a plain socket, whose timeout bounds every exchange."""
    buffer = io.BytesIO()
    _WithoutTorch(buffer).dump(message)
    return _LENGTH.pack(buffer.tell()) + buffer.getvalue()


def receive(recv: Callable[[int], bytes]) -> bytes:
    (length,) = _LENGTH.unpack(_read(recv, _LENGTH.size))
    return _read(recv, length)


def _read(recv: Callable[[int], bytes], count: int) -> bytes:
    data = bytearray()
    while len(data) < count:
        if not (part := recv(min(count - len(data), 2**20))):
            raise EOFError
        data += part
    return bytes(data)
