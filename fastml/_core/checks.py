"""Checks of a loaded state. Kernels follow indices and shapes without looking."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

# In a shape: any size above 0, and any size at all.
SOME, ANY = -1, -2
# Squares of these stay finite. Fits refuse data well below it.
_MODERATE = 1e150

_EXACT = (np.intc, np.intp, np.longlong, np.uint64)

Shape = tuple[int, ...]


def is_sound_sparse(X: Any) -> bool:
    """Whether a CSR or CSC matrix's indices stay within it. SciPy's own check has gaps."""
    lines, width = X.shape if X.format == "csr" else X.shape[::-1]
    return bool(
        X.indptr.shape == (lines + 1,)
        and X.indices.shape == X.data.shape == (X.indptr[-1],)
        and X.indptr[0] == 0
        and (X.indptr[:-1] <= X.indptr[1:]).all()
        and _within(X.indices, 0, width)
    )


def _within(values: Any, low: int, limit: int) -> bool:
    return not values.size or (low <= values.min().item() and values.max().item() < limit)


def _is_of(found: np.dtype, wanted: Any) -> bool:
    """C's long and long long are distinct types to NumPy, even where they are equal."""
    return bool(found == wanted if wanted in _EXACT else np.issubdtype(found, wanted))


class Check:
    """Raises a ValueError that names the first attribute of `owner` that is wrong.

    A method takes attributes by name, or else as keywords with their values.
    """

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def that(self, holds: Any, problem: str) -> None:
        if not holds:
            raise ValueError(f"The state of this {type(self._owner).__name__} is wrong: {problem}.")

    def _values(self, names: tuple[str, ...], given: dict[str, Any]) -> Any:
        if not names:
            return given.items()
        return ({name: getattr(self._owner, name) for name in names} | given).items()

    def _dtype(self, name: str, value: Any, holds: bool) -> None:
        if not holds:  # Printing a dtype takes longer than any check of a small array.
            self.that(False, f"{name} has dtype {value.dtype}")

    def _shape(self, name: str, found: Shape, wanted: Shape) -> Shape:
        if found == wanted:
            return found
        fits = len(found) == len(wanted) and all(
            size == want or want == ANY or (want == SOME and size > 0)
            for size, want in zip(found, wanted, strict=True)
        )
        if not fits:
            shown = ", ".join("n" if size < 0 else str(size) for size in wanted)
            self.that(False, f"{name} has shape {found}, not ({shown})")
        return found

    def instance(self, kind: Any, *names: str, **given: Any) -> None:
        for name, value in self._values(names, given):
            if not isinstance(value, kind):
                self.that(False, f"{name} is a {type(value).__name__}")

    def count(self, least: int, most: float, *names: str, **given: Any) -> None:
        for name, value in self._values(names, given):
            self.that(
                isinstance(value, (int, Integral)) and least <= int(value) <= min(most, 2**63 - 1),
                f"{name} is not an integer from {least} to {most}",
            )

    def number(self, *names: str, **given: Any) -> None:
        self.instance(Real, *names, **given)

    def numbers(self, shape: Shape, *names: str, **given: Any) -> Shape:
        """Numbers in any form that a user might assign, all of one shape, which is returned."""
        for name, value in self._values(names, given):
            if not sparse.issparse(value):
                value = np.asarray(value)
            elif value.format in ("csr", "csc"):
                self.that(is_sound_sparse(value), f"{name} has indices outside its shape")
            self._dtype(name, value, value.dtype.kind in "fiub")
            shape = self._shape(name, value.shape, shape)
        return shape

    def moderate(self, *names: str, least: float = -_MODERATE, **given: Any) -> None:
        """Numbers that are finite, as their squares are."""
        for name, value in self._values(names, given):
            value = value.data if sparse.issparse(value) else np.asarray(value)
            self._dtype(name, value, value.dtype.kind in "fiub")
            self.that(
                not value.size or (least <= float(value.min()) and float(value.max()) <= _MODERATE),
                f"{name} has a value that is NaN or out of range",
            )

    def array(self, dtype: Any, shape: Shape, *names: str, **given: Any) -> Shape:
        """Arrays of this dtype, or kind of dtype, and all of one shape, which is returned."""
        for name, value in self._values(names, given):
            if not isinstance(value, np.ndarray):
                self.that(False, f"{name} is a {type(value).__name__}")
            self._dtype(name, value, _is_of(value.dtype, dtype))
            shape = self._shape(name, value.shape, shape)
        return shape

    def indices(self, limit: int, shape: Shape, *names: str, least: int = 0, **given: Any) -> Shape:
        """Arrays of integers from `least` to just below `limit`."""
        for name, value in self._values(names, given):
            shape = self.array(np.integer, shape, **{name: value})
            self.that(
                _within(value, least, limit), f"{name} has a value outside {least} to {limit - 1}"
            )
        return shape

    def labels(self, *names: str, **given: Any) -> int:
        """The length of a non-empty list of labels of any type."""
        ((name, value),) = self._values(names, given)
        return self._shape(name, np.shape(value), (SOME,))[0]

    def runs(self, count: int, limit: int, starts: Any, members: Any) -> None:
        """`count` runs of indices below `limit`, end to end, and where each starts."""
        (size,) = self.array(np.intc, (ANY,), members=members)
        self.indices(limit, (size,), members=members)
        self.array(np.intp, (count + 1,), starts=starts)
        rising = starts[0] == 0 and starts[-1] == size and (starts[:-1] <= starts[1:]).all()
        self.that(rising, "its runs of indices do not lie end to end")

    def seed(self, *names: str, **given: Any) -> None:
        self.count(0, math.inf, *names, **given)

    def members(self, name: str) -> None:
        """Models that predict, and that are fitted if they are ours."""
        for member in getattr(self._owner, name):
            is_ours = hasattr(member, "_holds_a_fit")
            fitted = not is_ours or (hasattr(member, "fit") and member._holds_a_fit())
            self.that(hasattr(member, "predict") and fitted, f"{name} holds what cannot predict")
