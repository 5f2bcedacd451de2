from collections.abc import Iterable
from typing import Any

from fastml._core.inputs.arrays import Array
from fastml._kernels.merging import Clusters

class Centres(Clusters):
    def __init__(
        self, method: int, sizes: Array, tree: Any, term: int, members: Any = None
    ) -> None: ...
    def search(
        self, queries: Array, groups: Array, costs: Array, partners: Array, threads: int
    ) -> int: ...

def search_blocks(
    blocks: Iterable[tuple[Array, int, Array]],
    method: int,
    sizes: Array,
    groups: Array,
    costs: Array,
    partners: Array,
    threads: int,
) -> None: ...
def fill_between(
    members: tuple[Array, Array, Array, bool],
    first: int,
    stop: int,
    values: Array,
    offsets: Array,
    threads: int,
) -> None: ...
