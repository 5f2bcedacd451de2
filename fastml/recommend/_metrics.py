"""How good each user's first k recommendations are, against pairs that were held out."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import BOOLEAN, integer
from fastml.recommend._ids import IdIndex, as_ids
from fastml.recommend._interactions import Groups, read_interactions

_SHARED_DOC = """
    Parameters
    ----------
    recommended : fitted recommender, or mapping from a user's id to items' ids, best first
        A user whom a mapping lacks has an empty list. An item that is listed again counts once.
    X : array, frame or list of shape (m, 2), or sparse matrix
        The held-out pairs.
    y : array of shape (m,), default=None
        How relevant each is, where 0 is not at all, as in ``ratings >= 4``. By default 1, or a
        sparse matrix's values. A repeated pair has its mean.
    k : int, default=10
    per_user : bool, default=False

    Returns
    -------
    float, or dict from a user's id to a float
        The mean over the users who have a relevant item, or with `per_user` each one's value.

    Examples"""


def _documented(function: Any) -> Any:
    function.__doc__ = (function.__doc__ or "").replace("\n    Examples", _SHARED_DOC)
    return function


class _Judged(NamedTuple):
    users: Array  # the ids of those who have a relevant item
    truth: Groups  # their relevant items
    gains: Array  # the relevance of each place in their lists

    def result(self, values: Array, per_user: bool) -> Any:
        BOOLEAN.check(per_user, "per_user", "a ranking metric")
        if per_user:
            return dict(zip(self.users.tolist(), values.tolist(), strict=True))
        return float(values.mean())


def _judge(recommended: Any, X: Data, y: Data, k: int) -> _Judged:
    integer(1).check(k, "k", "a ranking metric")
    pairs = read_interactions(X, y, default=1)
    if pairs.values.min() < 0 or not (largest := pairs.values.max()):
        raise ValueError("Relevance must be 0 or more, and above 0 for at least one pair.")
    starts, items, values, _ = pairs._replace(values=pairs.values / largest).by_user()
    relevant = np.flatnonzero(values)
    counts = np.diff(relevant.searchsorted(starts))
    users, counts = pairs.user_ids[counts > 0], counts[counts > 0]
    truth = Groups(np.append(0, counts.cumsum()), items[relevant], values[relevant])

    listed = _lists(recommended, users, IdIndex(pairs.item_ids), k)
    firsts = np.arange(len(users)) * len(pairs.item_ids)
    keys, wanted = np.repeat(firsts, counts) + truth.members, firsts[:, None] + listed
    places = keys.searchsorted(wanted).clip(max=len(keys) - 1)
    hits = (listed >= 0) & (keys[places] == wanted)
    return _Judged(users, truth, np.where(hits, truth.values[places], 0))


def _lists(recommended: Any, users: Array, index: IdIndex, k: int) -> Array:
    """The codes of each user's first k items, with -1 for an unknown, a repeat or none."""
    if hasattr(recommended, "recommend"):
        items = recommended.recommend(users, n=k)[0]
        return index.codes(items.ravel()).reshape(items.shape)
    if not isinstance(recommended, Mapping):
        raise TypeError(
            "The first argument must be a fitted recommender, or a dict from each user to a list "
            f"of items, such as dict(zip(users, items)). Got {type(recommended).__name__}."
        )
    lists = [list(recommended.get(user, ()))[:k] for user in users.tolist()]
    lengths = np.array([len(items) for items in lists])
    listed = np.full((len(users), lengths.max()), -1)
    if listed.size:
        ids = as_ids([item for items in lists for item in items])
        listed[np.arange(listed.shape[1]) < lengths[:, None]] = index.codes(ids)
    order = listed.argsort(axis=1, kind="stable")
    rows, places = np.nonzero(np.diff(np.take_along_axis(listed, order, 1)) == 0)
    listed[rows, order[rows, places + 1]] = -1
    return listed


@_documented
def precision_at_k(
    recommended: Any, X: Data, y: Data = None, *, k: int = 10, per_user: bool = False
) -> Any:
    """The share of k places that hold a relevant item. A short list's empty places are misses.

    Examples
    --------
    >>> from fastml.recommend import precision_at_k
    >>> precision_at_k({"ann": ["Up", "Heat"]}, [("ann", "Heat")], k=2)
    0.5
    """
    judged = _judge(recommended, X, y, k)
    return judged.result(np.count_nonzero(judged.gains, axis=1) / k, per_user)


@_documented
def recall_at_k(
    recommended: Any, X: Data, y: Data = None, *, k: int = 10, per_user: bool = False
) -> Any:
    """The share of a user's relevant items that are among the first k.

    Examples
    --------
    >>> from fastml.recommend import recall_at_k
    >>> recall_at_k({"ann": ["Up", "Heat"]}, [("ann", "Heat")], k=2)
    1.0
    """
    judged = _judge(recommended, X, y, k)
    hits = np.count_nonzero(judged.gains, axis=1)
    return judged.result(hits / np.diff(judged.truth.starts), per_user)


@_documented
def ndcg_at_k(
    recommended: Any, X: Data, y: Data = None, *, k: int = 10, per_user: bool = False
) -> Any:
    """The sum of relevance / log2(1 + place) over the first k, as a share of the best possible.

    Examples
    --------
    >>> from fastml.recommend import ndcg_at_k
    >>> round(ndcg_at_k({"ann": ["Up", "Cars", "Heat"]}, [("ann", "Heat")], k=3), 6)
    0.5
    """
    judged = _judge(recommended, X, y, k)
    starts, _, values, _ = judged.truth
    rows = np.repeat(np.arange(len(judged.users)), np.diff(starts))
    places = np.arange(len(rows)) - starts[rows]
    best = values[np.lexsort((-values, rows))] * (places < k) / np.log2(2 + places)
    found = judged.gains / np.log2(2 + np.arange(judged.gains.shape[1]))
    return judged.result(found.sum(axis=1) / np.bincount(rows, best), per_user)
