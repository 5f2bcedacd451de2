"""Dense networks."""

from fastml import nn

from .. import inputs
from .base import _Benchmark, generated, unit


class Sequential(_Benchmark):
    params = (["plain", "Dropout", "BatchNormalization"],)
    param_names = ("between",)

    def setup(self, between):
        self.data = generated(inputs.classes)

    def call(self, between="plain"):
        nn.utils.set_random_seed(0)
        extra = {"Dropout": [nn.Dropout(0.2)], "BatchNormalization": [nn.BatchNormalization()]}
        net = nn.Sequential([nn.Dense(128, "relu"), *extra.get(between, ()), nn.Dense(26)])
        net.compile("adam", nn.SparseCategoricalCrossentropy(from_logits=True), ["accuracy"])
        net.fit(self.data.X, self.data.y, epochs=5, verbose=0)
        return net

    def time_call(self, between):
        self.call(between)

    @unit("accuracy")
    def track_score(self, between):
        return self.call(between).evaluate(self.data.queries, self.data.query_y, verbose=0)[1]


class OneRowPredictions(_Benchmark):
    def setup(self):
        self.rows = generated(inputs.classes).queries[:1000, None]
        self.net = nn.Sequential([nn.Input((16,)), nn.Dense(64, "relu"), nn.Dense(26, "softmax")])

    def call(self):
        for row in self.rows:
            self.net.predict(row)
