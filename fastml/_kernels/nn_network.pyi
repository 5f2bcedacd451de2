from fastml._core.inputs.arrays import Array, Matrix
from fastml._kernels.nn_losses import End
from fastml._kernels.nn_stage import Stage
from fastml._kernels.nn_updates import Updater

class Network:
    capacity: int
    outputs: int
    sample_work: int
    diverged: bool
    def __init__(
        self,
        inputs: int,
        stages: list[Stage],
        end: End,
        capacity: int,
        updater: Updater | None,
        input_gradient: bool,
        threads: int,
    ) -> None: ...
    def forward(self, X: Matrix, rows: Array | None = None) -> Array: ...
    def backward(self, gradient: Array) -> None: ...
    def input_gradient(self) -> Array: ...
    def score(
        self,
        X: Matrix,
        rows: Array | None,
        targets: Array,
        weights: Array | None,
        batch_size: int,
        by_weight: bool = False,
        record: Array | None = None,
    ) -> float: ...
