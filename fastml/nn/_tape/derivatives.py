"""The derivatives of NumPy's operations. In each, g is the gradient of the result y."""

import math
import string
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from scipy import special

from fastml._core.inputs.arrays import Array


def unbroadcast(g: Array, shape: tuple[int, ...]) -> Array:
    """Sum a gradient over the axes along which an operand of this shape was repeated."""
    if g.shape == shape:
        return g
    extra = g.ndim - len(shape)
    repeated = [*range(extra), *(extra + axis for axis, size in enumerate(shape) if size == 1)]
    return g.sum(axis=tuple(repeated), dtype=np.float64).astype(g.dtype).reshape(shape)


def _matmul_left(g: Array, y: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return g[..., None] * b
    return (b @ g[..., None])[..., 0] if a.ndim == 1 else g @ b.swapaxes(-1, -2)


def _matmul_right(g: Array, y: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return g.reshape(-1) @ a.reshape(-1, len(b))
    if b.ndim == 2:
        return a.reshape(-1, len(b)).T @ g.reshape(-1, b.shape[1])
    return a[:, None] * g[..., None, :] if a.ndim == 1 else a.swapaxes(-1, -2) @ g


def _only(g: Array, chosen: Array) -> Array:
    """g where it is chosen, and elsewhere 0, even if it is infinite."""
    return g * chosen if np.isfinite(g).all() else np.where(chosen, g, 0)


def _over(a: Array, b: Array) -> Array:
    """a / b, where a is 0 wherever b is, and so is the result."""
    return a / (b + (b == 0))


# A function for each operand, of g, y and the operands. A tie goes to the second operand, so that
# maximum(x, 0) has the slope of the built-in ReLU.
OF_UFUNCS: dict[Any, tuple[Callable[..., Array], ...]] = {
    np.add: (lambda g, y, a, b: g, lambda g, y, a, b: g),
    np.subtract: (lambda g, y, a, b: g, lambda g, y, a, b: -g),
    np.multiply: (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    np.divide: (lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b),
    np.power: (
        lambda g, y, a, b: g * b * a ** (b - (b != 0)),
        lambda g, y, a, b: g * special.xlogy(y, a),
    ),
    np.matmul: (_matmul_left, _matmul_right),
    np.maximum: (lambda g, y, a, b: _only(g, a > b), lambda g, y, a, b: _only(g, a <= b)),
    np.minimum: (lambda g, y, a, b: _only(g, a < b), lambda g, y, a, b: _only(g, a >= b)),
    np.logaddexp: (lambda g, y, a, b: g * np.exp(a - y), lambda g, y, a, b: g * np.exp(b - y)),
    np.hypot: (lambda g, y, a, b: g * _over(a, y), lambda g, y, a, b: g * _over(b, y)),
    special.xlogy: (
        lambda g, y, a, b: g * np.log(b),
        lambda g, y, a, b: g * a / (b + (a == 0) * (b == 0)),
    ),
    np.positive: (lambda g, y, x: g,),
    np.negative: (lambda g, y, x: -g,),
    np.absolute: (lambda g, y, x: g * np.sign(x),),
    np.square: (lambda g, y, x: 2 * g * x,),
    np.sqrt: (lambda g, y, x: g / (2 * y),),
    np.reciprocal: (lambda g, y, x: -g * y * y,),
    np.exp: (lambda g, y, x: g * y,),
    np.expm1: (lambda g, y, x: g * np.exp(x),),
    np.log: (lambda g, y, x: g / x,),
    np.log1p: (lambda g, y, x: g / (1 + x),),
    np.log2: (lambda g, y, x: g / (x * math.log(2)),),
    np.log10: (lambda g, y, x: g / (x * math.log(10)),),
    np.sin: (lambda g, y, x: g * np.cos(x),),
    np.cos: (lambda g, y, x: -g * np.sin(x),),
    np.tan: (lambda g, y, x: g * (1 + y * y),),
    np.arcsin: (lambda g, y, x: g / np.cos(y),),
    np.arccos: (lambda g, y, x: -g / np.sin(y),),
    np.arctan: (lambda g, y, x: g / (1 + x * x),),
    np.sinh: (lambda g, y, x: g * np.cosh(x),),
    np.cosh: (lambda g, y, x: g * np.sinh(x),),
    np.tanh: (lambda g, y, x: g * (1 - y * y),),
    special.expit: (lambda g, y, x: g * y * (1 - y),),
    special.log_expit: (lambda g, y, x: g * special.expit(-x),),
    special.erf: (lambda g, y, x: g * np.exp(-x * x) * (2 / math.sqrt(math.pi)),),
    special.gammaln: (lambda g, y, x: g * special.digamma(x),),
}

# These have float results, but no slope.
FLAT = {np.sign, np.floor, np.ceil, np.rint, np.trunc, np.round, np.zeros_like, np.ones_like}


def _spread(reduced: Array, x: Array, axis: Any) -> Array:
    """A reduction's result, repeated to the shape of what was reduced."""
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    kept = [1 if each in axes else size for each, size in enumerate(x.shape)]
    return np.broadcast_to(reduced.reshape(kept), x.shape)


def _sum(g: Array, y: Array, x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _spread(g, x, axis)


def _mean(g: Array, y: Array, x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _spread(g * (y.size / x.size), x, axis)


def _extreme(g: Array, y: Array, x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Ties share equally."""
    chosen = x == _spread(y, x, axis)
    return chosen * _spread(g / chosen.sum(axis, g.dtype, keepdims=keepdims), x, axis)


def _prod(g: Array, y: Array, x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    zero = x == 0
    others = (x + zero).prod(axis, keepdims=True) / (x + zero)
    return _spread(g, x, axis) * others * (zero.sum(axis, keepdims=True) == zero)


def _var(
    g: Array, y: Array, x: Array, axis: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Array:
    return _spread(g * (2 / (x.size / y.size - ddof)), x, axis) * (x - x.mean(axis, keepdims=True))


def _std(
    g: Array, y: Array, x: Array, axis: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Array:
    return _var(_over(g, 2 * y), y, x, axis, ddof=ddof)


def _norm(
    g: Array, y: Array, x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False
) -> Array:
    if ord in (None, "fro"):
        return _spread(_over(g, y), x, axis) * x
    if (x.ndim if axis is None else np.size(axis)) != 1 or not 1 <= ord < math.inf:
        raise TypeError(f"The tape cannot differentiate norm with ord={ord!r}. Write it out.")
    return _spread(g, x, axis) * np.sign(x) * _over(abs(x), _spread(y, x, axis)) ** (ord - 1)


def _cumsum(g: Array, y: Array, x: Array, axis: int | None = None) -> Array:
    return np.flip(np.flip(g, axis).cumsum(axis), axis).reshape(x.shape)


def _transpose(g: Array, y: Array, x: Array, axes: Any = None) -> Array:
    return g.T if axes is None else g.transpose(np.argsort(normalize_axis_tuple(axes, x.ndim)))


def index(g: Array, y: Array, x: Array, key: Any) -> Array:
    """Of ``x[key]``."""
    parts = key if isinstance(key, tuple) else (key,)
    if not all(isinstance(part, (int, slice)) or part is None or part is ... for part in parts):
        return _moved(lambda values: values[key])(g, y, x)
    found = np.zeros(x.shape, g.dtype)
    found[key] = g
    return found


def _moved(function: Callable[..., Array]) -> Callable[..., Array]:
    """For a function that only picks elements: run on their positions, it tells which."""

    def derivative(g: Array, y: Array, x: Array, *args: Any, **kwargs: Any) -> Array:
        origins = function(np.arange(x.size).reshape(x.shape), *args, **kwargs)
        sums = np.bincount(origins.ravel(), g.ravel(), x.size)
        return sums.astype(g.dtype).reshape(x.shape)

    return derivative


def einsum(g: Array, subscripts: str, operands: list[Array], which: int) -> Array:
    """In one of the operands."""
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        output = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    terms = [
        term.replace("...", spare[: max(array.ndim - len(term) + 3, 0)][::-1])
        for term, array in zip([*given.split(","), output], [*operands, g], strict=True)
    ]
    own, x = terms.pop(which), operands[which]
    if len(set(own)) < len(own):
        raise TypeError(f"The tape cannot differentiate {subscripts!r}. Take np.diagonal first.")
    others = [*operands[:which], *operands[which + 1 :], g]
    kept = "".join(letter for letter in own if letter in "".join(terms))
    found = np.einsum(f"{','.join(terms)}->{kept}", *others, optimize=x.size * g.size > 1 << 20)
    found = np.expand_dims(found, [axis for axis, letter in enumerate(own) if letter not in kept])
    return unbroadcast(np.broadcast_to(found, np.broadcast_shapes(found.shape, x.shape)), x.shape)


# Functions of one array. A derivative takes g, y, and then the function's own arguments.
OF_FUNCTIONS: dict[Any, Callable[..., Array]] = {
    np.sum: _sum,
    np.mean: _mean,
    np.prod: _prod,
    np.var: _var,
    np.std: _std,
    np.linalg.norm: _norm,
    np.cumsum: _cumsum,
    np.transpose: _transpose,
    np.reshape: lambda g, y, x, shape, order="C": g.reshape(x.shape, order=order),
    np.ravel: lambda g, y, x: g.reshape(x.shape),
    np.squeeze: lambda g, y, x, axis=None: g.reshape(x.shape),
    np.expand_dims: lambda g, y, x, axis: g.reshape(x.shape),
    np.swapaxes: lambda g, y, x, axis1, axis2: g.swapaxes(axis1, axis2),
    np.moveaxis: lambda g, y, x, source, destination: np.moveaxis(g, destination, source),
    np.broadcast_to: lambda g, y, x, shape: unbroadcast(g, x.shape),
    np.copy: lambda g, y, x: g,
    np.astype: lambda g, y, x, dtype: g.astype(x.dtype),
    np.linalg.inv: lambda g, y, x: -y.mT @ g @ y.mT,
    **dict.fromkeys([np.max, np.min, np.amax, np.amin], _extreme),
    **{
        function: _moved(function)
        for function in (np.take, np.take_along_axis, np.repeat, np.tile, np.roll, np.flip)
    },
    np.diagonal: _moved(np.diagonal),
}
