"""Arrays that NumPy's own functions accept, and that tell the tapes what is done to them."""

import inspect
import operator
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fastml._core.checks import Check
from fastml._core.inputs.arrays import Array, Data
from fastml._core.state import Saved
from fastml.nn._tape import derivatives
from fastml.nn._tape.derivatives import FLAT, OF_FUNCTIONS, OF_UFUNCS, unbroadcast
from fastml.nn._tape.operations import COMPOSED
from fastml.nn._tape.recording import Node, is_followed, record

_AS_CONSTANT = "call .numpy() on the tensor to take it as a constant."
_signature = cache(inspect.signature)
_IN_PLACE = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


class Tensor(Node, NDArrayOperatorsMixin):
    """A result that a tape follows. Operations that no tape follows give plain arrays."""

    __hash__ = object.__hash__
    # Above that of pandas's own classes, so that `series - tensor` is left to the tensor.
    __pandas_priority__ = 5000

    def __init__(self, value: Data) -> None:
        self.value = np.asarray(value)
        if self.value.dtype.kind != "f":
            raise TypeError(f"The tape follows only real numbers. Got {self.value.dtype}.")

    shape: Any = property(lambda self: self.value.shape)
    dtype: Any = property(lambda self: self.value.dtype)
    ndim: Any = property(lambda self: self.value.ndim)
    size: Any = property(lambda self: self.value.size)
    T: Any = property(np.transpose)

    sum, mean, prod, var, std = map(_method, (np.sum, np.mean, np.prod, np.var, np.std))
    max, min, argmax, argmin = map(_method, (np.max, np.min, np.argmax, np.argmin))
    ravel, flatten, squeeze, swapaxes = map(_method, (np.ravel, np.ravel, np.squeeze, np.swapaxes))
    astype, clip, copy, cumsum, dot = map(_method, (np.astype, np.clip, np.copy, np.cumsum, np.dot))

    def reshape(self, *shape: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def numpy(self) -> Array:
        """A copy of the values, which no tape follows."""
        return self.value.copy()

    def item(self) -> float:
        return self.value.item()

    def __float__(self) -> float:
        # NumPy comes here for `array[i] = tensor`, and so does Python's `math`.
        if is_followed(self):
            warnings.warn(
                "Turning a tensor into a float, or storing it in an array, loses its gradient. "
                "Collect tensors in a list for np.stack, or call .item() if a constant is meant.",
                RuntimeWarning,
                stacklevel=2,
            )
        return self.item()

    def __deepcopy__(self, memo: Any = None) -> Self:
        # A result never changes, and a tape would not know its copy.
        return self

    __copy__ = __deepcopy__

    def __bool__(self) -> bool:
        return bool(self.value)

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __repr__(self) -> str:
        return f"<Tensor shape={self.shape}, value={self.value!r}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if is_followed(self):
            raise TypeError(
                "Turning a tensor into an array would lose its gradient. Keep to the operations "
                f"that the tape knows, with np.stack in place of np.array, or {_AS_CONSTANT}"
            )
        return np.array(self.value, dtype, copy=copy)

    def __getitem__(self, key: Any) -> Any:
        if not is_followed(self):
            return self.value[key]
        return _of_one(operator.getitem, derivatives.index, self, key)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        (out, *_), followed = kwargs.get("out", (None,)), list(map(is_followed, inputs))
        # `tensor += x` makes a new tensor, since a tape may hold the old one.
        if type(out) is Tensor and out is inputs[0]:
            del kwargs["out"]
        if not any(followed):
            result = getattr(ufunc, method)(*_plain(inputs), **_plain(kwargs))
            return out if isinstance(out, Variable) else result
        if "out" in kwargs or method == "at":
            raise TypeError(
                "The tape cannot follow a change in place. Write a = a + b, not a += b."
            )
        if method != "__call__" or ufunc not in OF_UFUNCS or kwargs.keys() - {"dtype"}:
            return _constant(getattr(ufunc, method), inputs, kwargs, ufunc)
        values = list(map(_snapshot, inputs))
        y, chosen = ufunc(*values, **kwargs), [at for at, wanted in enumerate(followed) if wanted]

        def pull(g: Array) -> list[Array]:
            rules = OF_UFUNCS[ufunc]
            return [unbroadcast(rules[at](g, y, *values), values[at].shape) for at in chosen]

        return record(Tensor(y), [inputs[at] for at in chosen], pull)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not _holds_followed([*args, *kwargs.values()]):
            return function(*_plain(args), **_plain(kwargs))
        if function in _IN_PLACE:
            raise TypeError(
                f"The tape cannot follow {function.__name__}, which works in place. Use np.where."
            )
        if rule := COMPOSED.get(function) or _OF_SEVERAL.get(function):
            return rule(*args, **kwargs)
        if function in OF_FUNCTIONS and args and not _holds_followed([*args[1:], *kwargs.values()]):
            return _of_one(function, OF_FUNCTIONS[function], *args, **kwargs)
        return _constant(function, args, kwargs, function)


class Variable(Saved, Tensor):
    """An array that a `GradientTape` follows, and that an optimiser can move.

    It works in NumPy's functions and operators as an array does.

    Parameters
    ----------
    initial_value : array-like
        It is copied.
    trainable : bool, default=True
        Whether tapes follow it without being told to `watch` it.
    name : str, optional
    dtype : {"float32", "float64"}, optional
        By default float32 stays so, and all else becomes float64.

    Examples
    --------
    >>> from fastml import nn
    >>> w, optimizer = nn.Variable(0.0), nn.SGD(0.25)
    >>> for _ in range(30):
    ...     with nn.GradientTape() as tape:
    ...         cost = (w - 3) ** 2
    ...     optimizer.apply_gradients([(tape.gradient(cost, w), w)])
    >>> round(float(w), 4)
    3.0
    """

    regularizer: Any = None
    # A variable does change, so its copy is an ordinary one: a new variable.
    __copy__: Any = None
    __deepcopy__: Any = None

    def __init__(
        self,
        initial_value: Data,
        trainable: bool = True,
        *,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        given = np.asarray(_plain(initial_value))
        dtype = np.dtype(dtype or (np.float32 if given.dtype.char == "f" else np.float64))
        if given.dtype.kind not in "fiubO" or dtype.char not in "fd":
            raise TypeError(
                f"A Variable holds real float32 or float64 values. Got {given.dtype} as {dtype}."
            )
        self.value = np.array(given, dtype, order="C")
        self.trainable, self.name = bool(trainable), name or "Variable"

    def assign(self, value: Data) -> Self:
        """Replace the values with others of the same shape."""
        if np.shape(value) != self.shape:
            raise ValueError(f"{self.name!r} has shape {self.shape}. Got {np.shape(value)}.")
        self.value[...] = _plain(value)
        return self

    def assign_add(self, delta: Data) -> Self:
        return self.assign(self.value + _plain(delta))

    def assign_sub(self, delta: Data) -> Self:
        return self.assign(self.value - _plain(delta))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} shape={self.shape}, value={self.value!r}>"

    def _reopen(self, check: Check) -> None:
        check.instance(np.ndarray, "value")
        check.that(self.value.dtype in ("f", "d"), "its value is not floats")
        self.value = np.array(self.value)  # joblib and Dask may give a read-only array.


def _plain(nested: Any) -> Any:
    """With each tensor replaced by its values."""
    if type(nested) in (list, tuple):
        return type(nested)(map(_plain, nested))
    if type(nested) is dict:
        return {key: _plain(each) for key, each in nested.items()}
    return nested.value if isinstance(nested, Tensor) else nested


def _holds_followed(nested: Any) -> bool:
    return (
        any(map(_holds_followed, nested)) if type(nested) in (list, tuple) else is_followed(nested)
    )


def _snapshot(operand: Any) -> Any:
    """Values for a derivative to read later, when a variable or an array may have changed."""
    if isinstance(operand, Tensor):
        return operand.numpy() if isinstance(operand, Variable) else operand.value
    # Python's numbers stay as they are, so that they do not widen float32.
    if isinstance(operand, (int, float)):
        return operand
    values = np.asarray(operand)
    # Frames of mixed dtypes come as objects.
    if values.dtype.kind == "O":
        return values.astype(np.float64)
    return values if values is operand and not values.flags.writeable else values.copy("K")


def _kept(nested: Any) -> Any:
    """As `_plain`, for indices and options, with copies of those that could be changed."""
    if type(nested) in (list, tuple):
        return type(nested)(map(_kept, nested))
    return _snapshot(nested) if isinstance(nested, (Tensor, np.ndarray)) else nested


def _constant(function: Callable[..., Any], args: Any, kwargs: Any, named: Any) -> Any:
    """The result of an operation with no derivative, provided that it needs none."""
    result = function(*_plain(args), **_plain(kwargs))
    parts = result if isinstance(result, (list, tuple)) else [result]
    if named in FLAT or not any(np.asarray(part).dtype.kind in "fc" for part in parts):
        return result
    raise TypeError(
        f"The tape cannot differentiate {named.__name__}, as it is called here. Write it with "
        f"simpler operations, or {_AS_CONSTANT}"
    )


def _of_one(function: Any, derivative: Any, x: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    if args[1:] or kwargs.keys() - {"axis", "keepdims"}:
        try:
            _signature(derivative).bind(None, None, x, *args, **kwargs)
        except TypeError:
            return _constant(function, (x, *args), kwargs, function)
    values, args = _snapshot(x), _kept(args)
    kwargs = {name: _kept(option) for name, option in kwargs.items()}
    y = np.asarray(function(values, *args, **kwargs))
    if y.dtype.kind in "iub":
        return y
    return record(Tensor(y), [x], lambda g: [derivative(g, y, values, *args, **kwargs)])


def _of_several(y: Array, operands: Any, derivative: Callable[[Array, int], Array]) -> Tensor:
    chosen = [at for at, operand in enumerate(operands) if is_followed(operand)]
    inputs = [operands[at] for at in chosen]
    return record(Tensor(y), inputs, lambda g: [derivative(g, at) for at in chosen])


def _where(condition: Data, *operands: Data) -> Any:
    mask = np.array(_plain(condition), bool)
    if not operands:
        return mask.nonzero()
    values = list(map(_snapshot, operands))

    def derivative(g: Array, at: int) -> Array:
        return unbroadcast(np.where(~mask if at else mask, g, 0), values[at].shape)

    return _of_several(np.where(mask, *values), operands, derivative)


def _concatenate(arrays: Any, axis: int | None = 0) -> Tensor:
    arrays = list(map(np.ravel, arrays) if axis is None else arrays)
    y, along = np.concatenate(_plain(arrays), axis), axis or 0
    ends = np.cumsum([np.shape(each)[along] for each in arrays])
    before = (slice(None),) * (along % y.ndim)
    return _of_several(
        y, arrays, lambda g, at: g[(*before, slice(ends[at - 1] if at else 0, ends[at]))]
    )


def _einsum(subscripts: str, *operands: Data, optimize: Any = False) -> Tensor:
    if not isinstance(subscripts, str):
        raise TypeError("The tape needs einsum's subscripts as a string.")
    values = [np.asarray(_snapshot(operand)) for operand in operands]
    y = np.einsum(subscripts, *values, optimize=optimize)
    return _of_several(y, operands, lambda g, at: derivatives.einsum(g, subscripts, values, at))


_OF_SEVERAL: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.concatenate: _concatenate,
    np.einsum: _einsum,
}
