"""Choosing the number of components by their Bayesian evidence.

The evidence for a probabilistic PCA model of each rank is estimated by Laplace's method, as in
Minka's "Automatic choice of dimensionality for PCA" (2000).
"""

import numpy as np
from scipy.special import gammaln

from fastml._core.inputs.arrays import Array


def likeliest_rank(variances: Array, n_rows: int) -> int:
    """From all d variances, falling. Running sums over the ranks make the cost O(d^2)."""
    d = len(variances)
    if d == 1 or variances[0] == 0:
        return 0
    # The evidence's differences do not depend on the units, so nor should what counts as zero.
    values, zero = variances / variances[0], 1e-15
    ranks = np.arange(1, min(d - 1, int((values >= zero).sum())) + 1)
    noise = np.maximum(np.cumsum(values[::-1])[::-1][ranks] / (d - ranks), zero)
    n_angles, halves = d * ranks - ranks * (ranks + 1) / 2, (d - ranks + 1) / 2
    prior = np.cumsum(gammaln(halves) - halves * np.log(np.pi) - np.log(2))
    fit = -n_rows / 2 * (np.cumsum(np.log(values[ranks - 1])) + (d - ranks) * np.log(noise))

    def log_gaps(high: Array, low: Array) -> float:
        return np.log(np.maximum(high - low, 1e-300)).sum()

    # The log determinant of the Hessian has a term for each kept axis and each later axis.
    curvature, settled = np.empty(len(ranks)), 0.0
    for i, rank in enumerate(ranks):
        inverses = 1 / values[:rank]
        settled += log_gaps(values[i], values[rank:]) + log_gaps(inverses[i], inverses[:i])
        curvature[i] = settled + (d - rank) * log_gaps(1 / noise[i], inverses)
    volume = (n_angles + ranks) / 2 * np.log(2 * np.pi / n_rows) - curvature / 2
    return int(ranks[np.argmax(prior + fit + volume)])
