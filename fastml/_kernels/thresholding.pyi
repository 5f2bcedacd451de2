from fastml._core.inputs.arrays import Array, Matrix

def sweep_hessian(hessian: Array, slopes: Array, theta: Array, l1: Array, sweeps: int) -> float: ...

class ColumnSweeps:
    def __init__(
        self,
        XT: Matrix,
        columns: Array,
        classes: Array,
        weighted: Array,
        chances: Array,
        gradient: Array,
        theta: Array,
        l1: Array,
        l2: Array,
    ) -> None: ...
    def settle(self, rounds: int, sweeps: int, looseness: float) -> None: ...
