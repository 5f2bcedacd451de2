from fastml._core.inputs.arrays import Array

def error_sums(
    truth: Array, guess: Array, weights: Array | None, squared: bool, threads: int
) -> Array: ...
