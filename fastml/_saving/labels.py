"""The kinds of label that JSON lacks. Each is written as plain parts, under its type's name."""

import datetime
import decimal
import importlib
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


def pandas() -> Any:
    """It is optional, and is imported only for a model that holds one of its objects."""
    return importlib.import_module("pandas")


def _with_zone(moment: Any) -> str:
    """ISO 8601, with any zone's name as in RFC 9557: 2020-01-02T03:00:00+01:00[Europe/Paris]."""
    name = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
    return moment.isoformat() + (f"[{name}]" if name else "")


def _in_zone(text: str, read: Callable[[str], Any]) -> Any:
    text, _, name = text.removesuffix("]").partition("[")
    try:
        return read(text).astimezone(zoneinfo.ZoneInfo(name)) if name else read(text)
    except zoneinfo.ZoneInfoNotFoundError:
        return read(text)  # The offset gives the same instant.


class Label(NamedTuple):
    package: str
    parts_of: Callable[[Any], Any]
    build: Callable[[Any], Any]


LABELS = {
    "bytes": Label("builtins", bytes.hex, bytes.fromhex),
    "Decimal": Label("decimal", str, decimal.Decimal),
    "UUID": Label("uuid", str, uuid.UUID),
    "date": Label("datetime", datetime.date.isoformat, datetime.date.fromisoformat),
    "time": Label("datetime", datetime.time.isoformat, datetime.time.fromisoformat),
    "datetime": Label(
        "datetime", _with_zone, lambda text: _in_zone(text, datetime.datetime.fromisoformat)
    ),
    "timedelta": Label(
        "datetime",
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    "Timestamp": Label(
        "pandas",
        lambda moment: [_with_zone(moment), moment.unit],
        lambda parts: _in_zone(parts[0], pandas().Timestamp).as_unit(parts[1]),
    ),
    "Timedelta": Label(
        "pandas",
        lambda span: [int(span.to_timedelta64().view(np.int64)), span.unit],
        lambda parts: pandas().Timedelta(np.timedelta64(*parts)),
    ),
    "Period": Label(
        "pandas",
        lambda period: [period.ordinal, period.freqstr],
        lambda parts: pandas().Period(ordinal=parts[0], freq=parts[1]),
    ),
    "Interval": Label(
        "pandas",
        lambda interval: [interval.left, interval.right, interval.closed],
        lambda parts: pandas().Interval(*parts),
    ),
}


def label_of(kind: type) -> Label | None:
    label = LABELS.get(kind.__name__)
    return label if label and label.package == kind.__module__.partition(".")[0] else None
