"""What runs between a fit's epochs."""

import math
from collections.abc import Callable
from inspect import signature
from typing import Any

from fastml._core.inputs.arrays import Array
from fastml._core.rules import (
    BOOLEAN,
    FINITE,
    FINITE_NOT_NEGATIVE,
    NONE,
    check_parameters,
    instance,
    integer,
    one_of,
)

__all__ = ["Callback", "EarlyStopping", "History", "LearningRateScheduler"]

Logs = dict[str, float]


class Callback:
    """The base of callbacks. One stops the fit by setting ``self.model.stop_training``.

    There are no hooks for batches, since many batches run in each compiled call.

    Examples
    --------
    >>> from fastml import nn
    >>> class Decay(nn.callbacks.Callback):
    ...     def on_epoch_end(self, epoch, logs=None):
    ...         self.model.optimizer.learning_rate *= 0.9
    """

    model: Any
    params: dict[str, Any]

    def on_train_begin(self, logs: Logs | None = None) -> None:
        """Called before the first epoch."""

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        """Called before each epoch, which counts from 0."""

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        """Called after each epoch, with its loss and metrics in `logs`."""

    def on_train_end(self, logs: Logs | None = None) -> None:
        """Called after the last epoch."""


class History(Callback):
    """What `fit` returns.

    Attributes
    ----------
    history : dict
        For the loss and each metric, its value in each epoch. Validation's start with "val_".
    epoch : list of int

    Examples
    --------
    >>> from fastml import nn
    >>> net = nn.Sequential([nn.Dense(1)])
    >>> net.compile("sgd", "mse")
    >>> len(net.fit([[0], [1]], [1, 3], epochs=3, verbose=0).history["loss"])
    3
    """

    def __init__(self) -> None:
        self.history: dict[str, list[float]] = {}
        self.epoch: list[int] = []

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self.epoch.append(epoch)
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(value)


class LearningRateScheduler(Callback):
    """Before each epoch, set the learning rate to ``schedule(epoch, rate)`` or ``schedule(epoch)``.

    Examples
    --------
    >>> from fastml import nn
    >>> net = nn.Sequential([nn.Dense(1)])
    >>> net.compile(nn.SGD(0.5), "mse")
    >>> halve = nn.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)
    >>> net.fit([[1.0]], [1.0], epochs=2, callbacks=[halve], verbose=0).history["learning_rate"]
    [0.25, 0.125]
    """

    def __init__(self, schedule: Callable[..., float], verbose: int = 0) -> None:
        self.schedule, self.verbose = schedule, verbose

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        arguments = epoch, self.model.optimizer.learning_rate
        rate = float(self.schedule(*arguments[: len(signature(self.schedule).parameters)]))
        FINITE_NOT_NEGATIVE.check(rate, "learning_rate", "LearningRateScheduler")
        self.model.optimizer.learning_rate = rate
        if self.verbose:
            print(f"Epoch {epoch + 1}: the learning rate is {rate:g}")

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if logs is not None:
            logs["learning_rate"] = self.model.optimizer.learning_rate


class EarlyStopping(Callback):
    """Stop a fit when a reported value stops improving.

    Parameters
    ----------
    monitor : str, default="val_loss"
    min_delta : float, default=0
        The least change that counts as an improvement.
    patience : int, default=0
        Stop after this many epochs in a row without one.
    verbose : int, default=0
    mode : {"auto", "min", "max"}, default="auto"
        "auto" maximises accuracies, and minimises the rest.
    baseline : float, optional
        An improvement renews the patience only if it also beats this value.
    restore_best_weights : bool, default=False
        Whether the fit ends with the weights of its best epoch.
    start_from_epoch : int, default=0

    Examples
    --------
    >>> from fastml import nn
    >>> net = nn.Sequential([nn.Dense(1)])
    >>> net.compile(nn.SGD(0.0), "mse")
    >>> stop = nn.EarlyStopping("loss", patience=2)
    >>> net.fit([[1.0]], [1.0], epochs=99, callbacks=[stop], verbose=0).epoch
    [0, 1, 2]
    """

    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
        start_from_epoch: int = 0,
    ) -> None:
        self.monitor, self.min_delta, self.patience = monitor, min_delta, patience
        self.verbose, self.mode, self.baseline = verbose, mode, baseline
        self.restore_best_weights, self.start_from_epoch = restore_best_weights, start_from_epoch
        rules = {
            "monitor": instance("a metric's name", str),
            "min_delta": FINITE,
            "verbose": BOOLEAN | integer(0),
            "baseline": NONE | FINITE,
            "patience": integer(0),
            "mode": one_of("auto", "min", "max"),
            "restore_best_weights": BOOLEAN,
            "start_from_epoch": integer(0),
        }
        check_parameters("EarlyStopping", vars(self), rules)
        self.min_delta = abs(min_delta)
        rising = mode == "max" or (mode == "auto" and monitor.endswith(("acc", "accuracy", "auc")))
        self._sign = -1 if rising else 1
        self.on_train_begin()

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.wait = self.stopped_epoch = self.best_epoch = 0
        self.best = self._sign * math.inf
        self.best_weights: list[Array] | None = None

    def _beats(self, value: float, other: float) -> bool:
        return self._sign * value + self.min_delta < self._sign * other

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if self.monitor not in (available := self.params["metrics"] + list(logs or ())):
            raise ValueError(
                f"EarlyStopping monitors {self.monitor!r}, but this fit reports only "
                f"{sorted(set(available))}. Monitor one of those, or give validation data."
            )
        if epoch < self.start_from_epoch or (value := (logs or {}).get(self.monitor)) is None:
            return
        self.wait += 1
        if self._beats(value, self.best):
            self.best, self.best_epoch = value, epoch
            if self.restore_best_weights:
                self.best_weights = self.model.get_weights()
            if self.baseline is None or self._beats(value, self.baseline):
                self.wait = 0
        elif self.wait >= self.patience:
            self.stopped_epoch, self.model.stop_training = epoch, True

    def on_train_end(self, logs: Logs | None = None) -> None:
        if self.stopped_epoch and self.verbose:
            print(f"Epoch {self.stopped_epoch + 1}: early stopping")
        if self.best_weights is not None:
            self.model.set_weights(self.best_weights)
