from fastml._core.inputs.arrays import Array

class Coverage:
    def __init__(
        self,
        X: Array,
        n_levels: list[int],
        edges: list[Array | None],
        weights: Array | None,
        threads: int,
    ) -> None: ...
    def keep_passing(
        self, rows: Array, feature: int, low: int, high: int, negated: bool
    ) -> None: ...
    def weigh(self, rows: Array) -> float: ...
    def best_test(
        self, positives: Array, negatives: Array, least: float
    ) -> tuple[int, int, int, bool] | None: ...
