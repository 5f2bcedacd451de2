"""An environment that is one function of the user's, which Numba compiles."""

import inspect
import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any

from fastml._core.inputs.arrays import Data
from fastml._core.rules import FUNCTION, integer
from fastml._core.runtime.compiling import CompilationError, compile_function
from fastml._kernels.episodes import FunctionWorld, World
from fastml.rl._environment import Environment
from fastml.rl._names import Names
from fastml.rl._spaces import checked_reward


def _step_function(call: Any) -> Any:
    """Wrap a jitted step as ``StepFunction``, in src_ext/fastml/_kernels/episodes.pyx."""
    import numba
    from numba import types

    whole, real = types.intp, types.float64

    @numba.njit(types.Tuple((whole, real, types.boolean))(whole, whole, real))
    def typed(state: int, action: int, chance: float) -> tuple[int, float, bool]:
        reached, reward, ended = call(state, action, chance)
        # An operation on bits refuses a float, which a conversion would cut short.
        return reached | 0, float(reward), bool(ended)

    @numba.cfunc(types.intc(whole, whole, real, types.CPointer(whole), types.CPointer(real)))
    def step_function(state: int, action: int, chance: float, reached: Any, reward: Any) -> int:
        try:
            reached[0], reward[0], ended = typed(state, action, chance)
        except Exception:
            return -1
        return 1 if ended else 0

    return step_function


class FunctionEnv(Environment):
    """An environment whose steps are a plain function, so that `QLearning` can compile it.

    Parameters
    ----------
    step : function
        ``step(state, action, chance)`` returns ``(next_state, reward, terminated)``. `chance` is
        a fresh uniform number in [0, 1), from which any randomness must come. A function that
        Numba cannot compile is called through Python, with a warning.
    n_states, n_actions : int
        States and actions are the whole numbers below these.
    start : int, dict or array of probabilities, default=0
        Where episodes begin. None is any state, with equal chances.
    max_steps : int, optional
        An episode is truncated after this many steps.

    Examples
    --------
    >>> from fastml.rl import FunctionEnv, QLearning
    >>> def step(state, action, chance):
    ...     state = max(state + (1 if action == 1 else -1), 0)
    ...     return state, -1.0, state == 3
    >>> corridor = FunctionEnv(step, n_states=4, n_actions=2)
    >>> QLearning(random_state=0).fit(corridor, n_steps=1000).greedy_path(corridor)
    [0, 1, 2, 3]
    """

    def __init__(
        self,
        step: Callable[[int, int, float], tuple[int, float, bool]],
        n_states: int,
        n_actions: int,
        *,
        start: Data = 0,
        max_steps: int | None = None,
    ) -> None:
        FUNCTION.check(step, "step", "FunctionEnv")
        integer(1).check(n_states, "n_states", "FunctionEnv")
        integer(1).check(n_actions, "n_actions", "FunctionEnv")
        try:
            inspect.signature(step).bind(0, 0, 0.0)
        except TypeError as error:
            raise TypeError(f"step must take (state, action, chance): {error}.") from None
        states, actions = Names(None, n_states, "state"), Names(None, n_actions, "action")
        super().__init__(states, actions, start, max_steps)
        self._function = step

    def _move(self, state: int, action: int, chance: float) -> tuple[int, float, bool]:
        result = self._function(state, action, chance)
        if not (
            isinstance(result, (tuple, list))
            and len(result) == 3
            and isinstance(result[0], (int, Integral))
            and 0 <= result[0] < self.n_states
        ):
            raise ValueError(
                f"step({state}, {action}, {chance}) returned {result!r}. It must return "
                f"(next_state, reward, terminated), with a whole state below {self.n_states}."
            )
        return int(result[0]), checked_reward(result[1]), bool(result[2])

    def _world(self) -> World:
        try:
            compiled = compile_function(self._function, 3, {}, _step_function)
        except CompilationError as error:
            compiled = None
            warnings.warn(
                f"The step function {getattr(self._function, '__name__', self._function)!r} "
                f"will be slow, because it has to be called through Python: {error}",
                RuntimeWarning,
                stacklevel=2,
            )
        return FunctionWorld(self._first, compiled, self._move, self.n_states)
