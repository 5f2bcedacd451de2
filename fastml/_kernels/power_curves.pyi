from enum import IntEnum

from fastml._core.inputs.arrays import Array

class Direction(IntEnum):
    LOGARITHMS = 0
    FORWARD = 1
    INVERSE = 2

def bend(
    X: Array, out: Array, curves: Array, c: float, direction: Direction, threads: int
) -> None: ...

class Spread:
    def __init__(self, logs: Array, centre: float, threads: int) -> None: ...
    def moments(self, above: float, below: float) -> tuple[float, float]: ...
