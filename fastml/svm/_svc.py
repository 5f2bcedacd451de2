"""Support vector classification, one class against another."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from fastml._core import rules
from fastml._core.checks import Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.class_weights import CLASS_WEIGHT, weight_of_classes
from fastml._core.inputs.targets import as_vector, as_weights, encode_classes
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._core.scoring import Classifier
from fastml._kernels.decisions import count_votes
from fastml.svm._dual import DualSolver, Problems, Solutions
from fastml.svm._machine import Machine
from fastml.svm._probabilities import class_probabilities, fit_sigmoids

_FOLDS = 5
_BATCH_VARIABLES = 1 << 18


def _pairs_of(n_classes: int) -> Array:
    """A row for each pair of classes, in the order of `intercept_`."""
    classes = np.arange(n_classes)
    return np.array((classes[:, None] < classes).nonzero()).T


def _pair_problems(rows: Array, counts: Array, bounds: Array) -> Iterator[Problems]:
    """Batches of every pair's problem. `rows` has `counts` of each class in turn."""
    pairs, class_starts = _pairs_of(len(counts)), counts.cumsum() - counts
    batches = [pairs]
    if len(counts) * len(rows) > _BATCH_VARIABLES:
        batch_of = counts[pairs].sum(axis=1).cumsum() // _BATCH_VARIABLES
        batches = np.split(pairs, np.flatnonzero(np.diff(batch_of)) + 1)
    for batch in batches:
        sizes = counts[sides := batch.ravel()]
        starts = np.append(0, sizes.cumsum())
        chosen = rows[np.arange(starts[-1]) + (class_starts[sides] - starts[:-1]).repeat(sizes)]
        targets = (1 - 2.0 * (np.arange(len(sides)) & 1)).repeat(sizes)
        signed = targets * bounds[chosen]
        low, high = np.minimum(signed, 0), np.maximum(signed, 0)
        yield Problems(starts[::2].copy(), chosen, targets, low, high)


def _sigmoids(solver: DualSolver, pairs: Problems, fold_of: Array) -> Array:
    """Each pair's sigmoid, fitted to the decision values of held-out rows."""
    count, folds = len(pairs.rows), np.arange(_FOLDS)[:, None]
    held = fold_of[pairs.rows] == folds
    # A held-out row stays in the problem with both bounds at 0, and so gets its decision value.
    problems = Problems(
        np.append(pairs.starts[:-1] + count * folds, count * _FOLDS),
        *(np.tile(values, _FOLDS) for values in (pairs.rows, pairs.targets)),
        *(np.where(held, 0, bounds).ravel() for bounds in (pairs.low, pairs.high)),
    )
    decisions = solver.solve(problems)[1][count * fold_of[pairs.rows] + np.arange(count)]
    return fit_sigmoids(decisions, pairs.targets > 0, np.diff(pairs.starts))


