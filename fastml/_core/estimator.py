"""The base of every estimator: parameter rules, input checks, all-or-nothing fits, saved state."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar, cast
from weakref import WeakKeyDictionary

import narwhals
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.callback import with_callbacks
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from fastml._core.checks import Check
from fastml._core.dask.block_inputs import as_blocks, filled_runs, without_blocks
from fastml._core.dask.blocks import is_dask, refuse_dask
from fastml._core.dask.lazy import ROW_METHODS, answer_lazily
from fastml._core.inputs.arrays import Data, Matrix, as_matrix, is_plain
from fastml._core.inputs.plain_frames import column_names
from fastml._core.routing import AsksForWeights
from fastml._core.rules import Rule
from fastml._core.state import Saved, defaults_of, name_of

_Method = TypeVar("_Method", bound=Callable[..., Any])
_IMMUTABLE = frozenset((type(None), bool, int, float, str))
_parameter_names: WeakKeyDictionary[type, tuple[str, ...]] = WeakKeyDictionary()


def fitting(method: _Method) -> _Method:
    """Check the parameters, and run ``fit`` or ``partial_fit`` on a draft of the estimator.

    The estimator takes the draft's state only on success. So the method must replace fitted
    arrays, never write into them.
    """
    managed = with_callbacks(method)

    @functools.wraps(method)
    def all_or_nothing(self: "Estimator", *args: Any, **kwargs: Any) -> Any:
        for name, rule in self._rules.items():
            rule.check(getattr(self, name), name, type(self).__name__)
        if args and not self._fits_blocks:
            refuse_dask(args[0], type(self).__name__)
        before, draft = self.__dict__, object.__new__(type(self))
        draft.__dict__ = dict(before)
        result = managed(draft, *args, **kwargs)
        draft._learned = tuple(
            name
            for name, value in vars(draft).items()
            if name.endswith("_")
            and (name in self._learned or name not in before or before[name] is not value)
        )
        self.__dict__ = draft.__dict__
        return self if result is draft else result

    return cast(_Method, all_or_nothing)


def _is_nameless(X: Data, names: list[Any] | None) -> bool:
    """Whether scikit-learn would plainly find no feature names. `names` are a frame's."""
    if names is None:
        return isinstance(X, (np.ndarray, list)) or sparse.issparse(X)
    return set(map(type, names)) <= {int} and names == list(range(len(names)))


class Estimator(Saved, AsksForWeights, BaseEstimator):
    _rules: ClassVar[dict[str, Rule]] = {}
    # What our own fits have set, unlike the attributes that a user's subclass adds.
    _learned: tuple[str, ...] = ()
    # Whether a fit takes Dask input, which `_start_fit` and `_read` then give as `Blocks`.
    _fits_blocks: ClassVar[bool] = False

    n_features_in_: int

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        answer_lazily(cls, ROW_METHODS)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name; if `deep`, also those of the estimators among them."""
        # scikit-learn reads the signature at every call, which can outlast a small fit.
        if (names := _parameter_names.get(type(self))) is None:
            names = _parameter_names[type(self)] = tuple(super().get_params(deep=False))
        values = {name: getattr(self, name) for name in names}
        if deep and any(hasattr(value, "get_params") for value in values.values()):
            return super().get_params(deep)
        return values

    def __sklearn_clone__(self) -> Self:
        """A template with nothing but immutable parameters needs no copies, and no checks."""
        values = self.get_params(deep=False)
        if (
            name_of(type(self))
            and values.keys() == self.__dict__.keys()
            and _IMMUTABLE.issuperset(map(type, values.values()))
        ):
            return type(self)(**values)
        return super().__sklearn_clone__()

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in self.__dict__

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    @staticmethod
    def _as_matrix(X: Data) -> Matrix:
        return as_matrix(X)

    def _as_rows(self, X: Data, read: Callable[[Data], Matrix]) -> Matrix:
        """What `read` makes of X, or of each of its blocks."""
        return as_blocks(filled_runs(X), read) if self._fits_blocks and is_dask(X) else read(X)

    def _forget_fit(self) -> None:
        for name in (*self._learned, *self._caches):
            self.__dict__.pop(name, None)

    def _start_fit(self, X: Data) -> Matrix:
        """Forget any earlier fit, and record the width and column names of X."""
        self._forget_fit()
        matrix = self._as_rows(X, self._as_matrix)
        self._record_columns(X, matrix)
        return matrix

    def _record_columns(self, X: Data, matrix: Matrix) -> None:
        if matrix is not X:
            self._record_names(without_blocks(X))
        self.n_features_in_ = matrix.shape[1]

    def _record_names(self, X: Data) -> None:
        names = column_names(X)
        if names and set(map(type, names)) == {str} and len(set(names)) == len(names):
            self.feature_names_in_ = np.array(names, object)
        elif _is_nameless(X, names):
            self.__dict__.pop("feature_names_in_", None)
        else:
            validate_data(self, X, skip_check_array=True, ensure_2d=False)

    def _read(self, X: Data) -> Matrix:
        """X as a matrix, checked against the columns seen in ``fit``."""
        self._require_fitted()
        has_names = "feature_names_in_" in self.__dict__
        if has_names or not is_plain(X):
            if has_names or not sparse.issparse(X):
                self._check_names(X)
            X = self._as_rows(X, self._as_matrix)
        self._check_width(X.shape[1])
        return X

    def _check_width(self, width: int) -> None:
        if width != self.n_features_in_:
            raise ValueError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )

    def _check_names(self, X: Data) -> None:
        X, fitted = without_blocks(X), getattr(self, "feature_names_in_", None)
        names = column_names(X)
        if _is_nameless(X, names) if fitted is None else names == np.asarray(fitted).tolist():
            return
        try:
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        except ValueError as error:
            if "same order" not in str(error):
                raise
            # scikit-learn names the columns that are new or missing, but not those that moved.
            pairs = zip(self.feature_names_in_, narwhals.from_native(X).columns, strict=False)
            moved = [f"- {new} is where {old} was" for old, new in pairs if old != new]
            raise ValueError(str(error) + "\n".join(moved[:10])) from None

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A model may be pickled during its fit, or with only the attributes that a user gave it.
        with contextlib.suppress(AttributeError):
            super().__setstate__(state)

    def _take_state(self, state: dict[str, Any]) -> None:
        # A parameter that is newer than the state takes its default.
        super()._take_state(defaults_of(type(self)) | state)

    def _holds_a_fit(self) -> bool:
        return self.__sklearn_is_fitted__()

    def _reopen(self, check: Check) -> None:
        if "n_features_in_" in self.__dict__:
            check.count(0, math.inf, "n_features_in_")
        if "feature_names_in_" in self.__dict__:
            check.labels("feature_names_in_")
            are_text = all(isinstance(name, str) for name in self.feature_names_in_)
            check.that(are_text, "feature_names_in_ holds what is not text")
