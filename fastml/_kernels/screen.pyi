from fastml._core.inputs.arrays import Array
from fastml._kernels.matches import Matches

BLOCK_SIZE: int

def search(
    X: Array,
    next_copies: Array | None,
    tiles: tuple[int, Array, Array, Array, Array],
    Q: Array,
    order: Array,
    coded: tuple[Array, Array],
    scale: float,
    slack: float,
    cosine: bool,
    matches: Matches,
    threads: int,
) -> None: ...
