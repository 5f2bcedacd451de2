from fastml._core.arrays import Matrix

class Rows:
    def __init__(self, X: Matrix) -> None: ...
