"""What an agent has learnt: its policy on a grid, and its returns."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.rules import NONE, integer
from fastml.plot._models import step_with
from fastml.plot._points import sample
from fastml.plot._style import (
    axes,
    contrasting,
    entry,
    extent,
    legend,
    next_line_style,
    note,
    whole_ticks,
    write_in_cells,
)

# Across and down, in the order of `MDP.from_grid` and of FrozenLake.
_ARROWS = {"left": (-1, 0), "down": (0, 1), "right": (1, 0), "up": (0, -1)}
_MOST_ARROWS_ACROSS = 30
_BLANK, _WALL = "#DDDDDD", "#333333"


class _Policy(NamedTuple):
    """Each state's action values, whether its best action means anything, and any map."""

    q: Array
    best: Array
    acts: Array
    grid: Array | None


def _read_policy(model: Any) -> _Policy:
    step_with(model, "q_ q", "a fitted QLearning or the result of MDP.solve")
    if hasattr(model, "q_"):
        return _Policy(model.q_, model.q_.argmax(axis=1), model.visits_.any(axis=1), model.grid_)
    return _Policy(model.q, model.policy, ~model.terminal, model.grid)


def _letters(grid: Any, n_states: int) -> Array:
    """The map, from its rows, or blank from a shape."""
    if not hasattr(grid, "__len__"):
        raise ValueError("These states did not come from a map. Pass a map or a shape as grid.")
    if len(grid) == 2 and all(map(integer(1).accepts, grid)):
        letters = np.broadcast_to("", tuple(grid))
    else:
        rows = [list(row) for row in (grid.split() if isinstance(grid, str) else grid)]
        if len(set(map(len, rows))) != 1:
            raise ValueError("grid needs rows that are all of one length.")
        letters = np.array(rows)
    if letters.size != n_states:
        raise ValueError(f"grid has the shape {letters.shape}, but there are {n_states} states.")
    return letters.astype(str)


def _arrows(actions: Any, count: int) -> Array:
    if isinstance(actions, range) and count == len(_ARROWS):
        actions = list(_ARROWS)
    if len(actions) != count or not all(action in _ARROWS for action in actions):
        raise ValueError(
            f"Pass actions, with the direction of each of the {count} actions: one of "
            f"{list(_ARROWS)}. Got {list(actions)[:20]}."
        )
    return np.array([_ARROWS[action] for action in actions])


def grid_policy(
    model: Any, grid: Any = None, *, actions: Sequence[str] | None = None, ax: Any = None
) -> Any:
    """Shade each cell by its value, and draw an arrow for its best action.

    A cell where episodes end, or which the agent never left, has no arrow.

    Parameters
    ----------
    model : result of `fastml.rl.MDP.solve`, or fitted `fastml.rl.QLearning`
        Its states are the cells, row by row.
    grid : map or pair of int, optional
        A map such as `MDP.from_grid` takes, or the numbers of rows and columns. By default the map
        of the MDP, or of FrozenLake.
    actions : list of "left", "down", "right" or "up", optional
        Each action's direction. By default the MDP's names, or without names that order, which is
        FrozenLake's.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastml import plot, rl
    >>> solution = rl.MDP.from_grid(["S.G"], gamma=0.5).solve()
    >>> [text.get_text() for text in plot.grid_policy(solution).texts]
    ['0.5', '1', 'S', 'G']
    """
    q, best, acts, known = _read_policy(model)
    letters = _letters(known if grid is None else grid, len(q))
    named = getattr(model, "actions", range(q.shape[1])) if actions is None else actions
    arrows = _arrows(named, q.shape[1])[best].reshape(*letters.shape, 2)
    values, acts = q.max(axis=1).reshape(letters.shape), acts.reshape(letters.shape)

    ax = axes(ax, "Column", "Row")
    from matplotlib import colormaps, colors

    walls = letters == "#"
    shaded = np.ma.masked_where(walls | (~acts & (values == 0)), values)
    image = ax.imshow(shaded, colormaps["viridis"].with_extremes(bad=_BLANK))
    ax.imshow(np.ma.masked_where(~walls, walls), colors.ListedColormap([_WALL]))
    ax.figure.colorbar(
        image, ax=ax, label="Value", shrink=np.clip(np.divide(*letters.shape), 0.4, 0.9)
    )
    for axis in ax.xaxis, ax.yaxis:
        whole_ticks(axis)
    step = math.ceil(max(letters.shape) / _MOST_ARROWS_ACROSS)
    rows, columns = step * np.argwhere(acts[::step, ::step]).T
    length = 0.35 if step == 1 and _caption(ax, image, letters, acts) else 0.7 * step
    look = {"angles": "xy", "scale_units": "xy", "scale": 1 / length, "pivot": "middle"}
    look |= {"units": "x", "width": length / 8, "headwidth": 4, "headlength": 4}
    look |= {"headaxislength": 4, "color": contrasting(image)[rows, columns]}
    ax.quiver(columns, rows, *arrows[rows, columns].T, **look)
    note(ax, f"Arrows in one row and column of every {step}" if step > 1 else "")
    return ax


