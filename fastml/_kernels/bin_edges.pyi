from fastml._core.inputs.arrays import Array

def take_columns(X: Array, rows: Array, out: Array) -> None: ...
def place_edges(
    values: Array,
    weights: Array | None,
    starts: Array,
    zeros: Array,
    max_bins: int,
    edge_starts: Array,
    edges: Array,
    n_edges: Array,
    has_missing: Array,
    use_all_bins: bool,
) -> None: ...
def code_columns(
    values: Array, starts: Array, edges: Array, edge_starts: Array, n_edges: Array, out: Array
) -> None: ...
