"""Writing and reading the file of a forest."""

import tempfile
from pathlib import Path

import numpy as np

import fastml

from .base import _Benchmark


class Save(_Benchmark):
    def setup(self):
        X = np.random.default_rng(0).random((20_000, 8))
        self.model = fastml.ensemble.RandomForestRegressor(20, random_state=0).fit(X, X.sum(axis=1))
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "forest")
        fastml.save(self.model, self.path)

    def teardown(self):
        self.folder.cleanup()

    def call(self):
        fastml.save(self.model, self.path)


class Load(Save):
    def call(self):
        return fastml.load(self.path)
