from fastml._kernels.nn_stage import Stage

class End(Stage):
    target_width: int
    def __init__(self, outputs: int, target_width: int = 0) -> None: ...

class Elementwise(End):
    def __init__(self, outputs: int, kind: int, scale: float, squash: bool) -> None: ...

class Categorical(End):
    def __init__(self, outputs: int, labelled: bool, of_logits: bool, squash: bool) -> None: ...
