from fastml._core.inputs.arrays import Array
from fastml._kernels.tree_growth import Grove

def write_trees(
    grove: Grove, arrays: dict[str, Array], node_starts: Array, code_starts: Array
) -> None: ...
