"""Where candidates come from. Each source's shelves are stocked once, as a dict of arrays.

Its `visit_` function then says which of them give some users up to `count` candidates each.
"""

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastml._core.checks import SOME, Check
from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.frames import Column
from fastml._core.maths.gram import gram
from fastml._core.runtime.progress import Progress
from fastml._core.runtime.threads import serial_blas
from fastml.cluster import KMeans
from fastml.recommend._base import Recommender
from fastml.recommend._catalogue import Catalogue, squared_norms
from fastml.recommend._ids import number_ids, pair_columns
from fastml.recommend._shelves import Aisle, Visits, rank_visited, shelve_groups, shelve_rows

Stocked: TypeAlias = dict[str, Array]

_NEIGHBOURS, _FAVOURITES = 32, 3
# Neighbours are sought in the nearest few clusters of items.
_CELL_SIZE, _CELLS_SEARCHED, _ITEMS_PER_SEARCH = 1024, 8, 1 << 15
_ROWS_PER_CLUSTER = 64


def _clusters(points: Array, count: int, random: Any) -> tuple[Array, Array]:
    """Rough k-means centres, from a sample, and every point's label."""
    sample = points[random.permutation(len(points))[: count * _ROWS_PER_CLUSTER]]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        kmeans = KMeans(count, init="random", n_init=1, max_iter=8, random_state=random).fit(sample)
    return kmeans.cluster_centers_, kmeans.predict(points)


def _last_of_each(rows: Array, values: Array, n_rows: int, width: int) -> Array:
    """A matrix of each row's last values, last first, padded with -1. `rows` is sorted."""
    places = np.bincount(rows, minlength=n_rows).cumsum()[rows] - 1 - np.arange(len(rows))
    kept, last = places < width, np.full((n_rows, width), -1, np.intc)
    last[rows[kept], places[kept]] = values[kept]
    return last


def aisle_of(model: Recommender, starts: Array, members: Array, length: int) -> Aisle:
    return Aisle(model.item_factors_, model.item_biases_, starts, members, length)


