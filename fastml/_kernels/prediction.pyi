from fastml._core.inputs.arrays import Array, Matrix
from fastml._kernels.crowns import Crowns
from fastml._kernels.splits import Splits

VECTOR_BYTES: int
TILE_BYTES: int

def predict(
    splits: Splits,
    crowns: Crowns | None,
    X: Matrix,
    start: Array | None,
    out: Array,
    n_trees: int,
    batch_rows: int,
    threads: int,
    places: Array | None,
    n_columns: int,
    by_columns: bool,
) -> None: ...
