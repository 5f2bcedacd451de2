"""Locally weighted linear regression."""

import math
import operator
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from fastml._core.checks import SOME, Check
from fastml._core.estimator import Estimator, fitting
from fastml._core.inputs.arrays import Array, Data, Matrix, as_floats, precision_of, require_dense
from fastml._core.inputs.targets import as_targets, as_values, as_weights
from fastml._core.rules import N_JOBS, NONE, POSITIVE, SHARE, Rule, integer, list_of, one_of
from fastml._core.runtime.long_calls import interruptible, unique
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.progress import Progress
from fastml._core.runtime.threads import threads_for
from fastml._core.scoring import Regressor
from fastml._kernels.local_fits import fit_planes
from fastml._kernels.unions import first_copies
from fastml.neighbors._tiles import Tiles, spatial_order

_COUNT = integer(1) | SHARE
# Beside the largest, a smaller weight could underflow when the kernel's is applied to it.
_LEAST_WEIGHT = 1e-200
_MOST_DOUBLINGS = 40
# A row is a stray if no other is within so many times the extent of the bulk of the rows.
_STRAY = 3
_BATCH_WORK = 1 << 32  # for each thread


def _dense_floats(X: Matrix, *, whole: bool = False) -> Array:
    return as_floats(require_dense(X, "LocallyWeightedRegression"), whole=whole)


def _merge_copies(X: Array, Y: Array, weights: Array) -> None:
    """Where all the rows at one place have the same targets, give the first all their weight.

    No fit changes, but a row that is left out is no longer predicted by its own copies. Rows at a
    place where the targets differ are separate measurements, and stay so.
    """
    rows = np.flatnonzero(weights)
    # Adding zero gives -0.0 the bits of 0.0.
    places = interruptible(first_copies)(np.add(X.take(rows, axis=0), 0.0, dtype=np.float64))
    distinct = rows[places == np.arange(len(rows))]
    # On a grid, repeats are to be expected, and queries too will fall on the rows' own places.
    if all(len(unique(column[distinct])) ** 2 <= len(rows) for column in X.T):
        return
    first_at_place = rows[places]
    mixed = np.bincount(places, (Y[rows] != Y[first_at_place]).any(axis=1))[places] > 0
    weights[:] = np.bincount(np.where(mixed, rows, first_at_place), weights[rows], len(X))