def _gives_probabilities(model: "SVC") -> bool:
    if isinstance(model.probability, str) or not model.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVC(Classifier, Machine):
    """A soft-margin support vector classifier, with one machine for each pair of classes.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of margin violation. Less gives a smoother boundary.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or function, default="rbf"
        A function takes two matrices and returns their kernel matrix, or takes two rows and
        returns a number. Numba compiles the second form.
    degree : int, default=3
        Of the "poly" kernel, ``(gamma * x @ z + coef0) ** degree``.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is ``1 / (n_features * X.var())``, and "auto" is ``1 / n_features``.
    coef0 : float, default=0.0
        The constant of the "poly" and "sigmoid" kernels.
    shrinking : bool, default=True
        Whether rows that have settled are set aside for a while. It changes only the route.
    probability : bool, default="deprecated"
        Whether to fit `predict_proba`, by five-fold cross-validation. The default, which is
        scikit-learn's, means False.
    tol : float, default=1e-3
        The largest violation of the optimality conditions that is left.
    cache_size : float, default=200
        The most megabytes of kernel values that are kept, by all threads together.
    class_weight : dict or "balanced", default=None
        A factor on each class's `C`.
    verbose : bool, default=False
        Whether to print a line for each pair of classes.
    max_iter : int, default=-1
        The most iterations, of four two-variable steps, for a pair of classes. -1 is no limit.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class, or for each pair.
    break_ties : bool, default=False
        Whether tied votes go to the larger decision values, and not to the first class.
    random_state : int or RandomState, default=None
        Draws the folds behind `predict_proba`.

    Attributes
    ----------
    classes_, class_weight_, n_support_ : array of shape (n_classes,)
    support_ : array of shape (n_SV,)
        The support vectors' rows in X, a class at a time.
    support_vectors_ : array or sparse matrix of shape (n_SV, n_features_in_)
        Empty for a precomputed kernel, or a function of matrices.
    dual_coef_ : array or sparse matrix of shape (n_classes - 1, n_SV)
        Each support vector's coefficient against each of the other classes.
    intercept_, dual_objective_, n_iter_ : array of shape (n_pairs,)
    probA_, probB_ : array of shape (n_pairs,)
        Each pair's sigmoid. Empty without `probability`.
    fit_status_ : int
        0 if every pair converged, and otherwise 1.
    shape_fit_ : tuple

    Examples
    --------
    >>> from fastml.svm import SVC
    >>> model = SVC(C=10).fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "other", "other"])
    >>> model.predict([[0.9, 0.8], [0.1, 0.9]]).tolist()
    ['same', 'other']
    """

    _rules: ClassVar[dict[str, rules.Rule]] = Machine._rules | {
        "probability": rules.BOOLEAN | rules.one_of("deprecated"),
        "class_weight": CLASS_WEIGHT,
        "decision_function_shape": rules.one_of("ovr", "ovo"),
        "break_ties": rules.BOOLEAN,
        "random_state": rules.RANDOM_STATE,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
    ) -> None:
        self.C, self.kernel, self.degree, self.gamma, self.coef0 = C, kernel, degree, gamma, coef0
        self.shrinking, self.probability, self.tol = shrinking, probability, tol
        self.cache_size, self.class_weight, self.verbose = cache_size, class_weight, verbose
        self.max_iter, self.decision_function_shape = max_iter, decision_function_shape
        self.break_ties, self.random_state = break_ties, random_state

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit a machine for each pair of classes. A row's weight is a factor on its `C`."""
        X = self._start_kernel_fit(X)
        n_rows = self.shape_fit_[0]
        self.classes_, codes = encode_classes(as_vector(y, n_rows))
        self.class_weight_ = weight_of_classes(self.class_weight, self.classes_, codes, None)
        weights = self.class_weight_[codes]
        if (given := as_weights(sample_weight, n_rows)) is not None:
            weights *= given
        rows = np.flatnonzero(weights)
        counts = np.bincount(codes[rows], minlength=len(self.classes_))
        if (n_present := np.count_nonzero(counts)) < 2:
            raise ValueError(
                "The number of classes has to be greater than one, among the rows whose weight "
                f"is not zero; got {n_present} class."
            )
        n_pairs = len(counts) * (len(counts) - 1) // 2
        cure = "Use fewer classes, or SVR if y is a quantity."
        require_memory(128 * n_pairs + 8 * len(counts) * len(rows), "The pairs of classes", cure)
        rows = rows[np.argsort(codes[rows], kind="stable")]
        bounds = np.zeros(n_rows)
        bounds[rows] = self.C * weights[rows]

        kernel = self._make_kernel(X, bounds.max())
        fold_of = self._deal_folds(rows, codes) if hasattr(self, "predict_proba") else None
        batches, sigmoids = [], [np.empty((2, 0))]
        runs = 1 if fold_of is None else 1 + _FOLDS
        reuse = runs * min(n_pairs, 2) * (len(rows) / n_rows) ** 2
        with self._solver(kernel, n_pairs * runs, 2 * counts.max(), reuse) as solver:
            for pairs in _pair_problems(rows, counts, bounds):
                batches.append(solver.solve(pairs)[0])
                sigmoids += [] if fold_of is None else [_sigmoids(solver, pairs, fold_of)]
        found = Solutions(*map(np.concatenate, zip(*batches, strict=True)))
        self.n_iter_ = self._count_iterations(found).clip(max=2**31 - 1).astype(np.int32)
        self.probA_, self.probB_ = np.concatenate(sigmoids, axis=1)
        self._keep(X, kernel, found, self._lay_out(found, rows, codes), -1 if n_pairs == 1 else 1)
        return self

    def _deal_folds(self, rows: Array, codes: Array) -> Array:
        """Each row's fold, with every class spread evenly."""
        dealt = check_random_state(self.random_state).permutation(rows)
        fold_of = np.zeros(len(codes), np.intp)
        fold_of[dealt[np.argsort(codes[dealt], kind="stable")]] = np.arange(len(dealt)) % _FOLDS
        return fold_of

    def _lay_out(self, solutions: Solutions, rows: Array, codes: Array) -> Array:
        """Find the support vectors, and return their coefficients as `dual_coef_` arranges them."""
        n_classes, used = len(self.classes_), solutions.rows
        self.support_ = rows[np.bincount(used, minlength=len(codes))[rows] > 0].astype(np.int32)
        self.n_support_ = np.bincount(codes[self.support_], minlength=n_classes).astype(np.int32)
        position = np.empty(len(codes), np.intp)
        position[self.support_] = np.arange(len(self.support_))
        own = codes[used]
        other = np.add(*_pairs_of(n_classes).T).repeat(solutions.sizes) - own
        weights = np.zeros((n_classes - 1, len(self.support_)))
        weights[other - (other > own), position[used]] = solutions.alpha
        return weights

    def _votes(self, decisions: Array, graded: bool) -> Array:
        votes = np.empty((len(decisions), len(self.classes_)))
        count_votes(decisions, votes, graded, threads_for(decisions.size))
        return votes

    def decision_function(self, X: Data) -> Array:
        """With two classes, the signed margin towards the second.

        With more, each pair's margin towards its first class ("ovo"), or each class's votes plus
        less than a third for its margins ("ovr").
        """
        self._require_fitted()
        if len(self.classes_) == 2:
            return self._answer(X, lambda decisions: -decisions[:, 0])
        if self.decision_function_shape == "ovo":
            return self._answer(X, np.asarray)
        return self._answer(X, lambda decisions: self._votes(decisions, True))

    def predict(self, X: Data) -> Array:
        """The class that wins the most pairs, for each row."""
        self._require_fitted()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        graded = bool(self.break_ties) and len(self.classes_) > 2
        winners = self._answer(X, lambda decisions: self._votes(decisions, graded).argmax(axis=1))
        return self.classes_.take(winners)

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Data) -> Array:
        """Each class's probability. Near a boundary the largest may not be `predict`'s class."""
        self._require_fitted()
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        model = self.probA_, self.probB_, len(self.classes_)
        return self._answer(X, lambda each: class_probabilities(each, *model), 4 * model[2] ** 2)

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Data) -> Array:
        """The logarithms of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        count = check.labels("classes_")
        check.that(count == len(self.n_support_) > 1, "classes_ does not match n_support_")
        if len(self.probA_):
            check.array(np.float64, self._intercepts.shape, "probA_", "probB_")
