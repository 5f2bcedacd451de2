from collections.abc import Callable

from fastml._core.inputs.arrays import Array

LEAF_SIZE: int

class Density:
    def __init__(
        self,
        tree: tuple[Array, Array, Array, Array, int],
        weights: Array | None,
        term: int,
        power: Array,
        radius: float,
        threads: int,
    ) -> None: ...
    def join_cores(
        self, least: float, core: Array, parents: Array, advance: Callable[[int], None]
    ) -> None: ...
    def attach_borders(self, firsts: Array, advance: Callable[[int], None]) -> None: ...
