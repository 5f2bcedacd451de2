from fastml._core.inputs.arrays import Array
from fastml._kernels.nn_stage import Stage
from fastml._kernels.nn_updates import Parameter

class TapConvolution(Stage):
    def __init__(
        self,
        kernel: Parameter,
        bias: Parameter | None,
        channels: int,
        filters: int,
        pixels: int,
        starts: Array,
        sources: Array,
        targets: Array,
    ) -> None: ...
