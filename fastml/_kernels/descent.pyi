from fastml._core.inputs.arrays import Array, Matrix
from fastml._core.maths.losses import Loss

class Totals:
    def __init__(
        self, X: Matrix, y: Array, weights: Array | None, loss: Loss, outputs: int, threads: int
    ) -> None: ...
    def evaluate(self, theta: Array) -> tuple[float, Array]: ...

class Batches:
    def __init__(
        self,
        X: Matrix,
        y: Array,
        weights: Array | None,
        loss: Loss,
        outputs: int,
        batch_size: int,
        penalty: float,
        centre: Array,
        lazy: bool,
    ) -> None: ...
    def run_epoch(self, theta: Array, order: Array, rates: Array, drift: Array | None) -> Array: ...
