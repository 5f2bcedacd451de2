"""Rows that lie in the blocks of a Dask collection, and passes over them.

A pass is a pure function of one block, so a lost worker costs only recomputation. Results are
merged in an order that the blocks alone decide. `mapped` and `merged` run the same function on
rows in memory, so a solver written with them serves both. Dask is imported only once it is met.
"""

import math
import operator
import pickle
import uuid
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastml._core.runtime.alignment import aligned
from fastml._core.runtime.config import config_context
from fastml._core.runtime.memory import available_memory, require_memory
from fastml._core.runtime.threads import blas_released

_Result = TypeVar("_Result")

# One task merges this many results, so that no process receives more at once.
_FAN_IN = 16
# Blocks are held for later passes if they take no more than this share of the memory.
_HELD_SHARE = 0.25


def is_dask(X: Any) -> bool:
    return type(X) is not np.ndarray and hasattr(type(X), "__dask_graph__")


def refuse_dask(X: Any, who: str = "This call") -> None:
    if is_dask(X):
        raise TypeError(
            f"{who} cannot work by blocks, and would gather all of the Dask input in one place. "
            "If it fits in memory, call .compute() on it first. Otherwise pass a sample."
        )


def refuse_option(model: object, option: str, cure: str) -> ValueError:
    return ValueError(f"{type(model).__name__} cannot fit Dask input with {option}. {cure}")


def gathered(values: Any) -> Any:
    """A value for each row, such as a label or a prediction, in memory."""
    return values.compute() if is_dask(values) else values


def mapped(function: Callable[..., Any], X: Any, *arguments: Any) -> Any:
    """``function(X, *arguments)``, or lazily that of each block."""
    return X.map(function, *arguments) if isinstance(X, Blocks) else function(X, *arguments)


def merged(
    function: Callable[..., _Result], merge: Callable[[Any, Any], Any], X: Any, *arguments: Any
) -> _Result:
    """``function(X, *arguments)``, or the merged results of the blocks."""
    if isinstance(X, Blocks):
        return X.reduce(function, merge, *arguments)
    return function(X, *arguments)


def kept(X: Any) -> Any:
    return X.hold() if isinstance(X, Blocks) else X


def add_each(a: Sequence[Any], b: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map(operator.add, a, b))


def stack(*parts: Any) -> Any:
    """The rows of arrays, or of sparse matrices, in order."""
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concat(parts)


