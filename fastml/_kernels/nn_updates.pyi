from fastml._core.inputs.arrays import Array

class Updater:
    _kind: int
    learning_rate: float
    _first_decay: float
    _second_decay: float
    _epsilon: float
    iterations: int
    def _apply(self, parameters: list[Parameter], gradients: list[Array]) -> None: ...

class Parameter:
    learns: bool
    def __init__(
        self,
        storage: Array,
        pitch: int,
        l2: float = 0,
        updater: Updater | None = None,
        moments: Array | None = None,
    ) -> None: ...
