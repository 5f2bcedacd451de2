"""One description of a report, laid out as plain text or as HTML."""

import textwrap
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from fastml._core.drawing import printable

_WIDTH, _LONGEST_CELL = 88, 72


class Heading(NamedTuple):
    text: str


class Bullets(NamedTuple):
    items: Sequence[str]


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    align: str  # "<" or ">" for each column


Part = Heading | Bullets | Table | str


def show(value: Any) -> str:
    """A value as one short line, with no character that a terminal would act on."""
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim):
        text = f"[{', '.join(map(show, value[:_LONGEST_CELL]))}]"
    elif isinstance(value, dict):
        return ", ".join(f"{show(name)}={show(each)}" for name, each in value.items())
    elif isinstance(value, (float, np.floating)):
        text = f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e9 else f"{value:.4g}"
    else:
        text = printable(" ".join(str(value).split()))
    if len(text) <= _LONGEST_CELL:
        return text
    return f"{text[: _LONGEST_CELL // 2]}...{text[3 - _LONGEST_CELL // 2 :]}"


class Report:
    """A result that shows its `_parts`."""

    def _parts(self) -> Iterator[Part]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "".join(map(_as_text, self._parts())).strip("\n")

    def _repr_html_(self) -> str:
        # The classes keep MathJax from reading the text between two dollar signs as a formula.
        opening = '<div class="tex2jax_ignore mathjax_ignore" style="max-width:48em">'
        return f"{opening}{''.join(map(_as_html, self._parts()))}</div>"


def _as_text(part: Part) -> str:
    if isinstance(part, Heading):
        return f"\n{printable(part.text)}\n"
    if isinstance(part, Bullets):
        return "".join(_wrapped(item, "  - ") for item in part.items)
    if isinstance(part, str):
        return _wrapped(part, "  ")
    lines = [[show(cell) for cell in row] for row in (part.columns, *part.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "".join(f"  {{:{side}{size}}}" for side, size in zip(part.align, widths, strict=True))
    return "".join(f"  {layout.format(*line)}".rstrip() + "\n" for line in lines)


def _wrapped(text: str, lead: str) -> str:
    wrapper = textwrap.TextWrapper(_WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead))
    return wrapper.fill(printable(text)) + "\n"


def _as_html(part: Part) -> str:
    if isinstance(part, Heading):
        return f'<p style="margin:1em 0 .3em"><strong>{escape(part.text)}</strong></p>'
    if isinstance(part, Bullets):
        items = "".join(f"<li>{escape(item)}</li>" for item in part.items)
        return f'<ul style="margin:.3em 0">{items}</ul>'
    if isinstance(part, str):
        return f'<p style="margin:.3em 0">{escape(part)}</p>'
    body = "".join(_html_row("td", row, part.align) for row in part.rows)
    head = _html_row("th", part.columns, part.align)
    return f'<table style="margin:.3em 0"><thead>{head}</thead><tbody>{body}</tbody></table>'


def _html_row(tag: str, row: Sequence[Any], align: str) -> str:
    sides = ("left" if side == "<" else "right" for side in align)
    cells = (
        f'<{tag} style="text-align:{side};padding:.15em .7em">{escape(show(cell))}</{tag}>'
        for cell, side in zip(row, sides, strict=True)
    )
    return f"<tr>{''.join(cells)}</tr>"