def stack_each(*results: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(None if each[0] is None else stack(*each) for each in zip(*results, strict=True))


class _Call:
    """A function with its arguments, but for the blocks, which Dask supplies."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self.function = function
        self.places = [i for i, each in enumerate(arguments) if isinstance(each, Blocks)]
        self.arguments = [None if isinstance(each, Blocks) else each for each in arguments]

    def __getstate__(self) -> bytes:
        """In one piece, so that every array in it, even a closure's, arrives aligned."""
        import cloudpickle

        return bytes(cloudpickle.dumps(vars(self), protocol=4))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def __call__(self, *blocks: Any) -> Any:
        arguments = list(self.arguments)
        for place, block in zip(self.places, blocks, strict=True):
            arguments[place] = aligned(block)
        # Dask already runs a task on each core.
        with config_context(threads=1, progress=False):
            return self.function(*arguments)


def _first(value: Any, *_others: Any) -> Any:
    return value


def _fold(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    return reduce(merge, map(aligned, results))


def _named(name: str, tasks: Iterable[Any]) -> dict[Any, Any]:
    name = f"{name.strip('_')}-{uuid.uuid4().hex}"
    return {(name, i): task for i, task in enumerate(tasks)}


def _scheduler() -> tuple[Callable[..., Any], Any]:
    """The function that runs a graph, and the cluster's client if there is one."""
    import dask.threaded

    get = dask.base.get_scheduler() or dask.threaded.get
    return get, getattr(get, "__self__", None)


def _run(graph: dict[Any, Any], keys: Iterable[Any], **options: Any) -> list[Any]:
    """The results; or with ``sync=False`` their futures, which hold none of our arrays."""
    # Tasks may run on other threads of this process, and need BLAS.
    with blas_released(), warnings.catch_warnings():
        # Data is not scattered, as Dask advises, since a lost worker's could not be made again.
        warnings.filterwarnings("ignore", "Sending large graph")
        found = list(_scheduler()[0](graph, list(keys), **options))
    return aligned(found) if options.get("sync", True) else found


@dataclass(frozen=True, eq=False)
class Blocks:
    """An array or a sparse matrix in runs of rows, or any other value for each run.

    A part is a key of the graph, or a task over such keys, so a chain of maps is one task.
    """

    graph: dict[Any, Any]
    parts: Sequence[Any]
    sizes: Sequence[int]
    row_shape: tuple[int, ...] = ()
    dtype: np.dtype[Any] = np.dtype(np.float64)  # noqa: RUF009
    density: float | None = None  # of the first block, if the blocks are sparse
    held: bool = False

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("These rows lie in Dask blocks, and are not gathered in one place.")

    @cached_property
    def bounds(self) -> NDArray[np.int64]:
        return np.cumsum([0, *self.sizes], dtype=np.int64)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.row_shape

    @property
    def ndim(self) -> int:
        return 1 + len(self.row_shape)

    @property
    def size(self) -> int:
        return int(math.prod(self.shape) * (1 if self.density is None else self.density))

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def starts(self) -> "Blocks":
        """The number of each block's first row."""
        return self.given(self.bounds[:-1].tolist())

    def given(self, values: Iterable[Any]) -> "Blocks":
        """One of these values for each block."""
        return Blocks({}, [(partial(_first, value),) for value in values], self.sizes)

    def described(self, dtype: Any, row_shape: tuple[int, ...] | None = None) -> "Blocks":
        """Say what a map has made of the blocks."""
        row_shape = self.row_shape if row_shape is None else row_shape
        return replace(self, dtype=np.dtype(dtype), row_shape=row_shape)

    def map(self, function: Callable[..., Any], *arguments: Any) -> "Blocks":
        """``function(block, *arguments)``, lazily. Other `Blocks` give their matching block."""
        sources = [each for each in (self, *arguments) if isinstance(each, Blocks)]
        call = _Call(function, (self, *arguments))
        parts = [(call, *each) for each in zip(*(each.parts for each in sources), strict=True)]
        graph = reduce(operator.or_, (each.graph for each in sources))
        return replace(self, graph=graph, parts=parts, held=False)

    def reduce(
        self, function: Callable[..., _Result], merge: Callable[[Any, Any], Any], *arguments: Any
    ) -> _Result:
        """One pass. `merge` joins two results, in the order of their rows, and changes neither."""
        results = self.map(function, *arguments)
        level = _named(getattr(function, "__name__", "pass"), results.parts)
        graph, fold = results.graph | level, partial(_fold, merge)
        while len(keys := list(level)) > _FAN_IN:
            groups = (keys[i : i + _FAN_IN] for i in range(0, len(keys), _FAN_IN))
            graph |= (level := _named("merge", ((fold, *group) for group in groups)))
        return fold(*_run(graph, keys))

    def collect(self) -> list[Any]:
        """Every block, here."""
        tasks = _named("collect", ((_first, part) for part in self.parts))
        return _run(self.graph | tasks, tasks)

    def sum(self) -> Any:
        return self.reduce(np.sum, operator.add)

    def max(self) -> Any:
        return self.reduce(np.max, max)

    def any(self) -> bool:
        return bool(self.reduce(np.any, operator.or_))

    def hold(self, beside: "Blocks | None" = None) -> "Blocks":
        """Work out each block once, on the worker that holds its match in `beside`."""
        source = self.map(_first, beside if beside is not None and beside.held else None)
        tasks = _named("block", source.parts)
        if _scheduler()[1] is None:
            held = self.given(_run(source.graph | tasks, tasks))
            return replace(self, graph={}, parts=held.parts, held=True)
        futures = _run(source.graph | tasks, tasks, sync=False)
        graph = dict(zip(tasks, futures, strict=True))
        return replace(self, graph=graph, parts=list(tasks), held=True)

    def cache(self, beside: "Blocks | None" = None) -> "Blocks":
        """`hold`, if there is room. Without a cluster, only one value a row is ever held."""
        if (client := _scheduler()[1]) is None:
            room = available_memory() * (math.prod(self.row_shape) == 1)
        else:
            about = client.scheduler_info()
            limits = (worker["memory_limit"] or 0 for worker in about["workers"].values())
            room = about.get("total_memory") or sum(limits) or available_memory()
        return self.hold(beside) if self.size * self.itemsize <= _HELD_SHARE * room else self

    def only(self, chosen: Sequence[int]) -> "Blocks":
        """Some of the blocks."""
        parts, sizes = ([each[i] for i in chosen] for each in (self.parts, self.sizes))
        return replace(self, parts=parts, sizes=sizes)

    def select(self, rows: NDArray[Any]) -> "Blocks":
        """The rows of these rising numbers, which stay where they are."""
        cuts = np.searchsorted(rows, self.bounds)
        places = [
            (rows[first:stop] - start).astype(np.min_scalar_type(size))
            for (first, stop), start, size in zip(pairwise(cuts), self.bounds, self.sizes)  # noqa: B905
        ]
        chosen = replace(
            self.map(operator.getitem, self.given(places)), sizes=np.diff(cuts).tolist()
        )
        return chosen.only(np.flatnonzero(chosen.sizes).tolist())

    def __getitem__(self, rows: Any) -> Any:
        """A sample of the rows, here."""
        distinct, places = np.unique(rows, return_inverse=True)
        chosen = self.select(distinct)
        require_memory(3 * chosen.size * self.itemsize, "A sample of X", "Use fewer columns.")
        return stack(*chosen.collect())[places]

    def cut_like(self, other: "Blocks") -> "Blocks":
        """The same rows, in blocks of the sizes of another's."""
        if list(self.sizes) == list(other.sizes):
            return self
        parts, bounds = [], self.bounds.tolist()
        for start, stop in pairwise(other.bounds.tolist()):
            first, last = np.searchsorted(bounds, [start, stop - 1], side="right") - 1
            pieces = (
                (operator.itemgetter(slice(max(start - at, 0), stop - at)), part)
                for at, part in zip(bounds[first : last + 1], self.parts[first:], strict=False)
            )
            parts.append((stack, *pieces))
        return replace(self, parts=parts, sizes=other.sizes, held=False)

    def to_dask(self, like: Any) -> Any:
        """A Dask array, whose blocks have the type and the row shape of `like`."""
        import dask.array

        name, zeros = f"answer-{uuid.uuid4().hex}", (0,) * (like.ndim - 1)
        tasks = {(name, i, *zeros): (_first, part) for i, part in enumerate(self.parts)}
        chunks = tuple(self.sizes), *((length,) for length in like.shape[1:])
        return dask.array.Array(self.graph | tasks, name, chunks, meta=like[:0])
