"""What everything that draws, with Matplotlib or in text, shares."""

from typing import Any

# Neither Matplotlib's mathematics nor TeX may read the user's names.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def printable(text: str) -> str:
    """With an escape for each character that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def pyplot() -> Any:
    """``matplotlib.pyplot``, which is optional and so is imported only when something is drawn."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need Matplotlib, which is in fastml's 'plot' extra. Install that extra, or "
            "run: pip install matplotlib"
        ) from error
    return pyplot


def as_rgb(colour: Any) -> tuple[float, float, float]:
    """The red, green and blue, from 0 to 1, of a colour in any of Matplotlib's notations."""
    return pyplot().matplotlib.colors.to_rgb(colour)
