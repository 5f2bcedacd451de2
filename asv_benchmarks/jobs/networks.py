"""Dense networks: ReLU layers and a softmax, from Glorot's start, under Adam at its default rate.

Each entrant returns its kernels and biases, and the error is worked out here.
"""

import warnings
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from .. import inputs
from ..job import Job


def error_rate(data, weights):
    values = data.queries
    for depth, (kernel, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
        values = (np.maximum(values, 0) if depth else values) @ kernel + bias
    return float(np.mean(values.argmax(axis=1) != data.query_y))


def _start(data, hidden):
    rng, sizes = np.random.default_rng(0), (data.X.shape[1], *hidden, data.y.max() + 1)
    return [
        part.astype(np.float32)
        for m, n in pairwise(sizes)
        for part in (rng.uniform(-1, 1, (m, n)) * np.sqrt(6 / (m + n)), np.zeros(n))
    ]


def with_fastml(data, hidden, batch_size, epochs):
    from fastml import nn

    def fit():
        nn.utils.set_random_seed(0)
        layers = [nn.Dense(units, activation="relu") for units in hidden]
        net = nn.Sequential([*layers, nn.Dense(data.y.max() + 1)])
        net.compile("adam", nn.SparseCategoricalCrossentropy(from_logits=True))
        net.fit(data.X, data.y, batch_size, epochs, verbose=0)
        return net.get_weights()

    return fit


def with_scikit_learn(data, hidden, batch_size, epochs):
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    warnings.simplefilter("ignore", ConvergenceWarning)
    X = data.X.astype(np.float32, copy=False)

    def fit():
        model = MLPClassifier(hidden, alpha=0, batch_size=batch_size, max_iter=epochs)
        model.set_params(random_state=0).fit(X, data.y)
        return [part for pair in zip(model.coefs_, model.intercepts_, strict=True) for part in pair]

    return fit


def with_jax(data, hidden, batch_size, epochs):
    import jax

    def logits(weights, values):
        for depth in range(0, len(weights), 2):
            values = (jax.nn.relu(values) if depth else values) @ weights[depth]
            values += weights[depth + 1]
        return values

    return jax_training(data, logits, _start(data, hidden), batch_size, epochs)


def jax_training(data, logits, start, batch_size, epochs, scanned=True):
    """An epoch is one compiled scan, or a loop of compiled steps. It drops a last partial batch."""
    import jax
    import jax.numpy as jnp

    def loss(weights, values, labels):
        logs = jax.nn.log_softmax(logits(weights, values))
        return -jnp.take_along_axis(logs, labels[:, None], axis=1).mean()

    @jax.jit
    def step(state, X, y, rows):
        weights, first, second, t = state
        slopes, t = jax.grad(loss)(weights, X[rows], y[rows]), t + 1
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, slopes)
        second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, slopes)
        rate = 1e-3 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        weights = jax.tree.map(
            lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-7), weights, first, second
        )
        return weights, first, second, t

    @jax.jit
    def scan(state, X, y, batches):
        return jax.lax.scan(lambda state, rows: (step(state, X, y, rows), None), state, batches)[0]

    def epoch(state, X, y, batches):
        if scanned:
            return scan(state, X, y, batches)
        return reduce(lambda state, rows: step(state, X, y, rows), batches, state)

    X, y = jnp.asarray(data.X, jnp.float32), jnp.asarray(data.y, jnp.int32)
    start = [jnp.asarray(part) for part in start]
    zeros, used = [jnp.zeros_like(part) for part in start], len(y) // batch_size * batch_size

    def fit(epochs=epochs):
        rng, state = np.random.default_rng(0), (start, zeros, zeros, jnp.float32(0))
        for _ in range(epochs):
            batches = rng.permutation(len(y))[:used].astype(np.int32).reshape(-1, batch_size)
            state = epoch(state, X, y, batches)
        return [np.asarray(part) for part in state[0]]

    fit(1)
    return fit


def with_pytorch(data, hidden, batch_size, epochs):
    import torch
    from torch.nn import functional

    X, y = torch.from_numpy(data.X.astype(np.float32, copy=False)), torch.from_numpy(data.y)
    start = _start(data, hidden)
    torch.set_flush_denormal(True)

    def fit():
        torch.manual_seed(0)
        weights = [torch.tensor(part, requires_grad=True) for part in start]
        optimizer = torch.optim.Adam(weights, eps=1e-7, fused=True)
        for _ in range(epochs):
            for rows in torch.randperm(len(y)).split(batch_size):
                values = X.index_select(0, rows)
                for depth in range(0, len(weights), 2):
                    values = values.relu() if depth else values
                    values = torch.addmm(weights[depth + 1], values, weights[depth])
                optimizer.zero_grad()
                functional.cross_entropy(values, y[rows]).backward()
                optimizer.step()
        return [part.detach().numpy() for part in weights]

    return fit


def mlp(name, input, slack, **settings):
    given = partial(partial, **settings)
    peers = {
        "scikit-learn": given(with_scikit_learn),
        "JAX": given(with_jax),
        "PyTorch": given(with_pytorch),
    }
    return Job(name, input, given(with_fastml), peers, error_rate, slack)


JOBS = [
    mlp("mlp.small", inputs.classes, 0.15, hidden=(25, 15), batch_size=32, epochs=10),
    mlp("mlp.wide", inputs.wide, 0.12, hidden=(128, 64), batch_size=128, epochs=3),
]
