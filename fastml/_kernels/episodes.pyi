from collections.abc import Callable
from typing import Any

from fastml._core.inputs.arrays import Array

class World: ...

class TableWorld(World):
    def __init__(
        self,
        first: tuple[Array, Array, Array],
        lottery: tuple[Array, Array, Array],
        rewards: Array,
        ends: Array,
        n_actions: int,
    ) -> None: ...

class FunctionWorld(World):
    def __init__(
        self,
        first: tuple[Array, Array, Array],
        cfunc: Any,
        checked: Callable[[int, int, float], tuple[int, float, bool]],
        n_states: int,
    ) -> None: ...

class PythonWorld(World):
    def __init__(
        self, reset: Callable[[], int], step: Callable[[int], tuple[int, float, bool, bool]]
    ) -> None: ...

class Learner:
    def __init__(
        self,
        world: World,
        q: Array,
        visits: Array,
        gamma: float,
        rate: float,
        decay: float,
        exploration: tuple[float, float, int],
        longest: int,
        seed: int,
    ) -> None: ...
    def learn(self, first: int, last: int) -> tuple[Array, Array]: ...
