from fastml._core.inputs.arrays import Matrix
from fastml._kernels.matches import Matches

def offer_block(
    block: Matrix, first_query: int, first_row: int, matches: Matches, threads: int
) -> None: ...
