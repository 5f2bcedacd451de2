"""The loop over a fit's epochs."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from fastml._core.runtime.progress import Progress
from fastml._kernels.shuffling import shuffle
from fastml.nn._engine.taped import network_for
from fastml.nn.callbacks import Callback, Logs
from fastml.nn.models._training import Checkpoints, Examples, likely_cause, run_pass

if TYPE_CHECKING:
    from fastml.nn.models._sequential import Sequential

_BATCH_HOOKS = [
    f"on_{kind}batch_{edge}" for kind in ("", "train_", "test_") for edge in ("begin", "end")
]


@dataclass(frozen=True)
class Schedule:
    epochs: range
    batch_size: int
    shuffle: bool
    validation_freq: int
    verbose: bool


def report(logs: Logs) -> str:
    return " - ".join(
        f"{name}: {value:.4f}" if abs(value) > 1e-3 else f"{name}: {value:.4e}"
        for name, value in logs.items()
    )


def split_off(examples: Examples, fraction: float) -> tuple[Examples, Examples]:
    """Hold out the last rows, as Keras does."""
    count = len(examples.rows)
    if not 0 < (kept := int(count * (1 - fraction))) < count:
        raise ValueError(
            f"validation_split={fraction} of {count} samples leaves none to train on, or none to "
            "validate on. Change it, or give more samples."
        )
    first, last = examples.rows[:kept], examples.rows[kept:]
    return replace(examples, rows=first), replace(examples, rows=last)


class Evaluation:
    """The loss and metrics on some examples, with dropout and the like off."""

    def __init__(self, model: "Sequential", examples: Examples) -> None:
        self._model, self._examples = model, examples
        count = len(examples.rows)
        self._network = network_for(model, examples.X, examples.shape, count)

    def run(self) -> Logs:
        with Progress("evaluate", len(self._examples.rows), "sample") as progress:
            logs = run_pass(self._network, self._examples, self._model._metrics, progress)
        logs["loss"] += float(sum(self._model.losses))
        return logs


def _attach(callbacks: Sequence[Callback], model: "Sequential", params: dict[str, Any]) -> None:
    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise TypeError(f"A callback must be a fastml.nn.callbacks.Callback. Got {callback!r}.")
        for hook in _BATCH_HOOKS:
            if hasattr(callback, hook):
                raise ValueError(
                    f"{type(callback).__name__} defines {hook}, but callbacks run only between "
                    "epochs. Use on_epoch_end, or loop over train_on_batch."
                )
        callback.model, callback.params = model, params


def run_epochs(
    model: "Sequential",
    examples: Examples,
    validation: Examples | None,
    schedule: Schedule,
    callbacks: Sequence[Callback],
) -> None:
    count, optimizer = len(examples.rows), model.optimizer
    size = min(schedule.batch_size, count)
    network = network_for(model, examples.X, examples.shape, size, optimizer)
    evaluation = None if validation is None else Evaluation(model, validation)
    names = [*model._metrics, "loss"]
    names += [f"val_{name}" for name in names if evaluation]
    steps, last = -(-count // size), schedule.epochs.stop
    params = {"epochs": last, "steps": steps, "verbose": schedule.verbose, "metrics": names}
    _attach(callbacks, model, params)
    checkpoints, seed = Checkpoints(model.weights), model._draw_seed()
    logs: Logs = {}
    model.stop_training = False
    for callback in callbacks:
        callback.on_train_begin({})
    # With a line for each epoch, a bar covers one epoch. Otherwise one covers the fit.
    with Progress("fit", count * len(schedule.epochs), "sample") as whole:
        for epoch in schedule.epochs:
            began, steps_before = time.perf_counter(), optimizer.iterations
            for callback in callbacks:
                callback.on_epoch_begin(epoch, {})
            if schedule.shuffle:
                shuffle(examples.rows, seed, epoch)
            checkpoints.save()
            with Progress(f"Epoch {epoch + 1}/{last}", count, "sample") as own:
                logs = run_pass(
                    network, examples, model._metrics, own if schedule.verbose else whole
                )
            if network.diverged or not checkpoints.all_finite():
                checkpoints.restore(newer=optimizer.iterations > steps_before)
                optimizer._forget()
                raise FloatingPointError(
                    f"The loss became NaN or infinite in epoch {epoch + 1}. "
                    f"{likely_cause(examples, optimizer.learning_rate)} "
                    "The model keeps its last good weights."
                )
            if evaluation and (epoch + 1) % schedule.validation_freq == 0:
                logs |= {f"val_{name}": value for name, value in evaluation.run().items()}
            if schedule.verbose:
                seconds = time.perf_counter() - began
                print(f"Epoch {epoch + 1}/{last} - {seconds:.2f}s - {report(logs)}")
            for callback in callbacks:
                callback.on_epoch_end(epoch, logs)
            if model.stop_training:
                break
    for callback in callbacks:
        callback.on_train_end(logs)