def _caption(ax: Any, image: Any, letters: Array, acts: Array) -> bool:
    """Write each value below its cell's arrow, and each letter above. Say if there was room."""
    width, values = 0.7 * min(extent(ax) / letters.shape[::-1]), image.get_array()
    numbers = np.where(np.ma.getmaskarray(values), "", np.char.mod("%.3g", values.filled(0)))
    # A line of text must fit under an arrow, however short its numbers are.
    share = min(1, np.strings.str_len(numbers).max() / 4)
    written = write_in_cells(ax, image, numbers, share * width, 0.33)
    alone = ~acts & (numbers == "")
    letters = np.where(np.isin(letters, [".", "#"]) | ~(alone | written), "", letters)
    write_in_cells(ax, image, letters, max(width / 2, 8), np.where(alone, 0, -0.33))
    return written


def episode_returns(
    model: Any, *, window: int | None = None, label: str | None = None, ax: Any = None
) -> Any:
    """Draw each episode's return, and their moving mean.

    Parameters
    ----------
    model : fitted agent, or array of shape (n_episodes,)
        `QLearning` or `DQN`, whose ``returns_`` are drawn, or a result of their ``evaluate``.
    window : int, optional
        The number of episodes in each mean, fewer at the start. By default a twentieth of them.
    label : str, optional
        The agent's name in the legend, for when several share the axes.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastml import plot
    >>> plot.episode_returns([0, 2, 4, 10], window=2).lines[0].get_ydata().tolist()
    [0.0, 1.0, 3.0, 7.0]
    """
    (NONE | integer(1)).check(window, "window", "episode_returns")
    if not np.iterable(model):
        model = step_with(model, "returns_", "a fitted agent or an array of returns").model.returns_
    returns = np.asarray(model, np.float64)
    if returns.ndim != 1 or not len(returns) or not np.isfinite(returns).all():
        raise ValueError(
            f"This plot needs a finite return for each of one or more episodes. Got the shape "
            f"{returns.shape}. If no episode ended, train for longer."
        )
    window = min(window or math.ceil(len(returns) / 20), len(returns))
    episodes, sums = np.arange(1, len(returns) + 1), returns.cumsum()
    sums[window:] = sums[window:] - sums[:-window]
    means = sums / np.minimum(episodes, window)

    ax = axes(ax, "Episode", "Return")
    style, drawn = next_line_style(ax), sample(len(returns))
    faint = {
        "color": style["color"],
        "alpha": 0.3 if len(returns) < 1000 else 0.08,
        "s": 9,
        "linewidths": 0,
    }
    ax.scatter(episodes[drawn.rows], returns[drawn.rows], **faint)
    name = f"Mean of the last {window:,}" if label is None else label
    ax.plot(episodes, means, label=entry(name), lw=2, **style)
    whole_ticks(ax.xaxis)
    rose_early = means[len(means) // 2] > (means.min() + means.max()) / 2
    legend(ax, loc="lower right" if rose_early else "upper left")
    note(ax, drawn.remark.replace("rows", "episodes as dots"))
    return ax
