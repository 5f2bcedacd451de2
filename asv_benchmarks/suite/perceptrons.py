"""scikit-learn's perceptrons, and training through the gradient tape."""

import warnings

from sklearn.exceptions import ConvergenceWarning

from fastml import neural_network, nn

from .. import inputs
from .base import _Benchmark, generated, unit


class _Perceptron(_Benchmark):
    params = ("adam", "sgd", "lbfgs")
    param_names = ("solver",)

    def setup(self, solver):
        warnings.simplefilter("ignore", ConvergenceWarning)
        self.data = generated(inputs.classes)
        self.model = self.kind(solver=solver, max_iter=20, random_state=0)

    def call(self):
        return self.model.fit(self.data.X, self.data.y)

    @unit("loss")
    def track_loss(self, solver):
        return self.call().loss_


class MLPClassifier(_Perceptron):
    kind = neural_network.MLPClassifier


class MLPRegressor(_Perceptron):
    kind = neural_network.MLPRegressor


class OwnLayer(_Benchmark):
    params = (32, 512)
    param_names = ("batch_size",)

    def setup(self, batch_size):
        self.data, self.batch_size = generated(inputs.classes), batch_size

    def call(self):
        nn.utils.set_random_seed(0)
        swish = nn.Lambda(lambda x: x * nn.sigmoid(x))
        net = nn.Sequential([nn.Dense(64), swish, nn.Dense(int(self.data.y.max()) + 1)])
        net.compile("adam", nn.SparseCategoricalCrossentropy(from_logits=True))
        return net.fit(self.data.X, self.data.y, self.batch_size, verbose=0)
