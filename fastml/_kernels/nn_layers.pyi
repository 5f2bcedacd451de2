from fastml._kernels.nn_stage import Stage
from fastml._kernels.nn_updates import Parameter

class Dropout(Stage):
    def __init__(self, width: int, rate: float, seed: int) -> None: ...

class Normalization(Stage):
    def __init__(
        self,
        parameters: list[Parameter],
        groups: int,
        width: int,
        momentum: float,
        epsilon: float,
        of_batch: bool,
    ) -> None: ...

class Embedding(Stage):
    def __init__(
        self, table: Parameter, length: int, height: int, width: int, name: str
    ) -> None: ...
