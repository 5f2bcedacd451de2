"""The inputs of the jobs.

Each is a function of the folder that holds the public data sets. Where the folder is None or
lacks the file, it generates data of the same shape and similar character.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer


# Compared by identity, so that what is derived from an input can be cached.
@dataclass(frozen=True, eq=False)
class Input:
    X: np.ndarray | sparse.csr_matrix
    queries: np.ndarray | sparse.csr_matrix
    source: str
    # The classes of the rows and of the queries, numbered from 0, where the input has classes.
    y: np.ndarray | None = None
    query_y: np.ndarray | None = None

    def __str__(self):
        rows, columns = self.X.shape
        queries = self.queries.shape[0]
        return f"{rows:,} x {columns:,} {self.X.dtype}, {queries:,} queries; {self.source}"


def wide(folder):
    return _load(folder, "fashion_mnist.npz", _read_images, _generate_images, 60_000, 10_000)


def tall(folder):
    return _load(folder, "anomaly_cover.npz", _read_terrain, _generate_terrain, 229_000, 57_000)


def low(folder):
    return _load(folder, "anomaly_http.npz", _read_traffic, _generate_traffic, 454_000, 113_000)


def noise(folder):
    rows = np.random.default_rng(0).standard_normal((60_000, 64), dtype=np.float32)
    return Input(rows[:48_000], rows[48_000:], "Gaussian noise")


def table(folder):
    return _load(folder, "flights.parquet", _read_flights, _generate_flights, 262_000, 65_000)


def dense(folder):
    """Two classes: the sign of a random 12-unit tanh network, a product term and logistic noise."""
    rng, n_rows = np.random.default_rng(0), 1_000_000
    rows = rng.standard_normal((n_rows + 100_000, 28), dtype=np.float32)
    hidden = rng.standard_normal((28, 12), dtype=np.float32) / np.float32(28**0.5)
    scores = np.tanh(rows @ hidden) @ rng.standard_normal(12, dtype=np.float32)
    y = scores + rows[:, 0] * rows[:, 1] + rng.logistic(size=len(rows)) > 0
    return _split(rows, y.astype(np.int64), "Gaussian rows", n_rows, 100_000)


def census(folder):
    return _load(folder, "adult.parquet", _read_census, _generate_census, 39_000, 9_800)


def classes(folder):
    return _load(folder, "letter.npz", _read_letters, _generate_letters, 16_000, 4_000)


def text(folder):
    return _load(folder, "newsgroups20_counts.npz", _read_posts, _generate_posts, 15_000, 3_800)


def ratings(folder):
    """Pairs of user and item, and 1 to 5 stars from rank-8 tastes, item biases and noise.

    Popularity follows a power law, and users lean towards items that suit their tastes.
    """
    rng, n_users, n_items, n_draws = np.random.default_rng(0), 50_000, 10_000, 7_400_000
    tastes, traits = (rng.standard_normal((n, 8), dtype=np.float32) for n in (n_users, n_items))
    activity = rng.lognormal(0, 0.8, n_users)
    users = np.repeat(np.arange(n_users), rng.multinomial(n_draws, activity / activity.sum()))
    # Inverting the distribution function gives rank r a chance in proportion to r^-0.8.
    ranks = (1 + rng.random(n_draws) * ((n_items + 1) ** 0.2 - 1)) ** 5
    keys = np.sort(users * n_items + rng.permutation(n_items)[ranks.astype(int) - 1])
    users, items = np.divmod(keys[np.diff(keys, prepend=-1) > 0], n_items)
    liking = sum(tastes[:, j].take(users) * traits[:, j].take(items) for j in range(8)) / 8**0.5
    kept = rng.permutation(np.flatnonzero(2 * liking + rng.logistic(size=len(users)) > 0))
    stars = 3 + 0.8 * liking[kept] + rng.normal(0, 0.4, n_items)[items[kept]]
    stars = np.clip(np.round(stars + rng.normal(0, 0.5, len(kept))), 1, 5)
    pairs = np.stack([users[kept], items[kept]], axis=1)
    return _split(pairs, stars, "generated ratings", 3_000_000, 300_000)


def _load(folder, name, read, generate, n_rows, n_queries):
    """`read` and `generate` give the rows and their classes, or None for those."""
    rng = np.random.default_rng(0)
    if folder and Path(folder, name).is_file():
        rows, y = read(Path(folder, name))
        order = rng.permutation(rows.shape[0])
        return _split(rows[order], None if y is None else y[order], name, n_rows, n_queries)
    source = f"GENERATED data, as FASTML_DATA names no folder with {name}"
    return _split(*generate(rng, n_rows + n_queries), source, n_rows, n_queries)


def _split(rows, y, source, n_rows, n_queries):
    fitted, held_out = slice(n_rows), slice(n_rows, n_rows + n_queries)
    labels = () if y is None else (y[fitted], y[held_out])
    return Input(rows[fitted], rows[held_out], source, *labels)


def _arrays(path, *names):
    with np.load(path) as arrays:
        return [arrays[name] for name in names]


def _read_images(path):
    y = np.concatenate(_arrays(path, "y_train", "y_test"), dtype=np.int64)
    return np.vstack(_arrays(path, "X_train", "X_test")) / np.float32(255), y


def _generate_images(rng, n_rows):
    """Ten overlapping classes with a power-law spectrum; about half of the pixels are black."""
    rank = 256
    basis = rng.standard_normal((rank, 784), dtype=np.float32)
    basis *= 0.25 * np.arange(1, rank + 1)[:, None] ** -0.75
    centres = rng.standard_normal((10, rank), dtype=np.float32)
    rows, y = np.empty((n_rows, 784), dtype=np.float32), []
    # In blocks, so that temporaries do not set the peak memory that asv reports.
    for block in np.array_split(rows, 50):
        factors = rng.standard_normal((len(block), rank), dtype=np.float32)
        y.append(rng.choice(10, len(block)))
        block[:] = np.clip((factors + centres[y[-1]]) @ basis + 0.1, 0, 1)
    return rows, np.concatenate(y)


def _read_terrain(path):
    return _standardise(_arrays(path, "X")[0].astype(np.float64)), None


def _generate_terrain(rng, n_rows):
    """Smooth functions of five hidden variables, with a little noise."""
    hidden = rng.standard_normal((n_rows, 5))
    rows = np.tanh(hidden @ rng.normal(0, 0.4, (5, 10)) + rng.normal(0, 0.5, 10))
    rows += rng.normal(0, 0.03, rows.shape)
    return _standardise(rows), None


def _read_traffic(path):
    return _arrays(path, "X")[0], None


def _generate_traffic(rng, n_rows):
    """Logarithms of counts: a duration that is mostly zero, and two sizes that often recur."""
    counts = np.floor(rng.lognormal([-5, 5.55, 7.5], [2, 0.2, 1.3], (n_rows, 3)))
    return np.log(rng.choice(counts[: n_rows * 3 // 5], n_rows) + 0.1), None


def _read_flights(path):
    """What is known before take-off, and whether the flight arrived over 15 minutes late."""
    import pandas as pd

    flights = pd.read_parquet(path).dropna(subset="arr_delay")
    flights["weekday"] = pd.to_datetime(flights[["year", "month", "day"]]).dt.weekday
    numbers = ["month", "day", "weekday", "sched_dep_time", "sched_arr_time", "distance", "flight"]
    columns = [flights[name] for name in numbers]
    columns += [flights[name].cat.codes for name in ("carrier", "origin", "dest", "tailnum")]
    rows = np.stack(columns, axis=1).astype(np.float32)
    return rows, (flights["arr_delay"] > 15).to_numpy(np.int64)


def _generate_flights(rng, n_rows):
    """Whole numbers with 3 to 4,000 levels. Lateness goes with the date, the hour and the route."""
    levels = [12, 31, 7, 1000, 1200, 200, 3800, 16, 3, 100, 4000]
    rows = rng.integers(levels, size=(n_rows, len(levels)))
    scores = rng.normal(0, 0.9, (12, 31))[rows[:, 0], rows[:, 1]] + rows[:, 3] / 500 - 2.5
    scores += rng.normal(0, 0.4, 16)[rows[:, 7]] + rng.normal(0, 0.3, 100)[rows[:, 9]]
    return rows.astype(np.float32), (scores + rng.logistic(size=n_rows) > 0).astype(np.int64)


def _read_census(path):
    import pandas as pd

    table = pd.read_parquet(path).drop(columns="split")
    y = (table.pop("income") == ">50K").to_numpy(np.int64)
    return _standardise(np.array(pd.get_dummies(table), np.float64, order="C")), y


def _generate_census(rng, n_rows):
    """Six skewed numbers, and eight one-hot categories that go with them and have rare levels."""
    standing = rng.standard_normal((n_rows, 1))
    columns = [np.exp(np.linspace(0.2, 1.5, 6) * (0.5 * standing + rng.normal(size=(n_rows, 6))))]
    for levels in (8, 16, 7, 14, 6, 5, 2, 41):
        appeal = standing * rng.normal(0, 0.7, levels) - 1.5 * np.log(np.arange(1, levels + 1))
        columns.append(np.eye(levels)[np.argmax(appeal + rng.gumbel(size=appeal.shape), axis=1)])
    rows = _standardise(np.hstack(columns))
    scores = rows @ rng.normal(0, 0.2, rows.shape[1]) + standing[:, 0] - 2
    return rows, (scores + rng.logistic(size=n_rows) > 0).astype(np.int64)


def _read_letters(path):
    rows, y = _arrays(path, "X", "y")
    return _standardise(rows.astype(np.float64)), y.astype(np.int64)


def _generate_letters(rng, n_rows):
    """26 overlapping classes of three styles each, measured by correlated whole numbers."""
    y, style = rng.integers(26, size=n_rows), rng.integers(3, size=n_rows)
    centres = rng.normal(0, 0.8, (26, 1, 16)) + rng.normal(0, 0.6, (26, 3, 16))
    rows = (centres[y, style] + rng.standard_normal((n_rows, 16))) @ rng.normal(0, 0.4, (16, 16))
    return _standardise(np.clip(np.round(rows + 7), 0, 15)), y


def _read_posts(path):
    counts = sparse.csr_matrix(sparse.load_npz(path))
    return TfidfTransformer().fit_transform(counts), _arrays(path, "y")[0].astype(np.int64)


def _generate_posts(rng, n_rows):
    """Words drawn by Zipf's law. One in twelve comes from a ranking that is the class's own."""
    n_words, y = 56_436, rng.integers(20, size=n_rows)
    posts = np.repeat(np.arange(n_rows), 1 + rng.lognormal(4.9, 0.9, n_rows).astype(int))
    words = (n_words ** rng.random(len(posts))).astype(int)
    topical = rng.random(len(posts)) < 1 / 12
    words[topical] = (words[topical] + 300 + 40 * y[posts[topical]]) % n_words
    counts = sparse.csr_matrix((np.ones(len(posts)), (posts, words)), (n_rows, n_words))
    return TfidfTransformer().fit_transform(counts), y


def _standardise(rows):
    rows -= rows.mean(axis=0)
    rows /= rows.std(axis=0)
    return rows