class LocallyWeightedRegression(Regressor, Estimator):
    """Predict each row from a least-squares plane, fitted with most weight on the rows near it.

    Distances are Euclidean, so scale the columns alike. Where a neighbourhood does not determine
    the plane, the columns that add nothing get a slope of zero. Where it is empty, the nearest rows
    stand in for it.

    Parameters
    ----------
    bandwidth : float, list of float or "loo", default="loo"
        The distance h in the kernel. From a list, or from a search if "loo", the one with the least
        leave-one-out error is taken.
    n_neighbors : int, float, list or "loo", optional
        If given, it overrides `bandwidth`: each query's h is its distance to the farthest of so
        many nearest rows. A float is a fraction of the rows. A list and "loo" are as above.
    kernel : "gaussian" or "tricube", default="gaussian"
        A row at distance d has weight ``exp(-d**2 / (2 * h**2))``, or ``(1 - (d / h)**3)**3`` up to
        d = h. "tricube" with `n_neighbors` is LOWESS without its robustness steps.
    max_loo_rows : int or None, default=2000
        The most rows to leave out in turn, spread evenly through the data. None means all.
    n_jobs : int, optional
        A limit on the threads.

    Attributes
    ----------
    bandwidth_ : float, or None with `n_neighbors`
    n_neighbors_ : int, or None without `n_neighbors`
    loo_candidates_, loo_errors_ : ndarray
        The bandwidths or counts that were tried, in rising order, and their mean squared errors.
        Both are empty if there was no choice.
    n_samples_fit_ : int
        The number of rows that have weight.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.neighbors import LocallyWeightedRegression
    >>> X = np.linspace(-3, 3, 61)[:, None]
    >>> model = LocallyWeightedRegression(bandwidth=0.2).fit(X, np.abs(X[:, 0]))
    >>> model.predict([[-2], [1.5]]).round(3), model.slopes([[-2], [1.5]]).round(3).ravel()
    (array([2. , 1.5]), array([-1.,  1.]))
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "bandwidth": POSITIVE | list_of(POSITIVE) | one_of("loo"),
        "n_neighbors": NONE | _COUNT | list_of(_COUNT) | one_of("loo"),
        "kernel": one_of("gaussian", "tricube"),
        "max_loo_rows": NONE | integer(1),
        "n_jobs": N_JOBS,
    }

    _caches = ("_tiles",)

    def __init__(
        self,
        bandwidth: Any = "loo",
        *,
        n_neighbors: Any = None,
        kernel: str = "gaussian",
        max_loo_rows: int | None = 2000,
        n_jobs: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.n_neighbors = n_neighbors
        self.kernel = kernel
        self.max_loo_rows = max_loo_rows
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Store the rows, and choose the bandwidth if there is a choice.

        Parameters
        ----------
        X : array or frame of shape (n, d)
        y : array of shape (n,) or (n, n_outputs)
        sample_weight : array of shape (n,), optional
            Factors for the kernel's weights. A row of weight zero is nobody's neighbour.

        Returns
        -------
        self
        """
        X = _dense_floats(self._start_fit(X), whole=True)
        y = as_targets(y, len(X))
        self._output_shape, self._single = y.shape[1:], precision_of(y) is np.float32
        Y = as_floats(as_values(y).reshape(len(X), -1), "y")
        weights = as_weights(sample_weight, len(X))
        weights = np.ones(len(X)) if weights is None else weights / weights.max()
        self._by_count, self._tricube = self.n_neighbors is not None, self.kernel == "tricube"
        weights[weights <= _LEAST_WEIGHT] = 0
        self.n_samples_fit_ = int(np.count_nonzero(weights))
        if not self._by_count and not isinstance(self.bandwidth, Real):
            _merge_copies(X, Y, weights)
        order = spatial_order(X)
        self._tiles = Tiles(X.shape[1], X.shape[1] + Y.shape[1] + 1)
        self._tiles.append([X, Y, weights[:, None]], order[weights[order] > 0])
        chosen = self._choose(self.n_neighbors if self._by_count else self.bandwidth)
        self.bandwidth_ = None if self._by_count else chosen
        self.n_neighbors_ = chosen if self._by_count else None
        return self

    def _as_setting(self, value: Any) -> float:
        """A bandwidth as a float, or a count or a fraction as a count."""
        if not self._by_count:
            return float(value)
        if not isinstance(value, Integral):
            return max(1, int(value * self.n_samples_fit_ + 1e-10))
        if int(value) > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors = {value} is more than the rows that have weight, n_samples = "
                f"{self.n_samples_fit_}. Lower n_neighbors."
            )
        return int(value)

    def _choose(self, given: Any) -> float:
        self.loo_candidates_, self.loo_errors_ = np.empty((2, 0))
        if isinstance(given, Real):
            return self._as_setting(given)
        n, width = self._tiles.count, self.n_features_in_
        if n == 1:
            return self._as_setting(1)
        count = min(n, self.max_loo_rows or n)
        own = (2 * np.arange(count) + 1) * n // (2 * count)
        Q, Y, weights = np.split(self._tiles.take(own), [width, -1], axis=1)
        gaps = np.sqrt(self._planes(np.ascontiguousarray(Q), 0, own)[1])
        # No bandwidth predicts a stray row, whose errors would outweigh all the others'.
        if bulk := math.hypot(*np.ptp(np.quantile(Q, [0.1, 0.9], axis=0, method="nearest"), 0)):
            kept = gaps <= max(_STRAY * bulk, np.median(gaps))
            own, Q, Y, weights, gaps = own[kept], Q[kept], Y[kept], weights[kept], gaps[kept]
        Q, errors = np.ascontiguousarray(Q), {}

        def best_of(values: Any) -> float:
            for value in values:
                if (setting := min(value, n - 1) if self._by_count else value) not in errors:
                    misses = self._planes(Q, setting, own)[0][:, :, 0] - Y
                    errors[setting] = np.mean(weights * misses**2) / weights.mean()
            # Of equal errors, the smoothest fit's wins.
            return min(errors, key=lambda setting: (errors[setting], -setting))

        if not isinstance(given, str):
            best = best_of(map(self._as_setting, given))
        elif self._by_count:
            best = _search(best_of, min(width + 2, n - 1), n - 1, round)
        else:
            best = _search(best_of, *self._bandwidth_range(Q, gaps), float)
        self.loo_candidates_ = np.array(sorted(errors))
        self.loo_errors_ = np.array([errors[setting] for setting in sorted(errors)])
        return best

    def _bandwidth_range(self, Q: Array, gaps: Array) -> tuple[float, float]:
        """From a window that holds little but the nearest row, to one that weighs all alike."""
        lows, highs = self._tiles.boxes
        diameter = math.hypot(*(highs.max(axis=1) - lows.min(axis=1))) or 1.0
        # A sentinel would stretch the search over empty space.
        diameter = min(diameter, _STRAY * math.hypot(*np.ptp(Q, axis=0)) or diameter)
        usual = min(np.median(gaps), diameter) or diameter / self._tiles.count
        return usual if self._tricube else usual / 4, 2 * diameter

    def _planes(
        self, Q: Array, setting: float, own: Array | None = None, slopes: bool = False
    ) -> tuple[Array, Array]:
        """Each output's value, and slopes, at each query; and the squared gaps to the nearest."""
        unknowns, columns = Q.shape[1] + 1, self._tiles.values.shape[1]
        shape = len(Q), columns - unknowns, unknowns if slopes else 1
        work = (self.n_samples_fit_ // 8 + 64 + unknowns) * unknowns * columns
        threads = threads_for(len(Q) * work // 4, self.n_jobs)
        require_memory(
            8 * math.prod(shape) + 72 * threads * unknowns * columns,
            "The local fits",
            "Use fewer columns, or pass X in slices.",
        )
        out, gaps = np.empty(shape), np.empty(len(Q))
        window = (0.0, int(setting)) if self._by_count else (setting, 0)
        height = threads * (1 + _BATCH_WORK // work)
        with Progress("local fits", len(Q), "row") as progress:
            for start in range(0, len(Q), height):
                part = slice(start, start + height)
                left_out = None if own is None else own[part]
                fit_planes(
                    self._tiles, Q[part], left_out, self._tricube, *window, out[part], gaps[part],
                    threads,
                )  # fmt: skip
                progress.advance(len(gaps[part]))
        return out, gaps

    def _evaluate(self, X: Data, slopes: bool) -> Array:
        Q = _dense_floats(self._read(X))
        setting: Any = self.n_neighbors_ if self._by_count else self.bandwidth_
        out = self._planes(Q, setting, slopes=slopes)[0]
        if not np.isfinite(out).all():
            raise ValueError("A local plane is beyond float64's range. Rescale X or y.")
        out = out.reshape(len(Q), *self._output_shape, -1)
        return out.astype(np.float32) if self._single else out

    def predict(self, X: Data) -> Array:
        """The value of each row's own plane at that row.

        Parameters
        ----------
        X : array or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m,) or (m, n_outputs)
        """
        return self._evaluate(X, False)[..., 0]

    def slopes(self, X: Data) -> Array:
        """The slopes of each row's own plane, which estimate the gradient there.

        Parameters
        ----------
        X : array or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m, n_features_in_) or (m, n_outputs, n_features_in_)
        """
        return self._evaluate(X, True)[..., 1:]

    def __getstate__(self) -> dict[str, Any]:
        if "_tiles" not in self.__dict__:
            return super().__getstate__()
        # A row is its features, its targets and its weight.
        return super().__getstate__() | {"_rows": self._tiles.take(np.arange(self._tiles.count))}

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        width, outputs = self.n_features_in_, math.prod(map(operator.index, self._output_shape))
        check.that(width and outputs > 0, "it has no features or no targets")
        count, columns = check.array(np.float64, (SOME, width + outputs + 1), "_rows")
        check.moderate("_rows")
        rows = self.__dict__.pop("_rows")
        check.moderate(weights=rows[:, -1], least=_LEAST_WEIGHT)
        check.count(count, math.inf, "n_samples_fit_")
        if self._by_count:
            check.count(1, count, "n_neighbors_")
        else:
            POSITIVE.check(self.bandwidth_, "bandwidth_", type(self).__name__)
        self._tiles = Tiles(width, columns)
        self._tiles.append([rows], np.arange(count))


def _search(best_of: Callable[[Any], float], low: float, high: float, kind: Callable) -> float:
    """Try the whole range by doublings, as the error may dip more than once. Then refine."""
    steps = min(max(math.ceil(math.log2(high / low)), 1), _MOST_DOUBLINGS)
    best = best_of(map(kind, np.geomspace(low, high, steps + 1)))
    for root in (2, 4):
        factor = (high / low) ** (1 / steps / root)
        best = best_of(kind(min(max(value, low), high)) for value in (best / factor, best * factor))
    return best
