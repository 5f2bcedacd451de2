from typing import Any

from fastml._core.inputs.arrays import Array
from fastml._kernels.column_ranks import ColumnRanks

class Plan:
    def __init__(
        self, ranks: ColumnRanks, y: Array, classes: int, rules: Any, n_categories: Array
    ) -> None: ...

class Cutter: ...
