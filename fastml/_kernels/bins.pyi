from typing import Any

from fastml._core.inputs.arrays import Array

class Coder:
    def __init__(self, binned: Any, itemsize: int, missing: Array) -> None: ...
    def code(self, X: Array, first_row: int, threads: int) -> None: ...
