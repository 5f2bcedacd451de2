from fastml._core.arrays import Array
from fastml._kernels.matches import Matches

BLOCK_SIZE: int

def search(
    X: Array,
    tiles: tuple[Array, Array, Array, Array],
    Q: Array,
    order: Array,
    codes: Array,
    norms: Array,
    scale: float,
    slack: float,
    cosine: bool,
    matches: Matches,
    threads: int,
) -> None: ...
