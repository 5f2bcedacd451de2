"""The rules of the race: who counts, and what fastml's ratio is."""

from dataclasses import dataclass

from .job import FASTML


@dataclass(frozen=True)
class Finish:
    seconds: float
    quality: float


class Standings:
    """One job's finishes, by entrant, in the job's order."""

    def __init__(self, slack):
        self.slack = slack
        self.finishes = {}

    @property
    def peers(self):
        return [name for name in self.finishes if name != FASTML]

    def counts(self, name):
        """Whether the entrant's quality is within the slack of the first peer to finish."""
        bar = self.finishes[self.peers[0]].quality
        return self.finishes[name].quality <= bar + self.slack * abs(bar)

    def rival(self):
        """The fastest peer that counts, or None."""
        counting = filter(self.counts, self.peers)
        return min(counting, key=lambda name: self.finishes[name].seconds, default=None)

    def ratio(self):
        """The rival's time over fastml's, or None unless both finished and count."""
        rival = self.rival()
        if rival is None or FASTML not in self.finishes or not self.counts(FASTML):
            return None
        return self.finishes[rival].seconds / self.finishes[FASTML].seconds
