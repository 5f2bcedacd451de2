"""fastml's entrant in each job of the race."""

from ..jobs import JOBS
from .base import _Benchmark, generated, unit


class Jobs(_Benchmark):
    params = (list(JOBS),)
    param_names = ("job",)

    def setup(self, name):
        self.data = generated(JOBS[name].input)
        self.call = JOBS[name].fastml(self.data)

    @unit("the job's measure; lower is better")
    def track_quality(self, name):
        return JOBS[name].quality(self.data, self.call())
