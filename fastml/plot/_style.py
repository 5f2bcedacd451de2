"""The axes, colours, labels and legends of every plot."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import numpy as np

from fastml._core.drawing import AS_TEXT, pyplot
from fastml._core.inputs.arrays import Array

# Okabe and Ito's colours, which stay apart under each common kind of colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#F0E442")
BLUE, ORANGE, VERMILION = COLOURS[0], COLOURS[1], COLOURS[3]
GREY = "#999999"
# Colour never stands alone. The counts share no factor, so pairs are slow to repeat.
_MARKERS = "os^DvPX<>"
_DASHES = ("-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)))
_LONGEST_NAME = 32
MOST_IN_LEGEND = 16


def axes(ax: Any, xlabel: Any, ylabel: Any) -> Any:
    """The user's axes or those of a new figure, with labels."""
    if ax is None:
        ax = pyplot().subplots(layout="constrained")[1]
    elif not hasattr(ax, "set_xlabel"):
        raise TypeError(f"ax must be one Matplotlib Axes. Got {type(ax).__name__}.")
    ax.set_xlabel(short(xlabel, 2 * _LONGEST_NAME), **AS_TEXT)
    ax.set_ylabel(short(ylabel, 3 * _LONGEST_NAME // 2), **AS_TEXT)
    return ax


def short(name: Any, longest: int = _LONGEST_NAME) -> str:
    """One line. A long name loses its middle, as names mostly differ at an end."""
    text, half = " ".join(str(name).splitlines()), longest // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def short_apart(names: Iterable[Any], longest: int) -> list[str]:
    """Short names. Those that would become alike lose their common start, not their middle."""
    whole = [" ".join(str(name).splitlines()) for name in names]
    texts = [short(name, longest) for name in whole]
    alike = defaultdict(list)
    for index, text in enumerate(texts):
        alike[text].append(index)
    for indices in alike.values():
        if len(group := {whole[index] for index in indices}) > 1:
            differing = (i for i, chars in enumerate(zip_longest(*group)) if len(set(chars)) > 1)
            start = max(0, next(differing) - longest // 4)
            for index in indices:
                texts[index] = f"…{whole[index][start : start + longest - 2]}…"
    return texts


def ink(ax: Any) -> Any:
    """The colour of text, which suits the figure's background."""
    return ax.xaxis.label.get_color()


def extent(ax: Any) -> Any:
    """The width and height of the axes, in points."""
    return ax.get_window_extent().size * 72 / ax.figure.dpi


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def point_style(index: int) -> dict[str, Any]:
    return {"color": colour(index), "marker": _MARKERS[index % len(_MARKERS)]}


def line_style(index: int) -> dict[str, Any]:
    # Yellow is too pale for a thin line.
    return {"color": colour(index % (len(COLOURS) - 1)), "linestyle": _DASHES[index % len(_DASHES)]}


def next_line_style(ax: Any) -> dict[str, Any]:
    """A style unlike those of the curves already drawn, so that plots can share axes."""
    return line_style(sum(line.get_color() in COLOURS for line in ax.lines))


def entry(name: Any) -> str:
    """An artist's label. Matplotlib would leave out one that starts with an underscore."""
    text = short(name, 3 * _LONGEST_NAME // 2)
    return f" {text}" if text.startswith("_") or not text else text


def legend(ax: Any, title: Any = None, *, beside: bool = False, loc: str = "best") -> None:
    """List the labelled artists, `beside` the axes if the data fills them."""
    handles, labels = ax.get_legend_handles_labels()
    if not handles:
        return
    place: dict[str, Any] = {"loc": loc}
    if beside or len(handles) > len(COLOURS):
        place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}
        place["frameon"] = False
    title = None if title is None else short(title)
    box = ax.legend(handles, labels, title=title, fontsize="small", alignment="left", **place)
    for text in *box.get_texts(), box.get_title():
        text.set(text=text.get_text().removeprefix(" "), **AS_TEXT)
    for handle in box.legend_handles:
        if hasattr(handle, "set_sizes"):
            handle.set(sizes=[30], alpha=1)


def note(ax: Any, *remarks: str) -> None:
    """Say above the axes what has been left out. The middle title stays free for the user."""
    text = sentence("; ".join(filter(None, remarks)))
    ax.set_title(text, loc="left", size="small", **AS_TEXT)


def name_ticks(
    axis: Any, places: Iterable[float], names: Iterable[Any], longest: int = 22, **style: Any
) -> None:
    """Put a name at each place, slanting those that would collide along the bottom."""
    texts = short_apart(names, longest)
    if axis.axis_name == "x" and len(texts) * (1 + max(map(len, texts))) > 60:
        slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        style |= slanted if len(texts) <= 12 else {"rotation": 90}
    axis.set_ticks(list(places), texts, **AS_TEXT, **style)


def whole_ticks(axis: Any) -> None:
    axis.get_major_locator().set_params(integer=True, min_n_ticks=1)


def fit_scale(ax: Any, values: Array) -> None:
    """Make the vertical axis logarithmic if these are positive and span a hundredfold."""
    values = values[np.isfinite(values)]
    wide = len(values) and 0 < 100 * values.min() < values.max()
    ax.set_yscale("log" if wide else "linear")


def mark(ax: Any, x: float, y: float, label: str) -> None:
    """Ring the chosen point of a curve."""
    ring = {"markersize": 12, "markerfacecolor": "none", "markeredgewidth": 1.5}
    ax.plot(x, y, "o", color=ink(ax), label=entry(label), zorder=4, **ring)


def contrasting(image: Any) -> Array:
    """For each cell of an image, black or white, whichever shows better on it."""
    lightness = image.to_rgba(image.get_array())[..., :3] @ [0.299, 0.587, 0.114]
    return np.where(lightness > 0.5, "black", "white")


def write_in_cells(ax: Any, image: Any, texts: Array, width: float, drop: Any = 0.0) -> bool:
    """Write `drop` below the middles of cells so many points wide, if it could be read."""
    # A letter's width is about 0.65 of the font's size.
    if (size := min(width / (0.65 * max(2, np.strings.str_len(texts).max())), 11)) < 5:
        return False
    colours, drops = contrasting(image), np.broadcast_to(drop, texts.shape)
    for row, column in np.argwhere(texts != ""):
        look = {"color": colours[row, column], "size": size, "ha": "center", "va": "center"}
        ax.text(column, row + drops[row, column], str(texts[row, column]), **look, **AS_TEXT)
    return True
