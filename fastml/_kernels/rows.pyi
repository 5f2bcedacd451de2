from fastml._core.inputs.arrays import Matrix

class Rows:
    def __init__(self, X: Matrix) -> None: ...
