from fastml._core.arrays import Array

RADIUS: int

def slack(width: int, code_width: int, projected: bool) -> float: ...
def encode(
    X: Array,
    rows: Array,
    origin: Array,
    scale: float,
    basis: Array | None,
    cosine: bool,
    threads: int,
) -> tuple[Array, Array]: ...
