from fastml._core.arrays import Array
from fastml._core.losses import Loss

def fill_terms(loss: Loss, y: Array, scores: Array, out: Array, threads: int) -> None: ...
