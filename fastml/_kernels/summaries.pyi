from fastml._core.arrays import Array

def fill_rows(
    members: tuple[Array, Array, Array, bool],
    first: int,
    stop: int,
    values: Array,
    offsets: Array,
    threads: int,
) -> None: ...
