"""How the two perceptrons are trained: their parameters, and the solvers' outer loops."""

import math
import operator
import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state

from fastml import nn
from fastml._core import rules
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix, take_rows
from fastml._core.inputs.holdout import split_rows
from fastml._core.inputs.targets import as_weights
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.progress import Iterations
from fastml._core.runtime.seeds import draw_seed
from fastml._kernels.shuffling import shuffle
from fastml.neural_network._lbfgs import Objective, descend
from fastml.neural_network._model import PerceptronModel
from fastml.neural_network._offsets import far_means, moved_biases, sample_of, without
from fastml.neural_network._problem import ACTIVATIONS, Problem, draw_weights
from fastml.nn._engine.assembly import as_samples
from fastml.nn.optimizers import Optimizer

_COUNT = rules.integer(1)
_SIZES = _COUNT | rules.Rule(
    "a sequence of them",
    lambda sizes: rules.ARRAY.accepts(sizes) and all(map(_COUNT.accepts, sizes)),
)
# learning_rate="adaptive" divides a rate by 5 at each plateau, until it is down to this.
_LEAST_RATE = 1e-6


def is_stochastic(model: "Perceptron") -> bool:
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd', and not 'lbfgs'.")
    return True


class Perceptron(CallbackSupportMixin, PerceptronModel):
    _rules: ClassVar[dict[str, rules.Rule]] = {
        "hidden_layer_sizes": _SIZES,
        "activation": rules.one_of(*ACTIVATIONS),
        "solver": rules.one_of("adam", "sgd", "lbfgs"),
        "batch_size": rules.one_of("auto") | _COUNT,
        "learning_rate": rules.one_of("constant", "invscaling", "adaptive"),
        "random_state": rules.RANDOM_STATE,
        "verbose": rules.BOOLEAN | rules.integer(0),
        "momentum": rules.BELOW_ONE
        | rules.Rule("1", lambda value: np.isscalar(value) and value == 1),
        "n_iter_no_change": _COUNT | rules.Rule("infinity", lambda value: value in (math.inf,)),
        **dict.fromkeys(["alpha", "power_t", "tol"], rules.FINITE_NOT_NEGATIVE),
        **dict.fromkeys(["learning_rate_init", "epsilon"], rules.POSITIVE),
        **dict.fromkeys(["max_iter", "max_fun"], _COUNT),
        **dict.fromkeys(["validation_fraction", "beta_1", "beta_2"], rules.BELOW_ONE),
        **dict.fromkeys(
            ["shuffle", "warm_start", "nesterovs_momentum", "early_stopping"], rules.BOOLEAN
        ),
    }

    hidden_layer_sizes: Any
    solver: str
    batch_size: Any
    learning_rate: str
    learning_rate_init: float
    power_t: float
    max_iter: int
    shuffle: bool
    random_state: Any
    tol: float
    verbose: bool | int
    warm_start: bool
    momentum: float
    nesterovs_momentum: bool
    early_stopping: bool
    validation_fraction: float
    beta_1: float
    beta_2: float
    epsilon: float
    n_iter_no_change: int
    max_fun: int

    out_activation_: str
    n_outputs_: int
    validation_scores_: Any
    _best: dict[str, float]

    def _keep_parameters(self, given: dict[str, Any]) -> None:
        self.__dict__.update({name: given[name] for name in given.keys() - {"self", "__class__"}})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _targets(self, y: Data, count: int, resumed: bool, **stated: Any) -> Array:
        """A row of floats for each sample. It sets `n_outputs_` and `out_activation_`."""
        raise NotImplementedError

    def _score(self, scores: Array, targets: Array, weights: Array | None) -> float:
        """`score`, from the last layer's sums."""
        raise NotImplementedError

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train from random weights, or with `warm_start` from the present ones.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : array of shape (n,) or (n, n_outputs)
        sample_weight : array of shape (n,), default=None
        """
        resumed = self.warm_start and self.__sklearn_is_fitted__()
        problem, seed = self._pose(X, y, sample_weight, resumed)
        with Iterations(self, problem.X, y, problem.weights, self.max_iter) as iterations:
            if self.solver == "lbfgs":
                converged = self._run_lbfgs(problem, iterations, resumed)
            else:
                converged = self._run_epochs(problem, seed, iterations, None)
        if not converged:
            warnings.warn(
                f"The {self.solver} solver stopped at its limit, after {self.n_iter_} iterations, "
                "before it converged. Raise max_iter (or lbfgs's max_fun), or standardise X.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return self

    def _one_epoch(self, X: Data, y: Data, sample_weight: Data, **stated: Any) -> Self:
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True. Turn it off.")
        resumed = self.__sklearn_is_fitted__()
        problem, seed = self._pose(X, y, sample_weight, resumed, **stated)
        with Iterations(self, problem.X, y, problem.weights, 1) as iterations:
            self._run_epochs(problem, seed, iterations, self._momenta if resumed else None)
        return self

    def _pose(
        self, X: Data, y: Data, sample_weight: Data, resumed: bool, **stated: Any
    ) -> tuple[Problem, int]:
        """Check the data, and give the model weights of its own to train. Also draw a seed."""
        X = as_samples(self._read(X) if resumed else self._start_fit(X), "X")[0]
        count, random = X.shape[0], check_random_state(self.random_state)
        targets, weights = (
            self._targets(y, count, resumed, **stated),
            as_weights(sample_weight, count),
        )
        rows = np.arange(count) if weights is None else np.flatnonzero(weights)
        sizes = self.hidden_layer_sizes
        hidden = [sizes] if isinstance(sizes, Integral) else sizes
        widths = [X.shape[1], *map(int, hidden), self.n_outputs_]
        if resumed:
            if widths[1:] != (held := [len(bias) for bias in self.intercepts_]):
                raise ValueError(
                    f"The layers have {held} units, but hidden_layer_sizes and y call for "
                    f"{widths[1:]}. Call fit, with warm_start=False."
                )
            self.loss_curve_: list[float] = list(self.loss_curve_)
        else:
            size = sum(map(operator.mul, widths, widths[1:]))
            require_memory(28 * size, f"Layers of {widths} units", "Use smaller ones.")
            self.coefs_, self.intercepts_ = draw_weights(widths, self.activation, random)
            self.n_layers_, self.t_, self.loss_curve_ = len(widths), 0, []
            self._best, self._stale, self._momenta = {}, 0, None
            self.validation_scores_ = None
            self._choose_offsets(X, targets, rows)
        self._adopt_weights()
        X, targets = map(without, self._offsets, (X, targets))
        targets = targets.astype(np.float32, copy=False)
        problem = Problem(self._stack, self.out_activation_, X, targets, weights, rows)
        return problem, draw_seed(random)

    def _choose_offsets(self, X: Matrix, targets: Array, rows: Array) -> None:
        """The weights that were drawn are taken to be those for the centred columns."""
        of_X = far_means(X, rows)
        of_y = far_means(targets, rows) if self.out_activation_ == "identity" else None
        if of_X is not None:
            # A huge constant times a weight that never learns would swamp the biases.
            self.coefs_[0][(of_X != 0) & (sample_of(X, rows) == of_X).all(axis=0)] = 0
        self._offsets = of_X, of_y
        self.intercepts_ = moved_biases(self.coefs_, self.intercepts_, of_X, of_y, -1)

    def _report(self, iterations: Iterations) -> bool:
        """End an iteration, and return whether a callback asks to stop."""
        self.n_iter_ += 1
        fitted = self._published(self._stack.get_weights()) if iterations.watched else {}
        return iterations.end(self.loss_, **fitted)

    def _diverged(self) -> ValueError:
        return ValueError(
            "The loss became NaN or infinite. Standardise X and y, or lower learning_rate_init."
        )

    def _run_lbfgs(self, problem: Problem, iterations: Iterations, resumed: bool) -> bool:
        objective, converged, self.n_iter_ = Objective(problem), True, 0
        # A trial step may overflow, and is then cut back.
        with np.errstate(over="ignore", invalid="ignore"):
            point = objective.start(resumed)
            if not math.isfinite(point.cost + point.gradient.sum()):
                raise self._diverged()
            self.loss_ = problem.reported(point.cost * problem.total_weight)
            for point in descend(objective, point, self.tol):  # noqa: B020
                iterations.begin()
                objective.assign(point.theta)
                self.loss_ = problem.reported(point.cost * problem.total_weight)
                if self._report(iterations):
                    break
                if self.n_iter_ >= self.max_iter or objective.calls >= self.max_fun:
                    converged = False
                    break
        objective.assign(point.theta)
        self.__dict__.update(self._published(self._views))
        self.cost_history_ = np.array(iterations.finish_run())
        return converged

    def _optimizer(self, momenta: Any) -> Optimizer:
        optimizer = (
            nn.Adam(self.learning_rate_init, self.beta_1, self.beta_2, self.epsilon)
            if self.solver == "adam"
            else nn.SGD(self.learning_rate_init, self.momentum, self.nesterovs_momentum)
        )
        if momenta is not None and momenta[0] == optimizer._kind:
            _, optimizer.iterations, optimizer.learning_rate, kept = momenta
            for weight, moments in zip(self._stack.weights, kept, strict=True):
                optimizer._resume(weight, moments)
        return optimizer

    def _batch_size(self, count: int) -> int:
        if self.batch_size != "auto" and self.batch_size > count:
            message = f"batch_size is more than the {count} rows to train on, and is cut to that."
            warnings.warn(message, UserWarning, stacklevel=6)
        return int(min(200 if self.batch_size == "auto" else self.batch_size, count))

    def _hold_out(self, problem: Problem, seed: int) -> tuple[Problem, tuple[Matrix, Array, Any]]:
        by_class = hasattr(self, "classes_") and problem.targets.shape[1] == 1
        classes = problem.targets[:, 0] if by_class else None
        rows, held = split_rows(problem.rows, classes, float(self.validation_fraction), seed)
        if len(held) < 2:
            raise ValueError("The validation set is too small. Raise validation_fraction.")
        weights = None if problem.weights is None else problem.weights[held]
        return replace(problem, rows=rows), (
            take_rows(problem.X, held),
            problem.targets[held],
            weights,
        )

    def _run_epochs(
        self, problem: Problem, seed: int, iterations: Iterations, momenta: Any
    ) -> bool:
        if self.early_stopping:
            problem, (X, *held) = self._hold_out(problem, seed)
            self.validation_scores_ = list(self.validation_scores_ or ())
        optimizer, rows, stack = self._optimizer(momenta), problem.rows, problem.stack
        network = problem.network(self._batch_size(len(rows)), optimizer)
        watched = "score" if self.early_stopping else "loss"
        best = self._best.get(watched, -math.inf)
        best_weights = stack.get_weights() if self.early_stopping else None
        self.n_iter_, done = 0, False
        while not done and self.n_iter_ < iterations.limit:
            iterations.begin()
            if self.shuffle:
                shuffle(rows, seed, len(self.loss_curve_) + 1)
            total = network.score(
                problem.X, rows, problem.targets, problem.weights, network.capacity, True
            )
            if network.diverged:
                raise self._diverged()
            self.t_, self.loss_ = self.t_ + len(rows), problem.reported(total)
            self.loss_curve_.append(self.loss_)
            merit = -self.loss_
            if self.early_stopping:
                merit = self._score(stack.scores(X), *held)
                self.validation_scores_.append(merit)
                best_weights = stack.get_weights() if merit > best else best_weights
            self._stale = self._stale + 1 if merit < best + self.tol else 0
            best = max(best, merit)
            done = self._report(iterations) | self._pace(optimizer)
        if not all(np.isfinite(view).all() for view in self._views):
            raise self._diverged()
        if best_weights is not None:
            stack.set_weights(best_weights)
        self._best = {watched: best}
        self.best_loss_ = None if self.early_stopping else -best
        self.best_validation_score_ = best if self.early_stopping else None
        self.__dict__.update(self._published(self._views))
        self.cost_history_ = np.array(iterations.finish_run())
        moments = [optimizer._unpadded(weight) for weight in stack.weights]
        self._momenta = optimizer._kind, optimizer.iterations, optimizer.learning_rate, moments
        return done

    def _pace(self, optimizer: Optimizer) -> bool:
        """Set the next epoch's rate, and return whether a plateau ends the fit."""
        schedule = self.learning_rate if self.solver == "sgd" else "constant"
        if schedule == "invscaling":
            optimizer.learning_rate = self.learning_rate_init / (self.t_ + 1) ** self.power_t
        if self._stale <= self.n_iter_no_change:
            return False
        if schedule != "adaptive" or optimizer.learning_rate <= _LEAST_RATE:
            return True
        optimizer.learning_rate, self._stale = optimizer.learning_rate / 5, 0
        return False
