from fastml._core.arrays import Matrix

class ColumnRanks:
    def __init__(self, X: Matrix, threads: int) -> None: ...
