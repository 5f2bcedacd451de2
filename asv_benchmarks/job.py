"""What a job is."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .inputs import Input

FASTML = "fastml"

# Does what is not timed (imports, conversions, compiling) and returns the call that is.
Entrant = Callable[[Input], Callable[[], Any]]


@dataclass(frozen=True)
class Job:
    """One task, the ways to do it, and how their results are judged."""

    name: str
    input: Callable[[Path | None], Input]
    fastml: Entrant
    # The first sets the quality that the others, and fastml, must reach.
    peers: dict[str, Entrant]
    # Of the timed call's result. Lower is better, and the name labels it in reports.
    quality: Callable[[Input, Any], float]
    # The fraction by which a quality may be worse than the first peer's.
    slack: float = 0
    target: float = 2
    in_mean: bool = True

    @property
    def entrants(self):
        return {**self.peers, FASTML: self.fastml}
