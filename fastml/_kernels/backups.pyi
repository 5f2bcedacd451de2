from fastml._core.inputs.arrays import Array, Matrix

class Sweeps:
    values: Array
    policy: Array
    roundings: float
    noise: float

    def __init__(
        self,
        P: Matrix,
        rewards: Array,
        gamma: float,
        may_end: bool,
        values: Array,
        policy: Array,
        threads: int,
    ) -> None: ...
    def load(self, values: Array) -> None: ...
    def guess_ceilings(self) -> None: ...
    def improve(self) -> float: ...
    def follow(self, most: int, enough: float) -> float: ...
    def back_up(self) -> tuple[Array, Array]: ...
