from collections.abc import Sequence

from fastml._core.inputs.arrays import Array

def interleave(
    columns: Sequence[Array], codes: Sequence[Array | None], out: Array, threads: int
) -> None: ...
