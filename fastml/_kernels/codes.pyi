from fastml._core.inputs.arrays import Array

RADIUS: int
TILE_SIZE: int
KEY_WIDTH: int

class Encoder:
    slack: float
    def __init__(
        self, X: Array, origin: Array, scale: float, basis: Array | None, cosine: bool
    ) -> None: ...
    def encode(self, threads: int) -> tuple[Array, Array]: ...
    def pack(self, order: Array, threads: int) -> tuple[int, Array, Array, Array, Array]: ...
