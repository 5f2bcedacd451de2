from collections.abc import Sequence

from fastml._core.arrays import Array, Matrix

def interleave(
    columns: Sequence[Array], codes: Sequence[Array | None], out: Array, threads: int
) -> None: ...
def has_infinity(X: Matrix, threads: int) -> bool: ...
