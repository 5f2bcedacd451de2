from fastml._core.inputs.arrays import Array, Matrix

FIRST_FLOOR: float

class Likelihood:
    floor: float
    def __init__(
        self,
        X: Matrix,
        codes: Array,
        weights: Array | None,
        centre: Array,
        curvatures: Array,
        segments: int,
        threads: int,
    ) -> None: ...
    def use_hinge(self, kind: int, margins: Array) -> None: ...
    def evaluate(self, theta: Array, l2: Array, gradient: Array) -> float: ...
