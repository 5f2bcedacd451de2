from fastml._kernels.nn_stage import Stage

class Warp(Stage):
    def __init__(
        self,
        shape: tuple[int, ...],
        motion: int,
        first: tuple[float, float],
        second: tuple[float, float] | None,
        fill_mode: int,
        fill_value: float,
        bilinear: bool,
        seed: int,
    ) -> None: ...
