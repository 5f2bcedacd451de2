"""Convolutions, pooling and augmentation."""

from functools import partial

import numpy as np

from fastml import nn

from .. import inputs
from .base import _Benchmark, generated, unit

STACKS = {
    "pooled": lambda: [nn.Conv2D(16, 3, activation="relu"), nn.MaxPool2D()],
    "strided": lambda: [nn.Conv2D(32, 3, 2, "same", activation="relu") for _ in range(2)],
    "signal": lambda: [nn.Conv1D(32, 5, activation="relu"), nn.MaxPool1D()],
}
CHANGES = {
    "rotation": lambda: nn.RandomRotation(0.1),
    "contrast": lambda: nn.RandomContrast(0.2),
    "blur": nn.RandomGaussianBlur,
    "noise": lambda: nn.GaussianNoise(0.1),
}


class Convolutions(_Benchmark):
    params = (list(STACKS),)
    param_names = ("stack",)

    def setup(self, stack):
        self.data, self.layers = generated(inputs.wide), STACKS[stack]
        self.shape = (-1, 28, 28) if stack == "signal" else (-1, 28, 28, 1)

    def call(self):
        nn.utils.set_random_seed(0)
        net = nn.Sequential([*self.layers(), nn.Flatten(), nn.Dense(10, "softmax")])
        net.compile("adam", "sparse_categorical_crossentropy", ["accuracy"])
        net.fit(self.data.X[:10_000].reshape(self.shape), self.data.y[:10_000], 64, verbose=0)
        return net

    @unit("accuracy")
    def track_score(self, stack):
        queries = self.data.queries.reshape(self.shape)
        return self.call().evaluate(queries, self.data.query_y, verbose=0)[1]


class Augmentation(_Benchmark):
    params = (list(CHANGES),)
    param_names = ("change",)

    def setup(self, change):
        images = np.random.default_rng(0).random((2000, 32, 32, 3), np.float32)
        self.call = partial(CHANGES[change](), images, training=True)
