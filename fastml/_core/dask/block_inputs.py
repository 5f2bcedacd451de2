"""From Dask arrays and frames to `Blocks`."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fastml._core.dask.blocks import Blocks, is_dask
from fastml._core.inputs.arrays import Data, Matrix


def row_runs(X: Data) -> Blocks:
    """The runs of whole rows as they are: perhaps empty, and of size NaN where that is unknown."""
    if not hasattr(X, "npartitions") or not getattr(X, "ndim", 0):
        raise TypeError(f"Dask input must be an array or a frame, and not a {type(X).__name__}.")
    sizes: Any
    if not hasattr(X, "chunks"):
        parts = X.to_delayed()
        sizes, row_shape = [math.nan] * len(parts), X._meta.shape[1:]
    else:
        if X.numblocks[1:] != (1,) * (X.ndim - 1):
            X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
        parts, sizes, row_shape = X.to_delayed().ravel().tolist(), X.chunks[0], X.shape[1:]
    graph = dict(parts[0].dask)
    if distributed := sys.modules.get("distributed"):
        # An optimised graph leaves out the futures of what is persisted, which keep it alive.
        graph |= {future.key: future for future in distributed.futures_of(X)}
    return Blocks(graph, [part.key for part in parts], sizes, row_shape)


def without_blocks(X: Data) -> Data:
    """X; or, if it is a Dask collection, one in memory with its column names and no rows."""
    return X._meta if is_dask(X) else X


def _length(block: Data) -> int:
    return block.shape[0]


def _checked(block: Data, size: int, row_shape: tuple[int, ...]) -> Data:
    """Kernels trust that the blocks of X, y and the weights match."""
    if block.shape != (size, *row_shape):
        raise ValueError(
            f"A Dask block has shape {block.shape}, but {(size, *row_shape)} was expected. Correct "
            "the chunks that the array declares, or persist it if its blocks vary between reads."
        )
    return block


def filled_runs(X: Data, name: str = "X") -> Blocks:
    """The runs that have rows. If their sizes are unknown, a pass counts them."""
    blocks = row_runs(X)
    if any(map(math.isnan, blocks.row_shape)):
        raise ValueError(f"The width of {name} is unknown. Call {name}.compute_chunk_sizes().")
    if any(map(math.isnan, blocks.sizes)):
        blocks = replace(blocks, sizes=blocks.map(_length).collect())
    if not len(blocks):
        raise ValueError(f"{name} has 0 samples, while a minimum of 1 is required.")
    blocks = blocks.only(np.flatnonzero(blocks.sizes).tolist())
    return blocks.map(_checked, blocks.given(blocks.sizes), blocks.row_shape)


def _describe(block: Matrix) -> tuple[np.dtype[Any], float | None]:
    return block.dtype, block.nnz / math.prod(block.shape) if sparse.issparse(block) else None


def as_blocks(runs: Blocks, read: Callable[[Data], Matrix]) -> Blocks:
    """The matrices that `read` makes of the runs. The first tells their type."""
    from dask.optimization import cull

    blocks = runs.map(read)
    (first,) = blocks.only([0]).map(_describe).parts
    graph = cull({**blocks.graph, "first": first}, ["first"])[0]
    ((dtype, density),) = Blocks(graph, [graph.pop("first")], [1]).collect()
    return replace(blocks, dtype=dtype, density=density)


def cut_for(X: Matrix, values: Any) -> Any:
    """Checked values for each row, or None, in the blocks of X if it has any."""
    if not isinstance(X, Blocks) or values is None:
        return values
    if isinstance(values, Blocks):
        return values.cut_like(X)
    pieces = X.given(values[start:stop] for start, stop in pairwise(X.bounds))
    return pieces.described(values.dtype, values.shape[1:]).hold(X)
