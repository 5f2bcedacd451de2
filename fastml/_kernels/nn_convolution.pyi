from fastml._core.inputs.arrays import Array
from fastml._kernels.nn_stage import Stage
from fastml._kernels.nn_updates import Parameter

class Convolution(Stage):
    window: int
    def __init__(
        self,
        kernel: Parameter,
        bias: Parameter | None,
        filters: int,
        origins: Array,
        offsets: Array,
        run: int,
        layout: tuple[int, int, int, int, int],
    ) -> None: ...
    def pool(self, windows: Array) -> None: ...
