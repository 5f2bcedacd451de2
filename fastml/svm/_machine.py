"""What SVC and SVR share: the kernel's parameters, the fitted support vectors, decision values."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from fastml._core import rules
from fastml._core.checks import ANY, SOME, Check
from fastml._core.estimator import Estimator
from fastml._core.inputs.arrays import (
    Array,
    Data,
    Matrix,
    as_doubles,
    as_floats,
    as_matrix,
    csr_class,
    precision_of,
    require_dense,
    row_range,
    take_rows,
)
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._kernels.banks import Bank, StoredBank
from fastml._kernels.decisions import fill_decisions
from fastml._kernels.scores import fill_scores
from fastml.svm import _kernel
from fastml.svm._dual import DualSolver, Outcome, Settings, Solutions
from fastml.svm._kernel import NAMES, Formula, FormulaKernel, GramKernel, Kernel

_BATCH_VALUES = 1 << 21
# LIBSVM's steps each scan every row, so it needs fewer. A limit that suits it should suit us.
_STEPS_IN_ITERATION = 4
# Steps may go round in circles if the kernel is not symmetric, so each row allows only these.
_WARY_STEPS = 1000


class Machine(Estimator):
    _rules: ClassVar[dict[str, rules.Rule]] = {
        "C": rules.POSITIVE,
        "kernel": rules.one_of(*NAMES, "precomputed") | rules.FUNCTION,
        "degree": rules.integer(0),
        "gamma": rules.one_of("scale", "auto") | rules.FINITE_NOT_NEGATIVE,
        "coef0": rules.FINITE,
        "shrinking": rules.BOOLEAN,
        "tol": rules.POSITIVE,
        "cache_size": rules.POSITIVE,
        "verbose": rules.BOOLEAN | rules.integer(0),
        "max_iter": rules.integer(-1),
    }
    _caches = ("_banks", "_weights", "_intercepts")

    C: float
    kernel: Any
    degree: int
    gamma: Any
    coef0: float
    shrinking: bool
    tol: float
    cache_size: float
    verbose: int
    max_iter: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        # A kernel over strings or other objects has no count of features.
        return "support_" in self.__dict__

    def _start_kernel_fit(self, X: Data) -> Data:
        """Settle the kernel's form, and return X as that form reads it."""
        self._forget_fit()
        self._form, self._examples = self.kernel, None
        if callable(self.kernel):
            self._form = "matrices"
            with suppress(TypeError, ValueError):
                if _kernel.takes_two_rows(self.kernel, self._start_fit(X)):
                    self._form = "rows"
            if self._form == "matrices":
                self.shape_fit_ = getattr(X, "shape", None) or (len(X),)
                return X
        matrix = self._start_fit(X)
        self.shape_fit_, self._single = matrix.shape, precision_of(matrix) == np.float32
        matrix = as_floats(matrix, whole=True)
        if self._form == "precomputed" and self._given(matrix).shape[1] != len(matrix):
            raise ValueError(
                f"A precomputed kernel must be a square matrix. Got shape {matrix.shape}."
            )
        return matrix

    @staticmethod
    def _given(kernel: Matrix) -> Array:
        return require_dense(kernel, "kernel='precomputed'")

    def _make_kernel(self, X: Data, largest_bound: float) -> Kernel:
        if self._form == "precomputed":
            return GramKernel(X)
        if self._form == "matrices":
            self._examples = X
            return GramKernel(_kernel.values_by_matrices(self.kernel, X, X))
        if self._form == "rows":
            return _kernel.kernel_of_rows(self.kernel, X)
        gamma = self.gamma
        if isinstance(gamma, str):
            spread = _kernel.overall_variance(X) if gamma == "scale" else 1
            gamma = 1 / (X.shape[1] * spread) if spread else 1
        # scikit-learn publishes no other record of what "scale" came to, so programs read this.
        self._gamma = float(gamma)
        self._formula = NAMES.index(self._form), int(self.degree), self._gamma, float(self.coef0)
        # The error in a kernel value is multiplied by a dual coefficient.
        self._slack = self.tol / (8 * largest_bound) if self._single else 0.0
        return FormulaKernel(X, Formula(*self._formula), self._slack)

    def _solver(
        self, kernel: Kernel, count: int, size: int, reuse: float, epsilon: float = 0
    ) -> DualSolver:
        """For `count` problems. `size` and `reuse` are as in `Kernel.for_problems`."""
        n_bytes = int(min(float(self.cache_size) * 2**20, 2**62))
        kernel = kernel.for_problems(size, reuse, n_bytes)
        limit = min(_STEPS_IN_ITERATION * int(self.max_iter), 2**62)
        if limit < 0 and not kernel.symmetric:
            limit = _WARY_STEPS * self.shape_fit_[0]
        settings = Settings(float(epsilon), float(self.tol), limit, bool(self.shrinking))
        return DualSolver(type(self).__name__, count, kernel, settings, n_bytes)

    def _keep(
        self, X: Data, kernel: Kernel, solutions: Solutions, weights: Array, sign: int = 1
    ) -> None:
        """Record the solutions, given `support_`, `n_support_` and each support vector's weights.

        The published coefficients are `sign` times those solved for.
        """
        self._weights = weights
        self._banks: dict[bool, tuple[Bank, FormulaKernel]] = {}
        self._intercepts = solutions.intercepts.copy()
        if self._form in NAMES or self._form == "rows":
            vectors = take_rows(X, self.support_)
            vectors = vectors.astype(np.float32 if self._single else np.float64, copy=False)
        else:
            vectors = np.empty((0, 0))
        form: Callable[[Any], Any] = csr_class() if sparse.issparse(vectors) else np.asarray
        self.support_vectors_, self.dual_coef_ = form(vectors), form(sign * weights)
        self._planes: Matrix = None
        if self._form == "linear":
            position = np.empty(X.shape[0], np.intp)
            position[self.support_] = np.arange(len(self.support_))
            parts = (
                solutions.alpha,
                position[solutions.rows],
                np.append(0, solutions.sizes.cumsum()),
            )
            shape = len(solutions.sizes), len(self.support_)
            planes = sparse.csr_array(parts, shape) @ vectors
            # Listed by column, so that a sparse query reads only the columns that it has.
            self._planes = planes.tocsc() if sparse.issparse(planes) else planes
            if (centre := getattr(kernel, "centre", None)) is not None:
                self._intercepts -= self._scores(centre[None])[0]
        self._sign, self.intercept_ = sign, sign * self._intercepts
        self.dual_objective_ = solutions.objectives
        self._report(solutions, kernel)

    @staticmethod
    def _count_iterations(solutions: Solutions) -> Array:
        return -(-solutions.steps // _STEPS_IN_ITERATION)

    def _report(self, solutions: Solutions, kernel: Kernel) -> None:
        for i in range(len(solutions.steps) if self.verbose else 0):
            print(
                f"{type(self).__name__}: {solutions.steps[i]} steps, dual objective "
                f"{solutions.objectives[i]:.10g}, {solutions.sizes[i]} support vectors"
            )
        outcome = solutions.outcomes.max()
        self.fit_status_ = int(outcome != Outcome.SOLVED)
        if self.fit_status_:
            limited = outcome == Outcome.OUT_OF_STEPS and self.max_iter >= 0
            cause = f"max_iter={self.max_iter}" if limited else "its steps had become too small"
            cure = "Scale the columns, for example with StandardScaler, lower C, or raise "
            cure += "max_iter or tol"
            if not kernel.symmetric:
                cause, cure = "the kernel matrix K is not symmetric", "Use (K + K.T) / 2"
            message = f"Solver terminated early ({cause}). {cure}."
            warnings.warn(message, ConvergenceWarning, stacklevel=6)

    @property
    def coef_(self) -> Matrix:
        """The weights of each separating plane, for the linear kernel."""
        if self.kernel != "linear" or getattr(self, "_planes", None) is None:
            raise AttributeError("coef_ is only available after a fit with a linear kernel")
        coef = self._sign * self._planes
        coef = csr_class()(coef) if sparse.issparse(coef) else coef
        (coef.data if sparse.issparse(coef) else coef).flags.writeable = False
        return coef

    def _scores(self, X: Matrix) -> Array:
        if sparse.issparse(self._planes):
            scores = X @ self._planes.T
            return as_doubles(scores)
        scores = np.empty((X.shape[0], count := len(self._planes)))
        fill_scores(X, self._planes, np.zeros(count), scores, threads_for(X.size * count // 4))
        return scores

    def _bank(self, single: bool) -> tuple[Bank, FormulaKernel]:
        """The support vectors, packed on first use, and their kernel."""
        banks = self.__dict__.setdefault("_banks", {})
        if single not in banks:
            vectors = as_matrix(self.support_vectors_)
            kernel = FormulaKernel(vectors, Formula(*self._formula), self._slack * single)
            bank = kernel.bank(vectors.shape[0])
            bank.hold_rows(np.arange(vectors.shape[0]))
            banks[single] = bank, kernel
        return banks[single]

    def _decisions(self, Q: Matrix, single: bool) -> Array:
        """Each solved problem's decision values for checked queries."""
        if self._form == "linear":
            return self._scores(Q) + self._intercepts
        if not (count := len(self.support_)):
            return np.tile(self._intercepts, (Q.shape[0], 1))
        if self._form in NAMES:
            bank, kernel = self._bank(single and self._single)
            Q, cost = kernel.for_bank(Q), kernel.cost
        else:
            held = self.support_.astype(np.intp)
            if self._form == "rows":
                Q = _kernel.values_by_rows(self.kernel, Q, self.support_vectors_)
                held = np.arange(count)
            bank, cost = StoredBank(Q, count), Kernel.cost
            bank.hold_rows(held)
        out = np.empty((Q.shape[0], len(self._intercepts)))
        threads = threads_for(len(out) * count * (cost + len(self._weights) // 2))
        fill_decisions(bank, Q, self._weights, self.n_support_, self._intercepts, out, threads)
        if not np.isfinite(out).all():
            raise ValueError("A decision value is not finite. Scale X as the fitted rows were.")
        return out

    def _decision_batches(self, X: Data, width: int) -> tuple[int, Iterator[Array]]:
        self._require_fitted()
        if self._form == "matrices":
            X = _kernel.values_by_matrices(self.kernel, X, self._examples)
        else:
            X = self._read(X)
        if self._form == "precomputed":
            self._given(X)
        single, X = precision_of(X) == np.float32, as_floats(X)
        held = len(self.support_) if self._form == "rows" else 0
        step = max(_BATCH_VALUES // max(len(self._intercepts) + width, held), 48)
        starts = range(0, X.shape[0], step)
        return X.shape[0], (self._decisions(row_range(X, i, i + step), single) for i in starts)

    def _answer(self, X: Data, finish: Callable[[Array], Array], width: int = 1) -> Array:
        """``finish(decision values)``, by batches. It needs `width` numbers for each row."""
        n_rows, batches = self._decision_batches(X, width)
        first = finish(next(batches))
        if len(first) == n_rows:
            return first
        require_memory(n_rows * first[:1].nbytes, "The result", "Pass fewer rows at a time.")
        out, done = np.empty((n_rows, *first.shape[1:]), first.dtype), len(first)
        out[:done] = first
        for batch in batches:
            out[done : done + len(batch)] = finish(batch)
            done += len(batch)
        return out

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        (n_sides,) = check.array(np.intc, (SOME,), "n_support_")
        count = check.indices(self.shape_fit_[0], (ANY,), "support_")[0]
        check.indices(count + 1, (n_sides,), "n_support_")
        check.that(self.n_support_.sum() == count, "n_support_ does not count support_")
        n_pairs = max(n_sides * (n_sides - 1) // 2, 1)
        check.numbers((max(n_sides - 1, 1), count), "dual_coef_")
        check.numbers((n_pairs,), "intercept_")
        check.that(self._sign in (-1, 1), "its sign is not a sign")
        self._check_kernel(check, count, n_pairs)
        self._weights = self._sign * as_doubles(self.dual_coef_)
        self._intercepts = self._sign * np.asarray(self.intercept_, np.float64)

    def _check_kernel(self, check: Check, count: int, n_pairs: int) -> None:
        if self._form == "matrices":
            n_rows = _kernel.count_rows(self._examples)
            check.that(self.shape_fit_[0] == n_rows, "shape_fit_ does not count its examples")
            return
        width = self.n_features_in_
        if self._form == "precomputed":
            check.that(self.shape_fit_[0] == width, "its kernel matrix is not square")
            return
        check.numbers((count, width), "support_vectors_")
        check.moderate("support_vectors_")
        check.that(self.support_vectors_.dtype in ("f", "d"), "support_vectors_ is not floats")
        if self._form == "linear":
            check.numbers((n_pairs, width), "_planes")
            check.that(self._planes.dtype == np.float64, "its planes are not float64")
        if self._form != "rows":
            kind, degree, gamma, coef0 = self._formula
            check.number("_slack", gamma=gamma, coef0=coef0)
            check.that(NAMES[kind] == self._form and kind >= 0, "its kernel is unknown")
            check.count(0, 2**31 - 1, degree=degree)
