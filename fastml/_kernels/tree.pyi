from fastml._core.inputs.arrays import Array
from fastml._kernels.matches import Matches

def search(
    tree: tuple[Array, Array, Array, Array, int],
    Q: Array,
    order: Array,
    term: int,
    power: Array,
    matches: Matches,
    threads: int,
) -> int: ...
