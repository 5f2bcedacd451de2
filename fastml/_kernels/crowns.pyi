from fastml._core.arrays import Array
from fastml._kernels.splits import Nodes

class Crowns:
    n_columns: int
    n_tests: int
    whole: bool
    steps: float
    def __init__(
        self,
        nodes: Nodes,
        n_samples: Array | None,
        single: bool,
        most_whole: int,
        least_share: float,
    ) -> None: ...
