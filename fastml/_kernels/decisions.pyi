from fastml._core.inputs.arrays import Array, Matrix
from fastml._kernels.banks import Bank

def fill_decisions(
    bank: Bank,
    Q: Matrix,
    weights: Array,
    counts: Array,
    intercepts: Array,
    out: Array,
    threads: int,
) -> None: ...
def count_votes(decisions: Array, out: Array, graded: bool, threads: int) -> None: ...
