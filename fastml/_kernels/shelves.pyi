from fastml._core.inputs.arrays import Array
from fastml._kernels.matches import Matches

class Shelves:
    def __init__(
        self, vectors: Array, biases: Array, starts: Array, members: Array, length: int
    ) -> None: ...
    def pack(
        self, first_panels: Array, panels: Array, lows: Array, steps: Array, threads: int
    ) -> None: ...

class Ranker:
    def __init__(
        self,
        users: Array,
        rows: Array,
        excluded: tuple[Array, Array],
        banned: Array | None,
        matches: Matches,
    ) -> None: ...
    def visit(self, table: Array, shelves: Shelves, threads: int) -> None: ...
