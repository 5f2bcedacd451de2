from fastml._core.inputs.arrays import Array
from fastml._kernels.nn_network import Network
from fastml._kernels.nn_updates import Parameter

class Replay:
    filled: int
    newest: int
    seen: int
    scale: Array
    forbidden: Array | None
    def __init__(
        self,
        observations: Array,
        actions: Array,
        rewards: Array,
        fates: Array,
        filled: int,
        moments: Array | None,
        seen: int,
        states: int,
    ) -> None: ...
    def observe(self, observation: Array, terminal: bool) -> bool: ...
    def reward(self, reward: float) -> None: ...

class Learner:
    def __init__(
        self,
        replay: Replay,
        online: Network,
        target: Network,
        pairs: list[tuple[Parameter, Parameter]],
        gamma: float,
        lookahead: int,
        double_q: bool,
        seed: int,
    ) -> None: ...
    def act(self, epsilon: float) -> int: ...
    def update(self, tau: float) -> float: ...
