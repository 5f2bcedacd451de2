from fastml._core.inputs.arrays import Array
from fastml._core.maths.losses import Loss

def fill_terms(loss: Loss, y: Array, scores: Array, out: Array, threads: int) -> None: ...
