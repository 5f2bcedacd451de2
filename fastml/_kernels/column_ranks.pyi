from fastml._core.inputs.arrays import Array, Matrix

class ColumnRanks:
    def __init__(
        self, X: Matrix, wanted: Array, by_columns: bool, sparse: bool, threads: int
    ) -> None: ...
