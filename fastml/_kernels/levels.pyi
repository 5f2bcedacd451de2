from fastml._core.inputs.arrays import Array

SPARE_ROWS: int
MOST_CHILDREN: int
COPIES_LINK: int
UNUSED_LINK: int

class Levels:
    def __init__(self, columns: Array, ids: Array, leaf_size: int) -> None: ...
    def fill(self, spans: Array, boxes: Array, children: Array, threads: int) -> None: ...
    def distribute(self, X: Array, sample: Levels, threads: int) -> Array: ...
