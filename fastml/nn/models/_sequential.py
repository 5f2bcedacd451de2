"""The model: a stack of layers that can be compiled, fitted and asked."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import fastml
from fastml._core.checks import Check
from fastml._core.dask.lazy import lazy
from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import ARRAY, BELOW_ONE, BOOLEAN, NONE, Rule, integer, one_of
from fastml.nn.callbacks import Callback, History, Logs
from fastml.nn.losses import Loss, as_loss
from fastml.nn.models._fit import Evaluation, Schedule, report, run_epochs, split_off
from fastml.nn.models._metrics import Metric, as_metrics
from fastml.nn.models._stack import Stack
from fastml.nn.models._training import Examples, read_examples, weigh_classes
from fastml.nn.optimizers import Optimizer, as_optimizer

_BATCH_SIZE = NONE | integer(1)
_CALLBACKS = Rule(
    "a list of callbacks",
    lambda given: ARRAY.accepts(given) and all(isinstance(each, Callback) for each in given),
)
_VERBOSE = one_of("auto") | integer(0)
_HISTORY = ("history", "epoch", "params")


class Sequential(Stack):
    """A network of layers, each of which takes the output of the one before.

    Parameters
    ----------
    layers : list, optional
        Layers or other models, after an optional `Input`. Without one, the weights are made when
        the model first sees data.
    trainable : bool, default=True
    name : str, optional

    Examples
    --------
    >>> from fastml import nn
    >>> nn.utils.set_random_seed(0)
    >>> net = nn.Sequential([nn.Dense(16, activation="tanh"), nn.Dense(1, activation="sigmoid")])
    >>> net.compile(nn.Adam(0.05), "binary_crossentropy", metrics=["accuracy"])
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> net.fit(X, y, epochs=100, verbose=0).history["accuracy"][-1]
    1.0
    >>> net.predict(X).round().ravel()
    array([0., 1., 1., 0.], dtype=float32)
    """

    optimizer: Optimizer
    loss: Loss
    history: History
    stop_training = False
    _metrics: dict[str, Metric]
    _caches = ("_idle", "_metrics")

    def compile(self, optimizer: Any = "rmsprop", loss: Any = None, metrics: Any = None) -> None:
        """Choose how the model learns. The weights are left as they are.

        Parameters
        ----------
        optimizer : {"adam", "sgd", "rmsprop"} or an optimiser, default="rmsprop"
        loss : str, a loss, or a function of the true and predicted arrays
        metrics : list, optional
            Of "accuracy", "mse", "mae", or functions of the true and predicted arrays.
        """
        last: Any = self
        while isinstance(last, Stack) and last.layers:
            last = last.layers[-1]
        chosen = as_loss(loss)._following(getattr(last, "activation", None))
        stepper = as_optimizer(optimizer)
        self._metrics, self.loss, self.optimizer = as_metrics(metrics, chosen), chosen, stepper
        self._metrics_given = list(metrics) if isinstance(metrics, list) else metrics

    @property
    def metrics_names(self) -> list[str]:
        """What `evaluate` returns, in order."""
        return ["loss", *self._metrics]

    def _examples(self, x: Data, y: Data, sample_weight: Data = None) -> Examples:
        if not hasattr(self, "loss"):
            raise ValueError("This model has no loss yet. Call compile first.")
        return read_examples(self, x, y, sample_weight)

    def fit(
        self,
        x: Data = None,
        y: Data = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Sequence[Callback] | Callback | None = None,
        validation_split: float = 0.0,
        validation_data: Sequence[Data] | None = None,
        shuffle: bool = True,
        class_weight: Any = None,
        sample_weight: Data = None,
        initial_epoch: int = 0,
        *,
        validation_freq: int = 1,
    ) -> History:
        """Train from the current weights.

        Parameters
        ----------
        x, y : array-like
            The samples along the first axis, and their targets. x may be sparse.
        batch_size : int, default=32
        epochs : int, default=1
            The number of the last epoch.
        verbose : int or "auto", default="auto"
            Unless 0, a line is printed for each epoch.
        callbacks : list, optional
        validation_split : float, default=0.0
            The fraction of the samples, taken from the end, that is held out.
        validation_data : tuple, optional
            ``(x, y)`` or ``(x, y, sample_weight)``. It overrides `validation_split`.
        shuffle : bool, default=True
        class_weight : dict, optional
            From a label to the weight of its training samples.
        sample_weight : array-like, optional
            A batch's loss is its weighted sum, divided by its number of samples.
        initial_epoch : int, default=0
        validation_freq : int, default=1

        Returns
        -------
        History

        Raises
        ------
        FloatingPointError
            If the loss stops being finite. The model then keeps its last good weights.
        """
        self._check(_BATCH_SIZE, batch_size=batch_size)
        self._check(integer(0), epochs=epochs, initial_epoch=initial_epoch)
        self._check(integer(1), validation_freq=validation_freq)
        self._check(BELOW_ONE | NONE, validation_split=validation_split)
        self._check(BOOLEAN, shuffle=shuffle)
        self._check(_VERBOSE, verbose=verbose)
        examples, validation = self._examples(x, y, sample_weight), None
        if validation_data is not None:
            if not isinstance(validation_data, (tuple, list)) or len(validation_data) not in (2, 3):
                raise ValueError("validation_data must be (x, y) or (x, y, sample_weight).")
            validation = self._examples(*validation_data)
        elif validation_split:
            examples, validation = split_off(examples, validation_split)
        if class_weight is not None:
            examples = replace(examples, weights=weigh_classes(examples, class_weight))
        schedule = Schedule(
            range(initial_epoch, epochs), batch_size or 32, shuffle, validation_freq, bool(verbose)
        )
        given = [callbacks] if isinstance(callbacks, Callback) else callbacks or ()
        self._check(_CALLBACKS, callbacks=given)
        self.history = History()
        run_epochs(self, examples, validation, schedule, [*given, self.history])
        return self.history

    def train_on_batch(
        self,
        x: Data,
        y: Data = None,
        sample_weight: Data = None,
        class_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        """Take one step on all of x, and return the loss and metrics before it, as `evaluate`."""
        weights = {"sample_weight": sample_weight, "class_weight": class_weight}
        history = self.fit(x, y, 1 << 62, verbose=0, shuffle=False, **weights).history
        return self._results({name: last for name, (last,) in history.items()}, return_dict)

    def evaluate(
        self,
        x: Data = None,
        y: Data = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: Data = None,
        *,
        return_dict: bool = False,
    ) -> Any:
        """The mean loss, with the penalties; or, if there are metrics, a list of it and them.

        `batch_size` is accepted, but changes nothing: the size that suits the cache is used.
        """
        self._check(_BATCH_SIZE, batch_size=batch_size)
        logs = Evaluation(self, self._examples(x, y, sample_weight)).run()
        if verbose:
            print(report(logs))
        return self._results(logs, return_dict)

    def _results(self, logs: Logs, as_dict: bool) -> Any:
        if as_dict:
            return logs
        return [logs[name] for name in self.metrics_names] if self._metrics else logs["loss"]

    @lazy
    def predict(self, x: Data, batch_size: int | None = None, verbose: int | str = "auto") -> Array:
        """The float32 outputs. `batch_size` and `verbose` are accepted, but change nothing."""
        return self._outputs(*self._read(x))

    predict_on_batch = predict

    def save(self, filepath: str | PathLike[str]) -> None:
        """Write the layers, weights, loss and optimiser's state, as ``fastml.save`` does."""
        fastml.save(self, filepath)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if isinstance(state.get("history"), History):
            state["history"] = {name: getattr(self.history, name) for name in _HISTORY}
        return state

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        if "loss" in vars(self):
            check.instance(Loss, "loss")
            check.instance(Optimizer, "optimizer")
            self._metrics = as_metrics(self._metrics_given, self.loss)
        if isinstance(past := vars(self).get("history"), dict):
            self.history = History()
            vars(self.history).update({name: past[name] for name in _HISTORY}, model=self)
