"""A fitted perceptron: the weights that it shows, the engine's copy of them, and its sums."""

import operator
from typing import Any

import numpy as np

from fastml._core.checks import SOME, Check
from fastml._core.estimator import Estimator
from fastml._core.inputs.arrays import Array, Data, precision_of
from fastml.neural_network._offsets import moved_biases, without
from fastml.neural_network._problem import Layers
from fastml.nn._engine.assembly import as_samples


class PerceptronModel(Estimator):
    _caches = ("_stack", "_views")

    activation: str
    alpha: float
    coefs_: list[Array]
    intercepts_: list[Array]
    # What is taken off the columns of X and of y.
    _offsets: tuple[Array | None, Array | None] = (None, None)
    _momenta: Any

    def _new_layers(self, alpha: float) -> Layers:
        biases = moved_biases(self.coefs_, self.intercepts_, *self._offsets, 1)
        return Layers(self.coefs_, biases, self.activation, alpha)

    def _published(self, weights: list[Array]) -> dict[str, list[Array]]:
        """The attributes for the engine's weights. Biases that take up an offset are float64."""
        coefs, biases = weights[::2], weights[1::2]
        return {"coefs_": coefs, "intercepts_": moved_biases(coefs, biases, *self._offsets, -1)}

    def _adopt_weights(self) -> None:
        """Copy the weights into the engine's layers, and publish views of them."""
        self._stack = self._new_layers(self.alpha)
        self._views = [weight.value for weight in self._stack.weights]
        self.__dict__.update(self._published(self._views))

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        width = getattr(self, "n_features_in_", SOME)
        check.that(len(self.coefs_) == len(self.intercepts_) > 0, "a layer has no biases")
        for kernel, bias in zip(self.coefs_, self.intercepts_, strict=True):
            _, width = check.numbers((width, SOME), coefs_=kernel)
            check.numbers((width,), intercepts_=bias)
        check.count(width, width, "n_outputs_")
        for offsets, size in zip(self._offsets, (len(self.coefs_[0]), width), strict=True):
            if offsets is not None:
                check.array(np.float64, (size,), offsets=offsets)
        if "classes_" in self.__dict__:
            check.that(check.labels("classes_") >= width, "an output has no class")
        if getattr(self, "_momenta", None) is not None:
            _, n_steps, rate, _ = self._momenta
            check.count(0, 1 << 62, steps=n_steps)
            check.number(learning_rate=rate)
        self._adopt_weights()

    def _layers(self) -> Layers:
        """The engine's layers, made anew if the user has put in other weights."""
        shown = [each for pair in zip(self.coefs_, self.intercepts_, strict=True) for each in pair]
        views = getattr(self, "_views", ())
        if len(shown) == len(views) and all(map(operator.is_, shown, views)):
            return self._stack
        return self._new_layers(0)

    def _scores(self, X: Data) -> tuple[Array, Any]:
        """The last layer's sums, before its activation, and the dtype for results."""
        X = self._read(X)
        scores = self._layers().scores(without(self._offsets[0], as_samples(X, "X")[0]))
        if not np.isfinite(scores).all():
            raise ValueError("The network's outputs overflow float32. Scale X as it was in fit.")
        return scores, precision_of(X)
