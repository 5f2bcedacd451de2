from fastml._core.inputs.arrays import Array

PANEL_WIDTH: int

def fill_top(
    catalogue: tuple[Array, Array, Array, Array, Array],
    users: Array,
    rows: Array,
    starts: Array,
    members: Array,
    banned: Array | None,
    items: Array,
    scores: Array,
    threads: int,
) -> None: ...
def fill_products(
    left: Array, users: Array, right: Array, items: Array, out: Array, threads: int
) -> None: ...
