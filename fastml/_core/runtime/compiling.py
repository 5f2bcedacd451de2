"""Compile a user's Python function with Numba, which is imported only then.

Numba freezes the globals and closure variables that a function reads. So a compilation is kept
under a key that holds their values, and is not used again once one of them has changed.
"""

import functools
import inspect
import re
import warnings
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_KEPT = 64
# Numba reads a larger array, or a strided one, where it lies, and so sees changes to it.
_MOST_FROZEN_BYTES = 10**6


class CompilationError(Exception):
    """Numba cannot compile the function. The message says why."""


def _names(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]


def _is_helper(value: Any, caller: FunctionType) -> bool:
    return isinstance(value, FunctionType) and value.__globals__ is caller.__globals__


class _Identity:
    """An object that is compared by identity, and kept alive so that its id is not reused."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._value is self._value


def _snapshot(value: Any, function: FunctionType, path: tuple[int, ...] = ()) -> Any:
    """A key that changes when anything that Numba would freeze of `value` does."""
    if isinstance(value, np.ndarray) and (
        value.nbytes > _MOST_FROZEN_BYTES or not value.flags.forc
    ):
        return _Identity(value), value.ctypes.data, value.dtype, value.shape, value.strides
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, (int, float, complex, str, bytes)):
        return type(value), repr(value)
    if isinstance(value, tuple):
        return type(value), *(_snapshot(each, function, path) for each in value)
    if id(value) in path:
        return None
    path = (*path, id(value))
    if isinstance(value, ModuleType):
        return value, _snapshot(
            tuple(map(vars(value).get, _names(function.__code__))), function, path
        )
    if _is_helper(value, function):
        cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
        used = tuple(map(value.__globals__.get, _names(value.__code__)))
        return value.__code__, _snapshot((cells, used, value.__defaults__), value, path)
    return _Identity(value)


def _jit(function: FunctionType, callers: tuple[FunctionType, ...] = ()) -> Any:
    """Jit a copy of a function, and of the functions of its own module that it calls."""
    import numba

    if function in callers:
        raise CompilationError("it is recursive")

    def jitted(value: Any) -> Any:
        return _jit(value, (*callers, function)) if _is_helper(value, function) else value

    scope = function.__globals__
    used = {name: jitted(scope[name]) for name in _names(function.__code__) if name in scope}
    cells = tuple(CellType(jitted(cell.cell_contents)) for cell in function.__closure__ or ())
    copy = FunctionType(function.__code__, scope | used, None, function.__defaults__, cells)
    return numba.njit(copy, boundscheck=True, error_model="numpy")


def _reason(error: Exception) -> str:
    lines = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).splitlines()
    telling = [line.strip() for line in lines if line.strip() and "mode pipeline" not in line]
    return " ".join(telling[:3]) or type(error).__name__


class _Request:
    """What to compile. Two requests are equal if they would give the same machine code."""

    def __init__(self, function: FunctionType, extra: tuple[Any, ...], wrap: Callable) -> None:
        self.function, self.extra, self.wrap = function, extra, wrap
        self._key = _snapshot((function, extra), function), wrap

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Request) and other._key == self._key


@functools.lru_cache(maxsize=_KEPT)
def _compile(request: _Request) -> Any:
    """The compiled function, or the reason why there is none."""
    import numba

    extra = request.extra
    try:
        with warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
            jitted = _jit(request.function)
            return request.wrap(numba.njit(lambda *args: jitted(*(args + extra))))
    except Exception as error:
        return _reason(error)


def compile_function(
    function: Callable[..., Any], arity: int, params: dict[str, Any], wrap: Callable[[Any], Any]
) -> Any:
    """Return ``wrap(call)``, where `call` is jitted and takes the first `arity` arguments.

    `params` gives the other arguments by name. Raises `CompilationError` if Numba fails.
    """
    if isinstance(function, functools.partial) and not function.args:
        params = function.keywords | params
        function = function.func
    function = getattr(function, "py_func", function)
    if not isinstance(function, FunctionType):
        raise CompilationError("Numba compiles only plain functions")
    bound = inspect.signature(function, follow_wrapped=False).bind(*[None] * arity, **params)
    bound.apply_defaults()
    compiled = _compile(_Request(function, tuple(bound.arguments.values())[arity:], wrap))
    if isinstance(compiled, str):
        raise CompilationError(compiled)
    return compiled
