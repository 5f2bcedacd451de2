from typing import Any

from fastml._core.inputs.arrays import Array, Matrix
from fastml._kernels.banks import Bank

class SingleBank(Bank):
    def __init__(
        self, X: Matrix, capacity: int, formula: dict[str, Any], centre: Array
    ) -> None: ...

class DoubleBank(Bank):
    def __init__(
        self, X: Matrix, capacity: int, formula: dict[str, Any], centre: Array, differences: bool
    ) -> None: ...
