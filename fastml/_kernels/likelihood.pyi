from fastml._core.arrays import Array, Matrix

class Likelihood:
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
    def evaluate(self, coef: Array, gradient: Array) -> float: ...
