from fastml._core.inputs.arrays import Array

def fill_first_matches(
    X: Array, features: Array, tests: Array, ends: Array, out: Array, threads: int
) -> None: ...
