from fastml._kernels.splits import Splits

class Crowns:
    n_columns: int
    n_tests: int
    whole: bool
    steps: float
    def __init__(
        self, splits: Splits, single: bool, most_whole: int, least_share: float
    ) -> None: ...
