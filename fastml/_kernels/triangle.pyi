from fastml._core.inputs.arrays import Array
from fastml._kernels.merging import Clusters

class Triangle(Clusters):
    def __init__(
        self, method: int, values: Array, offsets: Array, sizes: Array | None = None
    ) -> None: ...
    def search(self, groups: Array, merges: Array, threads: int) -> tuple[Array, Array]: ...
