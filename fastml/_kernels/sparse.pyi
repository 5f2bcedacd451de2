from fastml._core.inputs.arrays import Array, Matrix

def fill_norms(X: Matrix, term: int, power: float, out: Array) -> None: ...
def fill_block(
    Q: Matrix,
    X: Matrix,
    by_column: Matrix,
    norms: Array,
    out: Array,
    term: int,
    power: float,
    root: bool,
    threads: int,
) -> None: ...
