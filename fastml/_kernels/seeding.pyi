from fastml._core.arrays import Array, Matrix

class _Seeder:
    def choose(self, first: int, uniforms: Array, threads: int) -> Array: ...

class ColumnSeeder(_Seeder):
    def __init__(
        self,
        X: Array,
        columns: Array,
        ids: Array | None,
        weights: Array | None,
        k: int,
        trials: int,
    ) -> None: ...

class RowSeeder(_Seeder):
    def __init__(self, X: Matrix, weights: Array | None, k: int, trials: int) -> None: ...
