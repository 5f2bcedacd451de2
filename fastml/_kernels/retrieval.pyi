from typing import Any

from fastml._core.inputs.arrays import Array
from fastml._kernels.matches import Matches

def offer_cases(
    tiles: Any, Q: Array, scales: Array, caps: Array, matches: Matches, threads: int
) -> None: ...
