"""Fitting the users' and the items' vectors: by turns, or together by gradient descent."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.maths.gram import gram
from fastml._core.runtime.alignment import aligned_zeros
from fastml._core.runtime.seeds import draw_seed
from fastml._core.runtime.threads import threads_for
from fastml._kernels.alternation import COUNTS, LABELS, LANES, improve
from fastml.recommend._interactions import Groups

# Conjugate-gradient steps for a row in each turn. It starts from the last turn's vector.
_STEPS = 3
_CHUNK_WORK = 1 << 19
# A row costs about as much as this many of its members.
_ROW_WORK = 24
# A larger penalty leaves nothing of the vectors either, and would overflow float32.
_LARGEST_ALPHA = 1e15


class Side:
    """The users or the items: whom each one met, and its vector, padded with zeros, and its bias.

    The penalty is ``(alpha |vector|^2 + bias_alpha (bias - prior)^2) / 2``.
    """

    def __init__(
        self,
        groups: Groups,
        n_factors: int,
        alpha: Array | float,
        bias_alpha: Array | float = 0,
        priors: Array | float = 0,
    ) -> None:
        self.groups, self.n_factors = groups, int(n_factors)
        count, width = len(groups.starts) - 1, self.n_factors + -self.n_factors % LANES
        self.factors = aligned_zeros((count, width))
        self.alphas, self.bias_alphas = (
            np.full(count, np.minimum(x, _LARGEST_ALPHA), np.float32) for x in (alpha, bias_alpha)
        )
        self.priors = np.full(count, priors, np.float32)
        self.biases = self.priors.copy()
        self.longest = max(1, int(groups.sizes().max()))
        work = (groups.starts + _ROW_WORK * np.arange(count + 1)) * width
        self.work = int(work[-1])
        self.chunks = np.union1d(work.searchsorted(np.arange(0, self.work, _CHUNK_WORK)), count)

    def vectors(self) -> Array:
        """A view of the factors, without their padding."""
        return self.factors[:, : self.n_factors]

    @property
    def gram(self) -> Array:
        return _gram_blocks(self.factors)

    def scatter(self, random: np.random.RandomState, spread: float) -> None:
        """Start from small random vectors, except in the rows that have no members."""
        generator = np.random.default_rng(draw_seed(random))
        draws = generator.random(self.vectors().shape, np.float32) * 2 - 1
        np.multiply(draws, np.float32(spread) * (self.groups.sizes() > 0)[:, None], self.vectors())


class Fixed:
    """The other side of a turn, from fitted vectors and biases."""

    def __init__(self, vectors: Array, biases: Array) -> None:
        count, n_factors = vectors.shape
        self.factors = aligned_zeros((count, n_factors + -n_factors % LANES))
        self.factors[:, :n_factors] = vectors
        self.biases = biases.astype(np.float32)

    @cached_property
    def gram(self) -> Array:
        return _gram_blocks(self.factors)


def take_turn(
    side: Side, other: Side | Fixed, kind: int, steps: int, slopes: Array | None = None
) -> tuple[float, float]:
    """Improve `side`, and return the cost without the other's penalty, and the side's penalty."""
    costs = np.zeros((len(side.chunks) - 1, 2))
    blocks = other.gram if kind == COUNTS else None
    improve(side, other, kind, blocks, steps, slopes, costs, threads_for(side.work // 4))
    cost, penalty = costs.sum(axis=0).tolist()
    if not np.isfinite(cost):
        raise ValueError(
            "The fit overflowed. Raise alpha, lower learning_rate or confidence if there is one, "
            "or rescale the values."
        )
    return cost, penalty


def _gram_blocks(factors: Array) -> Array:
    products, vectors = gram(factors, centred=False).products, factors.shape[1] // LANES
    blocks = aligned_zeros((vectors, vectors, LANES, LANES))
    blocks[:] = products.reshape(vectors, LANES, vectors, LANES).transpose(0, 2, 1, 3)
    return blocks.ravel()


def settle(side: Side, other: Fixed, kind: int) -> None:
    """Minimise the cost over one side."""
    before = np.inf
    for _ in range(200):
        # Each turn also clears the rounding errors of the last, and renews the log loss's bound.
        cost, _ = take_turn(side, other, kind, 2 * side.n_factors + 2)
        if before - cost <= 1e-7 * abs(cost):
            break
        before = cost


def alternate(users: Side, items: Side, kind: int) -> Iterator[float]:
    """Rounds of alternating least squares, with the cost after each."""
    while True:
        _, penalty = take_turn(users, items, kind, _STEPS)
        cost, _ = take_turn(items, users, kind, _STEPS)
        if kind == LABELS:
            # The steps knew only a bound of the log loss.
            cost, _ = take_turn(items, users, kind, 0)
        yield cost + penalty


def descend(users: Side, items: Side, kind: int, rate: float, limit: int) -> Iterator[float]:
    """Full-batch gradient descent on both sides at once, with Adam's step sizes.

    The rate falls to nothing over the second half of `limit` steps, or the vectors would jitter.
    """
    sides = users, items
    # The column after the factors is the bias's.
    shapes = [(len(side.factors), side.factors.shape[1] + LANES) for side in sides]
    slopes, means, squares = ([np.zeros(s, np.float32) for s in shapes] for _ in range(3))
    step = 0
    while True:
        _, penalty = take_turn(users, items, kind, 0, slopes[0])
        cost, _ = take_turn(items, users, kind, 0, slopes[1])
        if step:
            yield cost + penalty
        step += 1
        size = rate * min(1, 2 * (limit + 1 - step) / limit)
        size *= (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        for side, slope, mean, square in zip(sides, slopes, means, squares, strict=True):
            with np.errstate(over="ignore", invalid="ignore"):
                mean += 0.1 * (slope - mean)
                square += 0.001 * (slope * slope - square)
                move = size * mean / (np.sqrt(square) + 1e-7)
                side.factors -= move[:, :-LANES]
                side.biases -= move[:, -LANES]
