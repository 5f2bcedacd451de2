from fastml._core.arrays import Array
from fastml._kernels.matches import Matches

PANEL_ROWS: int
TILE_SIZE: int
BLOCK_SIZE: int
KEY_WIDTH: int

def search(
    X: Array,
    ids: Array,
    panels: Array,
    offsets: Array,
    boxes: Array,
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
