from fastml._core.inputs.arrays import Array
from fastml._kernels.tree_plan import Cutter, Plan

class Grove:
    def __init__(
        self, plan: Plan, cutter_class: type[Cutter], n_trees: int, threads: int
    ) -> None: ...
    def grow(self, seeds: Array, weights: Array, columns: Array, shared: bool) -> Array: ...
