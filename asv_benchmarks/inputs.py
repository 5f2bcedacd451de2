"""The inputs of the jobs.

Each is a function of the folder that holds the public data sets. Where the folder is None or
lacks the file, it generates data of the same shape and similar character.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np


# Compared by identity, so that what is derived from an input can be cached.
@dataclass(frozen=True, eq=False)
class Input:
    X: np.ndarray
    queries: np.ndarray
    source: str

    def __str__(self):
        rows, columns = self.X.shape
        return f"{rows:,} x {columns} {self.X.dtype}, {len(self.queries):,} queries; {self.source}"


def wide(folder):
    return _load(folder, "fashion_mnist.npz", _read_images, _generate_images, 60_000, 10_000)


def tall(folder):
    return _load(folder, "anomaly_cover.npz", _read_terrain, _generate_terrain, 229_000, 57_000)


def low(folder):
    return _load(folder, "anomaly_http.npz", _read_traffic, _generate_traffic, 454_000, 113_000)


def noise(folder):
    rows = np.random.default_rng(0).standard_normal((60_000, 64), dtype=np.float32)
    return Input(rows[:48_000], rows[48_000:], "Gaussian noise")


def _load(folder, name, read, generate, n_rows, n_queries):
    rng = np.random.default_rng(0)
    if folder and Path(folder, name).is_file():
        with np.load(Path(folder, name)) as arrays:
            rows, source = rng.permutation(read(arrays)), name
    else:
        rows = generate(rng, n_rows + n_queries)
        source = f"GENERATED data, as FASTML_DATA names no folder with {name}"
    return Input(rows[:n_rows], rows[n_rows : n_rows + n_queries], source)


def _read_images(arrays):
    return np.vstack([arrays["X_train"], arrays["X_test"]]) / np.float32(255)


def _generate_images(rng, n_rows):
    """Ten overlapping classes with a power-law spectrum; about half of the pixels are black."""
    rank = 256
    basis = rng.standard_normal((rank, 784), dtype=np.float32)
    basis *= 0.25 * np.arange(1, rank + 1)[:, None] ** -0.75
    classes = rng.standard_normal((10, rank), dtype=np.float32)
    rows = np.empty((n_rows, 784), dtype=np.float32)
    # In blocks, so that temporaries do not set the peak memory that asv reports.
    for block in np.array_split(rows, 50):
        factors = rng.standard_normal((len(block), rank), dtype=np.float32)
        block[:] = np.clip((factors + rng.choice(classes, len(block))) @ basis + 0.1, 0, 1)
    return rows


def _read_terrain(arrays):
    return _standardise(arrays["X"].astype(np.float64))


def _generate_terrain(rng, n_rows):
    """Smooth functions of five hidden variables, with a little noise."""
    hidden = rng.standard_normal((n_rows, 5))
    rows = np.tanh(hidden @ rng.normal(0, 0.4, (5, 10)) + rng.normal(0, 0.5, 10))
    rows += rng.normal(0, 0.03, rows.shape)
    return _standardise(rows)


def _read_traffic(arrays):
    return arrays["X"]


def _generate_traffic(rng, n_rows):
    """Logarithms of counts: a duration that is mostly zero, and two sizes that often recur."""
    counts = np.floor(rng.lognormal([-5, 5.55, 7.5], [2, 0.2, 1.3], (n_rows, 3)))
    return np.log(rng.choice(counts[: n_rows * 3 // 5], n_rows) + 0.1)


def _standardise(rows):
    rows -= rows.mean(axis=0)
    rows /= rows.std(axis=0)
    return rows
