from fastml._core.inputs.arrays import Array
from fastml._kernels.merging import Clusters

class Graph(Clusters):
    def __init__(self, method: int, edges: Array, distances: Array, centres: Array) -> None: ...