def _taste_length(model: Recommender) -> int:
    n_items = len(model.item_ids_)
    return min(max(n_items // 256, 1024), 8192, n_items)


def stock_tastes(model: Recommender, n_tastes: int, random: Any) -> Stocked:
    """Cluster the users by how they rank the items, and keep each cluster's best items."""
    users = model.user_factors_
    # In this space, the cosine of two users is the correlation of their scores over the items.
    products = gram(model.item_factors_, Y=model.item_biases_[:, None]).products
    with serial_blas():
        variances, axes = np.linalg.eigh(products / (np.trace(products) or 1))
        root = axes * np.sqrt(variances.clip(0))
        points = users @ root[:-1] + root[-1]
    lengths = np.linalg.norm(points, axis=1)
    weights = 1 / np.maximum(lengths, 1e-9 * lengths.max() or 1)
    points = (points * weights[:, None]).astype(np.float32)
    labels = _clusters(points, min(n_tastes, len(users)), random)[1]
    labels = np.unique(labels, return_inverse=True)[1]
    shares = weights / np.bincount(labels, weights)[labels]
    typical = sparse.csr_array((shares, (labels, np.arange(len(users))))) @ users
    best = model._catalogue().top(typical.astype(np.float32), _taste_length(model))
    starts, members = shelve_rows(best[0])
    with serial_blas():
        directions = typical @ root[:-1] + root[-1]
        directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-300)
        signs = directions @ root.T
    # A user's vector and 1, times a row of signs, is their affinity for that taste.
    return {"starts": starts, "members": members, "signs": signs}


def visit_tastes(model: Recommender, stocked: Stocked, users: Array, count: int) -> Visits:
    signs = stocked["signs"]
    # More candidates are best spent on a few more tastes, and on many more of each one's items.
    width = min(max(round(count**0.25), -(-count // _taste_length(model))), len(signs))
    tastes = model._cached("tastes", lambda: Catalogue(signs[:, :-1], signs[:, -1]))
    nearest = tastes.top(model.user_factors_.take(users, axis=0), width)[0]
    return nearest, aisle_of(model, stocked["starts"], stocked["members"], count // width)


def stock_similar(
    model: Recommender, users: Array, items: Array, n_recent: int, random: Any
) -> Stocked:
    """Keep the neighbours of each user's last items among these pairs."""
    order = np.argsort(users, kind="stable")
    recent = _last_of_each(users[order], items[order], len(model.user_ids_), n_recent)
    wanted, recent[recent >= 0] = np.unique(recent[recent >= 0], return_inverse=True)
    starts, members = shelve_rows(_neighbours(model.item_factors_, wanted, random))
    return {"starts": starts, "members": members, "shelves": recent}


def _neighbours(vectors: Array, items: Array, random: Any) -> Array:
    """The nearest other items in the nearest cells, which in a small catalogue are all of them."""
    centres, labels = _clusters(vectors, -(-len(vectors) // _CELL_SIZE), random)
    # |a - b|^2 is least where a . b - |b|^2 / 2 is most.
    cells = Catalogue(centres, -squared_norms(centres) / 2)
    shelves = shelve_groups(labels, np.arange(len(vectors)), len(centres))
    aisle = Aisle(vectors, -squared_norms(vectors) / 2, *shelves, len(vectors))
    aisle.pack()
    found, order = np.empty((len(items), _NEIGHBOURS), np.intc), labels[items].argsort()
    with Progress("Similar items", len(items), "item") as progress:
        for start in range(0, len(items), _ITEMS_PER_SEARCH):
            part = order[start : start + _ITEMS_PER_SEARCH]
            queries, rows = vectors[items[part]], np.arange(len(part) + 1)
            nearest = cells.top(queries, min(_CELLS_SEARCHED, len(centres)))[0]
            # An item's own cell goes first, so that few from the others pass the screen.
            visits = [(some, aisle) for some in np.split(nearest, [1], 1) if some.size]
            themselves = rows[:-1].astype(np.intc), (rows, items[part])
            found[part] = rank_visited(queries, _NEIGHBOURS, visits, *themselves)[0]
            progress.advance(len(part))
    return found


def stock_categories(model: Recommender, users: Array, items: Array, categories: Data) -> Stocked:
    """Keep each category's items by their means, and each user's commonest among these pairs."""
    if hasattr(categories, "items") and not hasattr(categories, "columns"):
        categories = [
            (item, name)
            for item, names in categories.items()
            for name in (names if isinstance(names, (list, set, tuple, np.ndarray)) else [names])
        ]
    try:
        columns: list[Column] = pair_columns(categories)
    except (TypeError, ValueError):
        raise ValueError(
            "item_categories must be a dict or a series from an item's id to its category or a "
            "list of them, or a table with those two columns."
        ) from None
    names, labels = number_ids(columns[1], "category")
    listed = model._item_index().codes(columns[0])
    if listed.max() < 0:
        raise ValueError("item_categories has none of the model's items. Key it by their ids.")
    shape = len(model.user_ids_), len(model.item_ids_), len(names)
    known = listed[listed >= 0], labels[listed >= 0]
    membership = sparse.csr_array((np.ones(len(known[0]), bool), known), shape[1:])
    listed, labels = membership.nonzero()
    order = np.argsort(-model.item_means_[listed], kind="stable")
    starts, members = shelve_groups(labels[order], listed[order], len(names))
    history = sparse.csr_array((np.ones(len(users)), (users, items)), shape[:2])
    counts = (history @ membership).tocoo()
    order = np.lexsort((-counts.col, counts.data, counts.row))
    favourites = _last_of_each(counts.row[order], counts.col[order], shape[0], _FAVOURITES)
    return {"starts": starts, "members": members, "shelves": favourites}


def stock_popular(model: Recommender) -> Stocked:
    """One shelf, of all the items by their number of users."""
    counts = np.bincount(model._seen_items, minlength=len(model.item_ids_))
    members = np.argsort(-counts, kind="stable").astype(np.intc)
    shelves = np.zeros((len(model.user_ids_), 1), np.intc)
    return {"starts": np.array([0, len(members)]), "members": members, "shelves": shelves}


def visit_own_shelves(model: Recommender, stocked: Stocked, users: Array, count: int) -> Visits:
    """For the sources that have noted each user's shelves."""
    table = stocked["shelves"].take(users, axis=0)[:, :count]
    return table, aisle_of(model, stocked["starts"], stocked["members"], count // table.shape[1])


def visit_function(
    model: Recommender, function: Callable[[Any, int], Data], users: Array, count: int
) -> Visits:
    lists = []
    for user in model.user_ids_[users].tolist():
        if (ids := function(user, count)) is None:
            raise TypeError(f"The source {function!r} must return items' ids. Got None.")
        codes = model._item_index().codes(ids)
        lists.append(codes[codes >= 0])
    starts = np.cumsum([0, *map(len, lists)])
    table = np.arange(len(users), dtype=np.intc)[:, None]
    return table, aisle_of(model, starts, np.concatenate(lists), count)


def check_stocked(check: Check, model: Recommender, source: str, stocked: Stocked) -> None:
    """Check that a loaded source's shelves hold items, and that its users' shelves exist."""
    (n_users, depth), count = model.user_factors_.shape, len(stocked["starts"]) - 1
    check.runs(count, len(model.item_ids_), stocked["starts"], stocked["members"])
    if source == "tastes":
        check.array(np.floating, (count, depth + 1), signs=stocked["signs"])
        check.that(count, "it has no tastes")
        check.moderate(signs=stocked["signs"])
    else:
        check.array(np.intc, (n_users, SOME), shelves=stocked["shelves"])
        check.indices(count, (n_users, SOME), shelves=stocked["shelves"], least=-1)
