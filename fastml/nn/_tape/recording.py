"""Reverse-mode differentiation: a tape records operations, and plays them backwards."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import one_of
from fastml.nn._tape.results import as_result

# From the gradient of an operation's result to those of its inputs, in their order.
Pull: TypeAlias = Callable[[Array], Sequence[Array]]

# The tapes that are recording. Each thread has its own.
recording: ContextVar[tuple["GradientTape", ...]] = ContextVar("recording", default=())


class Node:
    """What a tape needs of a tensor."""

    value: Array
    trainable = False


class _Record(NamedTuple):
    result: Node
    inputs: Sequence[Node]
    pull: Pull


def is_followed(thing: Any) -> bool:
    """Whether a tape that is recording may be asked for a gradient through this."""
    return isinstance(thing, Node) and any(tape._follows(thing) for tape in recording.get())


def record(result: Node, inputs: Sequence[Node], pull: Pull) -> Any:
    """Tell the tapes how `result` came from `inputs`, and return it."""
    for tape in recording.get():
        if any(map(tape._follows, inputs)):
            tape._records.append(_Record(result, inputs, pull))
            tape._followed[id(result)] = result
    return result


@contextmanager
def recording_on(*tapes: "GradientTape") -> Iterator[None]:
    """Let only these tapes record."""
    token = recording.set(tapes)
    try:
        yield
    finally:
        recording.reset(token)


def _map_nested(function: Callable[[Node], Any], nested: Any) -> Any:
    if isinstance(nested, Node):
        return function(nested)
    if isinstance(nested, Mapping):
        return {key: _map_nested(function, each) for key, each in nested.items()}
    if isinstance(nested, (list, tuple)):
        found = [_map_nested(function, each) for each in nested]
        return found if isinstance(nested, list) else tuple(found)
    raise TypeError(
        f"A tape follows variables, weights and tensors, but not a {type(nested).__name__}. "
        "Wrap it in nn.Variable before it is used."
    )


class GradientTape:
    """Record NumPy operations, layers and losses in a ``with`` block, to differentiate them.

    Parameters
    ----------
    persistent : bool, default=False
        Whether `gradient` may be called more than once.
    watch_accessed_variables : bool, default=True
        Whether to follow every trainable variable, or only those given to `watch`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml import nn
    >>> w = nn.Variable([1.0, 2.0])
    >>> with nn.GradientTape() as tape:
    ...     cost = np.sum((3 * w - 1) ** 2)
    >>> tape.gradient(cost, w)
    array([12., 30.])
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent, self._watches_all = persistent, watch_accessed_variables
        self.reset()

    def reset(self) -> None:
        """Forget what was recorded and watched."""
        self._records: list[_Record] = []
        # Holding each node keeps its id from being used again.
        self._followed: dict[int, Node] = {}
        self._spent = False

    def __enter__(self) -> Self:
        if self in recording.get():
            raise RuntimeError("This tape is already recording. Make another for the inner block.")
        recording.set((*recording.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        recording.set(self._others())

    def _others(self) -> tuple["GradientTape", ...]:
        return tuple(tape for tape in recording.get() if tape is not self)

    def _follows(self, node: Node) -> bool:
        return id(node) in self._followed or (node.trainable and self._watches_all)

    def watch(self, tensor: Any) -> None:
        """Follow a variable that is not trainable, or a list or dict of them, from here on."""
        _map_nested(lambda node: self._followed.setdefault(id(node), node), tensor)

    def stop_recording(self) -> Any:
        """A context in which this tape records nothing, so that results are constants."""
        return recording_on(*self._others())

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Data = None,
        unconnected_gradients: str = "none",
    ) -> Any:
        """The gradient of the sum of `target`, as an array for each of `sources`.

        Parameters
        ----------
        target : tensor
            A result from within the ``with`` block.
        sources : variable or tensor, or a list, tuple or dict of them
        output_gradients : array-like, optional
            A weight for each element of `target`.
        unconnected_gradients : {"none", "zero"}, default="none"
            What to give for a source on which `target` does not depend.
        """
        one_of("none", "zero").check(unconnected_gradients, "unconnected_gradients", "gradient")
        self._require_recorded(target)
        wanted: set[int] = set()
        _map_nested(lambda node: wanted.add(id(node)), sources)
        seed = np.ones_like(target.value)
        if output_gradients is not None:
            seed[...] = output_gradients
        with recording_on():
            gradients = self._play_back({id(target): seed}, wanted)

        def finish(source: Node) -> Array | None:
            if id(source) in gradients and self._follows(source):
                return as_result(np.array(gradients[id(source)], source.value.dtype, order="C"))
            zero = unconnected_gradients == "zero"
            return as_result(np.zeros_like(source.value)) if zero else None

        found = _map_nested(finish, sources)
        if not self._persistent:
            self.reset()
            self._spent = True
        return found

    def _require_recorded(self, target: Any) -> None:
        if self._spent:
            raise RuntimeError(
                "This tape has given its gradients. To ask again, make it with persistent=True."
            )
        if not isinstance(target, Node) or not self._follows(target):
            raise ValueError(
                "The target was not computed from a trainable or watched variable while this tape "
                "was recording. Compute all of it in the 'with' block, with no float() or .numpy()."
            )
        staying = recording.get() if self._persistent else self._others()
        if any(id(target) in tape._followed for tape in staying):
            raise RuntimeError(
                "A tape gives first derivatives only, so its gradient cannot be recorded. Ask "
                "after the outermost 'with' block, or in its tape's stop_recording()."
            )

    def _play_back(self, gradients: dict[int, Array], wanted: set[int]) -> dict[int, Array]:
        for result, inputs, pull in reversed(self._records):
            if (key := id(result)) not in gradients:
                continue
            gradient = gradients[key] if key in wanted else gradients.pop(key)
            for each, part in zip(map(id, inputs), pull(gradient), strict=True):
                # Never in place: a part may be a view of another gradient.
                gradients[each] = gradients[each] + part if each in gradients else part
        return gradients
