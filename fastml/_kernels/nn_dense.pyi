from fastml._kernels.nn_stage import Stage
from fastml._kernels.nn_updates import Parameter

class Dense(Stage):
    def __init__(
        self, kernel: Parameter, bias: Parameter | None, groups: int, depth: int, units: int
    ) -> None: ...

class SparseDense(Stage):
    def __init__(self, dense: Dense) -> None: ...

class Softmax(Stage):
    def __init__(self, groups: int, width: int) -> None: ...

class Regroup(Stage):
    def __init__(self, groups: int, width: int, spread: bool) -> None: ...
