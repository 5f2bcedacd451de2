from fastml._kernels.nn_stage import Stage

class Noise(Stage):
    def __init__(self, width: int, deviation: float, seed: int) -> None: ...

class Contrast(Stage):
    def __init__(
        self,
        shape: tuple[int, ...],
        gains: tuple[float, float],
        value_range: tuple[float, float],
        seed: int,
    ) -> None: ...

class Blur(Stage):
    def __init__(
        self,
        shape: tuple[int, ...],
        chance: float,
        size: tuple[int, ...],
        sigmas: tuple[float, float],
        value_range: tuple[float, float],
        seed: int,
    ) -> None: ...
