from fastml._core.inputs.arrays import Array

def close_integers(keys: Array, n_slots: int, threads: int) -> Array | None: ...
def distinct_records(labels: Array, room: int) -> tuple[Array, Array] | None: ...
def look_up(keys: Array, table: Array, threads: int) -> Array: ...
def tally(
    left: Array,
    left_table: Array,
    right: Array,
    right_table: Array,
    shape: tuple[int, int],
    weights: Array | None,
    threads: int,
) -> Array: ...
