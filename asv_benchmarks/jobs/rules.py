"""The FOIL jobs: a fit on a categorical table. Predictions are made only to judge it."""

import numpy as np

from ..inputs import _load
from ..job import Job


def mushrooms(folder):
    return _load(folder, "mushroom.parquet", _read_categories, _generate_categories, 6_500, 1_624)


def boards(folder):
    return _load(folder, "tic_tac_toe.parquet", _read_categories, _generate_boards, 766, 192)


def _read_categories(path):
    import pandas as pd

    codes = pd.read_parquet(path).apply(lambda column: column.cat.codes)
    y = codes.pop("class").to_numpy(np.int64)
    return codes.to_numpy(), y


def _generate_categories(rng, n_rows):
    """Columns of 2 to 12 categories, and a class that is one of a few short conjunctions."""
    rows = rng.integers(np.resize(np.arange(2, 13), 22), size=(n_rows, 22), dtype=np.int8)
    return rows, (rows[:, :12] == 0).reshape(n_rows, 6, 2).all(axis=2).any(axis=1).astype(np.int64)


def _generate_boards(rng, n_rows):
    """Whether one player has a whole row or column."""
    rows = rng.choice(3, (n_rows, 3, 3), p=[0.2, 0.3, 0.5]).astype(np.int8)
    won = (rows == 2).all(axis=1).any(axis=1) | (rows == 2).all(axis=2).any(axis=1)
    return rows.reshape(n_rows, 9), won.astype(np.int64)


def _as_text(rows):
    import pandas as pd

    return pd.DataFrame(np.char.add("v", rows.astype(str))).astype(object).add_prefix("x")


def error(data, model):
    return float(np.mean(np.asarray(model.predict(_as_text(data.queries))) != data.query_y))


def foil(data):
    from fastml.rules import FOIL

    table = _as_text(data.X)
    return lambda: FOIL().fit(table, data.y)


def ripper(data):
    from wittgenstein import RIPPER

    table = _as_text(data.X)

    def fit():
        model = RIPPER(random_state=0)
        model.fit(table, data.y, pos_class=1)
        return model

    return fit


JOBS = [
    Job(f"foil.{table.__name__}", table, foil, {"RIPPER": ripper}, error, target=20, in_mean=False)
    for table in (mushrooms, boards)
]
