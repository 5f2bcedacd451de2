"""What the rule learners share: dense tables, sets as bits, and conjunctions of tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastml._core.checks import ANY, Check
from fastml._core.inputs.arrays import Array, Matrix, as_float_layout, require_dense
from fastml._core.inputs.tables import TableEstimator
from fastml._core.runtime.threads import threads_for
from fastml._core.scoring import Classifier
from fastml._core.state import STATE_VERSION, VERSION_KEY, Saved
from fastml._kernels.conjunctions import fill_first_matches

# (feature, low, high, negated) passes where `low <= value <= high`, or else where that is false.
# A missing value is in no range.
Test = tuple[int, float, float, bool]
_RECORD = np.dtype([("place", np.intp), ("low", float), ("high", float), ("negated", np.intp)])


def as_bitsets(flags: Array) -> Array:
    """Booleans along the last axis, as the bits of 64-bit words."""
    packed = np.packbits(flags, axis=-1, bitorder="little")
    words = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64)), np.uint64)
    words.view(np.uint8)[..., : packed.shape[-1]] = packed
    return words


class Conjunctions(Saved):
    """Conjunctions of tests on an encoded table, laid end to end."""

    def __init__(self, conjunctions: Sequence[Sequence[Test]]) -> None:
        self.ends = np.cumsum([len(tests) for tests in conjunctions], dtype=np.intp)
        self.tests = np.array([test for tests in conjunctions for test in tests], _RECORD)
        self.features, self.tests["place"] = np.unique(self.tests["place"], return_inverse=True)

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> list[Test]:
        tests = self.tests[self.ends[index - 1] if index else 0 : self.ends[index]].tolist()
        return [(int(self.features[j]), low, high, bool(flip)) for j, low, high, flip in tests]

    def first_matches(self, X: Array) -> Array:
        """The first conjunction that each row passes, or ``len(self)`` if there is none."""
        out = np.empty(len(X), np.intp)
        threads = threads_for(len(X) * (len(self.features) + len(self.tests) // 8))
        fill_first_matches(X, self.features, self.tests.view(np.uint8), self.ends, out, threads)
        return out

    def cover(self, X: Array) -> Array:
        return self.first_matches(X) < len(self)

    def __getstate__(self) -> dict[str, Any]:
        return {"tests": [self[index] for index in range(len(self))], VERSION_KEY: STATE_VERSION}

    def _reopen(self, check: Check) -> None:
        vars(self).update(vars(Conjunctions(vars(self)["tests"])))


class RuleLearner(Classifier, TableEstimator):
    classes_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _dense(self, X: Matrix) -> Array:
        return as_float_layout(require_dense(X, type(self).__name__))

    def _require_two_classes(self, cure: str) -> None:
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_.tolist()[0]!r}. {cure}")

    def _name(self, feature: int) -> str:
        name = getattr(self, "feature_names_in_", None)
        text = f"x{feature}" if name is None else str(name[feature])
        return text if text.isprintable() else repr(text)

    def _category(self, feature: int, code: float) -> Any:
        value = self._schema.categories[feature][int(code)]
        # `item` would turn a time in nanoseconds into an integer.
        is_plain = not isinstance(value, np.generic) or value.dtype.kind in "mM"
        return value if is_plain else value.item()

    def _check_rules(self, check: Check, *names: str) -> None:
        check.instance(Conjunctions, *names)
        for name in names:
            check.indices(self.n_features_in_, (ANY,), features=getattr(self, name).features)
