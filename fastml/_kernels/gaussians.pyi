from enum import IntEnum

from fastml._core.inputs.arrays import Array, Matrix
from fastml._core.maths.gaussians import Gaussians

FARTHEST_SQUARED: float

class Answer(IntEnum):
    LABEL = 0
    LOG_DENSITY = 1
    LOG_JOINT = 2
    LOG_POSTERIOR = 3
    POSTERIOR = 4

def fill_answers(
    X: Matrix, gaussians: Gaussians, answer: Answer, out: Array, threads: int
) -> None: ...
def gather_statistics(
    X: Matrix,
    weights: Array | None,
    gaussians: Gaussians,
    centres: Array,
    hard: bool,
    crossed: bool,
    segments: int,
    threads: int,
) -> tuple[float, Array, Array, Array]: ...
