from fastml._core.inputs.arrays import Array, Matrix

def fill_scores(
    X: Matrix,
    coef: Array,
    intercept: Array,
    out: Array,
    threads: int,
    probabilities: bool = False,
    one_vs_rest: bool = False,
    logs: bool = False,
    by_blas: bool = False,
) -> bool: ...
