from fastml._core.inputs.arrays import Array, Matrix

def factor_pairs(width: int, count: int, distinct: bool) -> Array: ...
def expand_dense(X: Array, kept: Array, wanted: Array, out: Array, threads: int) -> None: ...
def expand_sparse(
    X: Matrix,
    lowest: int,
    highest: int,
    distinct: bool,
    bias: bool,
    most_terms: int,
    starts: Array,
    values: Array,
    columns: Array,
    threads: int,
) -> None: ...
