from fastml._core.arrays import Array

def group_pairs(
    groups: Array, members: Array, values: Array, n_groups: int, threads: int
) -> tuple[Array, Array, Array]: ...
def regroup(
    starts: Array, members: Array, values: Array, n_members: int, threads: int
) -> tuple[Array, Array, Array]: ...
def merge_repeats(
    starts: Array, members: Array, values: Array, average: bool, threads: int
) -> tuple[Array, Array, Array]: ...
