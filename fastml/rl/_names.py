"""States and actions, which the user may give by name or by number."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from fastml._core.checks import Check
from fastml._core.inputs.arrays import Array, Data
from fastml._core.state import Saved
from fastml.rl._matrices import as_numbers, normalised


class Names(Saved):
    """The names of `count` things of one `kind`. Without names, their numbers serve."""

    _caches = ("_numbers", "_takes_numbers")

    def __init__(self, names: Iterable[Hashable] | None, count: int, kind: str) -> None:
        self.kind = kind
        self.names: Sequence[Any] = range(count)
        if names is not None:
            if not isinstance(names, Iterable):
                raise TypeError(f"{kind}s must be a list of names. Got {names!r}.")
            self.names = names.tolist() if isinstance(names, np.ndarray) else list(names)
            if len(self.names) != count:
                raise ValueError(f"P has {count} {kind}s, but {len(self.names)} names were given.")
            if not all(isinstance(name, Hashable) for name in self.names):
                raise TypeError(f"The names of {kind}s must be hashable, as text and tuples are.")
            if len(self._numbers) != count:
                ((name, _),) = Counter(self.names).most_common(1)
                raise ValueError(f"Each {kind} needs a name of its own, and {name!r} is repeated.")

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        """Empty if there are no names."""
        names = () if isinstance(self.names, range) else self.names
        return dict(zip(names, range(len(names)), strict=True))

    @cached_property
    def _takes_numbers(self) -> bool:
        """Once a name is a whole number, a number that is no name is more likely a slip."""
        return not any(isinstance(name, Integral) for name in self._numbers)

    def find(self, name: Any) -> int | None:
        try:
            return self._numbers[name]
        except (KeyError, TypeError):
            name = name[()] if isinstance(name, np.ndarray) else name
            is_number = isinstance(name, Integral) and self._takes_numbers
            return int(name) if is_number and 0 <= int(name) < len(self) else None

    def number(self, name: Any) -> int:
        if (number := self.find(name)) is None:
            some = ", ".join(map(repr, self.names[:8])) + ", ..." * (len(self) > 8)
            raise ValueError(f"There is no {self.kind} {name!r}. The {self.kind}s are {some}.")
        return number

    def numbers(self, names: Data) -> Array:
        if isinstance(names, np.ndarray) and names.dtype.kind in "iu" and self._takes_numbers:
            for outside in names[(names < 0) | (names >= len(self))][:1]:
                self.number(int(outside))
            return names.astype(np.intp)
        return np.fromiter(map(self.number, names), np.intp)

    def mask(self, chosen: Data, what: str) -> Array:
        """From None, one name, several names, or a boolean for each."""
        mask = np.zeros(len(self), bool)
        if chosen is None:
            return mask
        if isinstance(chosen, str) or not np.iterable(chosen) or self.find(chosen) is not None:
            chosen = [chosen]
        chosen = chosen if isinstance(chosen, np.ndarray) else list(chosen)
        if len(chosen) and all(isinstance(each, (bool, np.bool_)) for each in chosen):
            if len(chosen) != len(self):
                raise ValueError(f"As booleans, {what} needs one for each {self.kind}.")
            return np.array(chosen, bool)
        numbers = self.numbers(chosen)
        if len(numbers) == len(self) > 2 and numbers.max() <= 1:
            raise ValueError(f"{what} looks like flags of 0 and 1. Pass booleans, or {self.kind}s.")
        mask[numbers] = True
        return mask

    def distribution(self, given: Data, what: str) -> Array:
        """From one name, a mapping from names to probabilities, or a probability for each."""
        chances = np.zeros(len(self))
        if hasattr(given, "to_dict") and not isinstance(self.names, range):
            given = given.to_dict()
        if isinstance(given, Mapping):
            chances[self.numbers(given)] = list(given.values())
        elif self.find(given) is not None or isinstance(given, str) or not np.iterable(given):
            chances[self.number(given)] = 1
        elif (chances := as_numbers(given, what)).shape != (len(self),):
            raise ValueError(
                f"{what} must be one {self.kind}, or a probability for each of the "
                f"{len(self)} {self.kind}s. Got {given!r}."
            )
        return normalised(chances[None], lambda _: what)[0]

    def take(self, numbers: Array) -> Array:
        """The names of these numbers, as an array of the same shape."""
        if isinstance(self.names, range):
            return numbers
        # NumPy would unpack tuples, and turn mixed names into text.
        is_plain = {type(name) for name in self.names} in ({str}, {int}, {float})
        return (np.array(self.names) if is_plain else np.fromiter(self.names, object))[numbers]

    def describe(self, number: int) -> str:
        return f"{self.kind} {self.names[number]!r}"

    def __getstate__(self) -> dict[str, Any]:
        names = None if isinstance(self.names, range) else self.names
        return super().__getstate__() | {"names": names, "count": len(self)}

    def _reopen(self, check: Check) -> None:
        check.count(1, (1 << 31) - 1, "count")
        Names.__init__(self, self.names, vars(self).pop("count"), self.kind)
