"""The components from which EM starts."""

from typing import Any

import numpy as np

from fastml._core.dask.blocks import Blocks, mapped, merged
from fastml._core.inputs.arrays import Array, Data, Matrix, as_doubles
from fastml._core.maths.gaussians import Gaussians
from fastml._core.runtime.seeds import generator_from
from fastml._core.runtime.threads import serial_blas
from fastml.cluster._kmeans import KMeans
from fastml.cluster._starts import starting_centres
from fastml.mixture._components import (
    MATRIX_TYPES,
    Components,
    covariance_shape,
    regularised,
    upper_factors,
)
from fastml.mixture._em import Problem, Statistics


def checked_array(given: Data, name: str, shape: tuple[int, ...]) -> Array:
    values = np.array(given, np.float64)
    if values.shape != shape:
        raise ValueError(f"{name} should have the shape {shape}, but has {values.shape}.")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} contains NaN or infinity. Give finite values.")
    return values


def given_parts(
    kind: str, k: int, d: int, weights: Data, means: Data, precisions: Data
) -> dict[str, Any]:
    """The fields of `Components` that the user has set, checked."""
    parts: dict[str, Any] = {}
    if weights is not None:
        parts["weights"] = weights = checked_array(weights, "weights_init", (k,))
        if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
            raise ValueError(
                "weights_init should be in the range [0, 1] and normalized, but the least is "
                f"{weights.min():g} and the sum is {weights.sum():g}."
            )
    if means is not None:
        parts["means"] = checked_array(means, "means_init", (k, d))
    if precisions is not None:
        precisions = checked_array(precisions, "precisions_init", covariance_shape(kind, k, d))
        parts["covariances"], parts["factors"] = _inverted(kind, precisions)
    return parts


def _inverted(kind: str, precisions: Array) -> tuple[Array, Array]:
    if kind not in MATRIX_TYPES:
        if precisions.min() <= 0:
            raise ValueError("precisions_init should be positive.")
        return 1 / precisions, np.sqrt(precisions)
    error = ValueError("precisions_init should be symmetric and positive-definite.")
    roots = np.sqrt(np.abs(precisions.diagonal(0, -2, -1)))
    slack = 1e-5 * roots[..., None] * roots[..., None, :]
    if (np.abs(precisions - precisions.swapaxes(-1, -2)) > slack).any():
        raise error
    try:
        with serial_blas():
            return np.linalg.inv(precisions), upper_factors(precisions)
    except np.linalg.LinAlgError:
        raise error from None


def draw_start(
    problem: Problem, k: int, method: str, random_state: np.random.RandomState
) -> Components:
    X, weights = problem.X, problem.weights
    if method == "random":
        return problem.maximise(_random_shares(problem, k, random_state))
    if method == "kmeans":
        clusters = KMeans(k, random_state=random_state).fit(X, sample_weight=weights)
        return problem.maximise(_nearest(problem, clusters.cluster_centers_))
    seeding = "random" if method == "random_from_data" else method
    (rows,) = starting_centres(X, weights, k, seeding, 1, random_state)
    # Each component is one row, so its covariance is `reg` alone.
    spreads = np.zeros(covariance_shape(problem.kind, *rows.shape))
    return regularised(problem.kind, np.full(k, 1 / k), rows, spreads, problem.reg)


def _nearest(problem: Problem, centres: Array) -> Statistics:
    """Give each row to its nearest centre."""
    spheres = Gaussians(centres, np.ones(centres.shape))
    spheres.constants[:] = 0  # which would swamp the distances between tiny rows
    return problem.expect(spheres, hard=True)[1]


def _draws(seed: int, start: int, count: int) -> Array:
    return np.random.Generator(np.random.PCG64(seed).advance(start)).random(count)


def _scales(X: Matrix, weights: Array | None, seeds: Array, start: int) -> Array:
    """What makes each row's draws add up to its weight."""
    totals = sum(_draws(seed, start, X.shape[0]) for seed in seeds)
    return np.divide(1 if weights is None else weights, totals)


def _shares(scales: Array, seed: int, start: int) -> Array:
    return _draws(seed, start, len(scales)) * scales


def _heaviest(scales: Array, start: int) -> tuple[float, int]:
    return scales.max(), start + int(scales.argmax())


def _random_shares(problem: Problem, k: int, random_state: np.random.RandomState) -> Statistics:
    """Share each row at random. The draws are made twice, to hold one component's at a time."""
    X, kind = problem.X, problem.kind
    seeds, start = (
        generator_from(random_state).integers(2**63, size=k),
        X.starts if isinstance(X, Blocks) else 0,
    )
    scales = mapped(_scales, X, problem.weights, seeds, start)
    centre, parts = as_doubles(X[[merged(_heaviest, max, scales, start)[1]]]), []
    for seed in seeds:
        shares = mapped(_shares, scales, seed, start)
        alone = Problem(X, shares, "full" if kind in MATRIX_TYPES else kind, problem.reg)
        parts.append(_nearest(alone, centre)._replace(masses=np.array([shares.sum()])))
        centre = parts[-1].centres + parts[-1].shifts
    return Statistics(*map(np.concatenate, zip(*parts, strict=True)))
