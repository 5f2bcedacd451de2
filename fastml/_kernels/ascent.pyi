from fastml._core.inputs.arrays import Array, Matrix

class Ascent:
    values: Array
    violations: Array
    passes: Array
    theta: Array
    def advance(self, pending: Array, tol: float, seed: int) -> None: ...

class OneVsRest(Ascent):
    def __init__(
        self,
        X: Matrix,
        codes: Array,
        prices: Array,
        bias: float,
        positives: Array,
        factors: Array,
        squared: bool,
        threads: int,
    ) -> None: ...
    def multipliers_of(self, problem: int) -> Array: ...

class CrammerSinger(Ascent):
    def __init__(
        self, X: Matrix, codes: Array, prices: Array, bias: float, classes: int
    ) -> None: ...
