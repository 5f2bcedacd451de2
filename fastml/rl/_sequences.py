"""Count the moves in observed sequences of states."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array, Data, Matrix, refuse_masked
from fastml._core.inputs.categories import is_missing
from fastml._core.inputs.labels import code_labels
from fastml.rl._names import Names


def _as_sequences(sequences: Data) -> list[Any]:
    """A list of arrays and lists. Within a sequence, a string or a tuple is one state."""
    refuse_masked(sequences, "sequences")
    if hasattr(sequences, "__array__"):
        sequences = np.asarray(sequences)
        if sequences.ndim == 1 and sequences.dtype.kind != "O":
            return [sequences]
    sequences = list(sequences)
    if sequences and (isinstance(sequences[0], str) or not np.iterable(sequences[0])):
        return [sequences]
    return [np.asarray(each) if hasattr(each, "__array__") else list(each) for each in sequences]


def _coded(sequences: list[Any]) -> tuple[list[Any], Array]:
    """The distinct states, sorted if they can be, and the place among them of each one observed."""
    kinds = {each.dtype.kind if isinstance(each, np.ndarray) else "O" for each in sequences}
    if len(kinds) == 1 and kinds < set("iubU") and all(each.ndim == 1 for each in sequences):
        coding = code_labels(np.concatenate(sequences), "sequences")
        return coding.classes.tolist(), coding.codes()
    lists = [each.tolist() if isinstance(each, np.ndarray) else each for each in sequences]
    seen = list(dict.fromkeys(chain.from_iterable(lists)))
    if any(state is None or is_missing(state) for state in seen):
        raise ValueError("The sequences have missing values. Split them at the gaps.")
    with suppress(TypeError):
        seen = sorted(seen)
    places = dict(zip(seen, range(len(seen)), strict=True))
    return seen, np.fromiter(map(places.__getitem__, chain.from_iterable(lists)), np.intc)


def count_moves(sequences: Data, states: Iterable[Hashable] | None) -> tuple[Matrix, list[Any]]:
    """A CSR matrix of counts, and the names of its states."""
    sequences = [each for each in _as_sequences(sequences) if len(each)]
    if not any(len(each) > 1 for each in sequences):
        raise ValueError("There is no move to count: no sequence has two states.")
    names, codes = _coded(sequences)
    if states is not None:
        states = states.tolist() if isinstance(states, np.ndarray) else list(states)
        codes, names = Names(states, len(states), "state").numbers(names)[codes], states
    count = len(names)
    moves = codes[:-1].astype(np.int64) * count + codes[1:]
    # No move leads from the end of one sequence to the start of the next.
    moves = np.delete(moves, np.cumsum([len(each) for each in sequences[:-1]], dtype=np.intp) - 1)
    if count**2 <= len(moves):
        counts = np.bincount(moves, minlength=count**2).reshape(count, count)
        return sparse.csr_array(counts, dtype=np.float64), names
    return sparse.csr_array((np.ones(len(moves)), np.divmod(moves, count)), (count, count)), names
