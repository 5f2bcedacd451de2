from fastml._core.inputs.arrays import Array
from fastml._kernels.nn_stage import Stage

class Pooling(Stage):
    def __init__(self, places: Array, channels: int) -> None: ...
