from fastml._core.arrays import Array
from fastml._kernels.matches import Matches

class Ranker:
    def __init__(
        self,
        users: Array,
        slack: Array,
        vectors: Array,
        biases: Array,
        rows: Array,
        excluded: tuple[Array, Array],
        banned: Array | None,
        matches: Matches,
        threads: int,
    ) -> None: ...
    def visit(self, visits: Array, starts: Array, members: Array, length: int) -> None: ...
