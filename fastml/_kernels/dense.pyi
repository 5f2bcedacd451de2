from fastml._core.inputs.arrays import Array

NARROW_WIDTH: int

def fill_tiles(
    Q: Array, X: Array, out: Array, term: int, power: Array, root: bool, threads: int
) -> None: ...
def fill_pairs(Q: Array, X: Array, out: Array, cosine: bool, threads: int) -> None: ...
