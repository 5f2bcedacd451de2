from fastml._core.inputs.arrays import Array

class Matches:
    distances: Array
    indices: Array
    counts: Array
    offsets: Array
    @staticmethod
    def nearest(distances: Array, indices: Array, own_row: int | None, threads: int) -> Matches: ...
    @staticmethod
    def within(radius: float, room: Array, own_row: int | None) -> Matches: ...
    def sort(self, by_distance: bool, threads: int) -> None: ...
