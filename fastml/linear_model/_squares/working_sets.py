"""The columns that coordinate descent is working on, held in whichever of two forms is cheaper.

Each form keeps a state that goes with the coefficients w, and from it gives |r|^2 and the pulls
Z'r, where r = T - Z w in the notation of `problem`.
"""

from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from fastml._core.inputs.arrays import Array, c_ordered, columns_of
from fastml._core.maths.gram import gram
from fastml._core.runtime.long_calls import cholesky_in_place
from fastml._core.runtime.memory import require_memory
from fastml._kernels.rows import Rows
from fastml._kernels.sweeps import sweep_columns, sweep_products
from fastml.linear_model._squares.problem import Squares

# So few products cost less than SciPy's handling of sparse columns.
_FEW_PRODUCTS = 1 << 16
Terms: TypeAlias = tuple[float, float, bool]  # l1, l2, positive


def _solve(products: Array, l2: float, right: Array) -> Array:
    """Where `products` is singular, the answer is long, and along its null space."""
    products.flat[:: len(right) + 1] = products.diagonal() * (1 + 1e-12) + l2
    if not cholesky_in_place(factor := np.asfortranarray(products.T)):
        return np.zeros_like(right)
    return lapack.dpotrs(factor, right, lower=True)[0]


class Products:
    """A working set held as Z'Z. Its state is the pulls."""

    def __init__(self, products: Array, along: Array, total: float) -> None:
        self.products, self.along, self.total = np.ascontiguousarray(products), along, total
        self.size = self.products.size

    def state(self, w: Array) -> Array:
        return self.along - self.products @ w

    def squares(self, w: Array, state: Array) -> float:
        return max(self.total - w @ (self.along + state), 0.0)

    def pulls(self, w: Array, state: Array) -> Array:
        return state

    def sweep(self, w: Array, state: Array, orders: Array, trail: Array, terms: Terms) -> None:
        sweep_products(self.products, state, w, orders, trail, *terms)

    def newton_work(self, count: int) -> int:
        return count**3 // 3

    def newton_step(self, free: Array, l2: float, net: Array) -> Array:
        return _solve(self.products.take(free, axis=0).take(free, axis=1), l2, net)


class Columns:
    """A working set held as columns. Its state is the residual, but for the sparse ones' means."""

    def __init__(self, data: Squares, columns: Array, output: int) -> None:
        self.weight, means, squares = data.moments
        self.means, self.norms = means[columns], squares[columns]
        self.target = (data.Y[:, output] - means[data.d + output]) * data.roots
        if data.dense:
            require_memory(24 * data.n * len(columns), "The columns in use", "Raise alpha.")
            self.Zt = c_ordered(data.X.take(columns, axis=1).T) - self.means[:, None]
            self.Zt *= data.roots
            self.means = np.zeros(len(columns))
        else:
            Zt = data.X[:, columns].T.tocsr()
            values = Zt.data * data.roots[Zt.indices]
            self.Zt = sparse.csr_array((values, Zt.indices, Zt.indptr), shape=Zt.shape)
        self.rows, self.Z, self.size = Rows(self.Zt), self.Zt.T, self.Zt.size
        self.roots = data.roots

    def state(self, w: Array) -> Array:
        return self.target - self.Z @ w

    def squares(self, w: Array, state: Array) -> float:
        return max(state @ state - self.weight * (self.means @ w) ** 2, 0.0)

    def pulls(self, w: Array, state: Array) -> Array:
        return self.Zt @ state + self.weight * (self.means @ w) * self.means

    def sweep(self, w: Array, state: Array, orders: Array, trail: Array, terms: Terms) -> None:
        sweep_columns(
            self.rows, self.norms, self.means, self.weight, state, w, orders, trail, *terms
        )

    def newton_work(self, count: int) -> int:
        short, long = sorted((count, len(self.target)))
        return short**2 * (short // 3 + long) + 100 * short * long

    def newton_step(self, free: Array, l2: float, net: Array) -> Array:
        Zt = self.Zt[free] - np.outer(self.means[free], self.roots)
        if len(free) <= len(self.target):
            return _solve(Zt @ Zt.T, l2, net)
        l2 = max(l2, 1e-10 * self.norms[free].min())
        return (net - Zt @ _solve(Zt.T @ Zt, l2, net @ Zt)) / l2


def working_set(data: Squares, columns: Array, output: int) -> Products | Columns:
    size = len(columns)
    affordable = 2 * data.stored * size / data.d + (0 if data.dense else _FEW_PRODUCTS)
    if size**2 > affordable and not (data.narrow or data.in_blocks):
        return Columns(data, columns, output)
    if size == data.d:
        normal = data.normal()
        return Products(
            normal.products, normal.along[output], normal.moments.squares[size + output]
        )
    X, y = columns_of(data.X, columns), columns_of(data.Y, [output])
    found = gram(X, data.weights, y, centred=data.centred).products
    return Products(found[:-1, :-1], found[-1, :-1], found[-1, -1])
