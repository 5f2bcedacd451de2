"""The problems of a case base: their fields' codes and scales, and the search among them."""

from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array, Data, Matrix, as_floats, require_dense
from fastml._core.inputs.categories import look_up
from fastml._core.inputs.tables import Schema
from fastml._core.maths.columns import ColumnMoments, column_moments
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._kernels.matches import Matches
from fastml._kernels.retrieval import offer_cases
from fastml.neighbors._solutions import union
from fastml.neighbors._tiles import TILE, Tiles, spatial_order

# A number's span is its range, but at most so many standard deviations, which outliers hardly move.
_DEVIATIONS = 4
_ANY_GAP = 1e-300


def as_fields(X: Matrix) -> Array:
    return as_floats(require_dense(X, "CaseBase"), allow_nan=True)


def widened(schema: Schema, categories: dict[int, Array]) -> Schema:
    """The schema with these categories too."""
    united = {field: union(schema.categories[field], found) for field, found in categories.items()}
    return Schema(schema.width, schema.categories | united)


class CaseStore:
    """`weights` sum to 1, and `given_spans` is NaN for the fields whose spans are learnt."""

    def __init__(
        self, schema: Schema, X: Array, weights: Array, given_spans: Array, moments: Any = None
    ) -> None:
        self.schema, self.weights, self._given_spans = schema, weights, given_spans
        self._tiles = Tiles(schema.width, schema.width + 1)
        # Where in the tiles each case is.
        self._places = np.empty(0, np.intp)
        self._moments = column_moments(X) if moments is None else ColumnMoments(*moments)
        self._add(X)

    def contents(self) -> tuple[Array, Array, Array]:
        """The cases, the given spans and the moments, from which it can be made again."""
        return self._rows(np.arange(len(self))), self._given_spans, np.array(self._moments)

    def __len__(self) -> int:
        return self._tiles.count

    def extend(self, schema: Schema, X: Array) -> None:
        """Add rows that are encoded by `schema`, which may have more categories than before."""
        self._tiles.reserve(len(self) + len(X))
        for field, known in self.schema.categories.items():
            if 0 < len(known) < len(schema.categories[field]):
                self._tiles.recode(field, look_up(known, schema.categories[field]))
        self.schema, self._moments = schema, self._moments.merge(column_moments(X))
        self._add(X)

    def _add(self, X: Array) -> None:
        moments = self._moments
        learnt = np.minimum(moments.high - moments.low, _DEVIATIONS * np.sqrt(moments.variance))
        spans = np.where(np.isnan(self._given_spans), learnt, self._given_spans)
        self.spans = np.where(self.schema.is_categorical | np.isnan(spans), 0, spans)
        self._scales = self.weights / np.maximum(self.spans, _ANY_GAP)
        order, numbers = self._order(X), np.arange(len(self), len(self) + len(X))
        places = np.empty_like(numbers)
        places[order] = numbers
        self._places = np.concatenate([self._places, places])
        self._tiles.append([X, numbers[:, None]], order)

    def _order(self, X: Array) -> Array:
        """Group the rows by their categories, fewest first, and each group by its numbers."""
        order = np.arange(len(X))
        if len(X) <= TILE:
            return order
        if (numeric := np.flatnonzero((self.spans > 0) & (self.weights > 0))).size:
            scaled = X.take(numeric, axis=1).astype(np.float64, copy=False)
            scaled -= self._moments.low[numeric]
            scaled *= self._scales[numeric]
            np.copyto(scaled, -1, where=np.isnan(scaled))
            order = spatial_order(scaled.clip(max=1e30, out=scaled).astype(np.float32))
        sizes = self.schema.n_categories
        # A field of many categories would cut the groups to less than a tile.
        useful = np.flatnonzero((sizes > 1) & (sizes < min(len(X) / TILE, 1 << 15)))
        useful = useful[self.weights[useful] > 0]
        fields = useful[np.argsort(self.weights[useful] / sizes[useful], kind="stable")]
        keys = [np.fmax(X[order, field], -1).astype(np.int16) for field in fields]
        return order[np.lexsort(keys)] if keys else order

    def nearest(self, Q: Array, k: int, n_jobs: int | None) -> tuple[Array, Array]:
        """Each query's k most similar cases, the earlier among equals, and their similarities."""
        require_memory(24 * len(Q) * k, "The retrieved cases", "Pass X in slices.")
        distances, cases = np.empty((len(Q), k)), np.empty((len(Q), k), np.intp)
        threads = threads_for(Q.size * (len(self) // 32 + 64), n_jobs)
        matches = Matches.nearest(distances, cases, None, threads)
        offer_cases(self._tiles, Q, self._scales, self.weights, matches, threads)
        matches.sort(True, threads)
        # Summed as the kernel sums, so that a case with nothing in common has exactly 0.
        return cases, 1 - distances / self.weights.cumsum()[-1]

    def shares(self, Q: Array, cases: Array) -> Array:
        """What each field adds to the similarity of each query and each of its cases."""
        require_memory(24 * cases.size * Q.shape[1], "The fields' shares", "Pass X in slices.")
        with np.errstate(over="ignore"):
            losses = np.abs(self._rows(cases) - Q[:, None]) * self._scales
        return np.fmax(self.weights - losses, 0)

    def _rows(self, cases: Array) -> Array:
        return self._tiles.take(self._places[cases])[..., :-1]

    def fields(self, cases: Data) -> list[Array]:
        """Each field's values in these cases. A missing category is None."""
        fields = list(np.moveaxis(self._rows(cases), -1, 0))
        for field, categories in self.schema.categories.items():
            known = ~np.isnan(codes := fields[field])
            fields[field] = np.full(codes.shape, None, object)
            fields[field][known] = list(categories.take(codes[known].astype(np.intp)))
        return fields
