from typing import Any

from fastml._core.arrays import Array, Matrix

class Bank:
    def __init__(self, X: Matrix, capacity: int) -> None: ...
    def hold_rows(self, rows: Array) -> None: ...

class SingleBank(Bank):
    def __init__(
        self, X: Matrix, capacity: int, formula: dict[str, Any], centre: Array
    ) -> None: ...

class DoubleBank(Bank):
    def __init__(
        self, X: Matrix, capacity: int, formula: dict[str, Any], centre: Array, differences: bool
    ) -> None: ...

class SparseBank(Bank):
    def __init__(
        self, X: Matrix, capacity: int, formula: dict[str, Any], most_values: int
    ) -> None: ...

class StoredBank(Bank): ...
class GramBank(Bank): ...

class FunctionBank(Bank):
    def __init__(self, X: Matrix, capacity: int, address: int) -> None: ...
