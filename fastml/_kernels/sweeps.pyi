from fastml._core.inputs.arrays import Array
from fastml._kernels.rows import Rows

def sweep_products(
    products: Array,
    pulls: Array,
    w: Array,
    orders: Array,
    trail: Array,
    l1: float,
    l2: float,
    positive: bool,
) -> None: ...
def sweep_columns(
    columns: Rows,
    squares: Array,
    means: Array,
    weight: float,
    r: Array,
    w: Array,
    orders: Array,
    trail: Array,
    l1: float,
    l2: float,
    positive: bool,
) -> None: ...
