"""Two 3 x 3 convolutions with ReLUs and 2 x 2 pooling, and a softmax, for an epoch under Adam.

Every entrant has the same start. Each returns its weights in Keras's layout, and the error is
worked out here. The peers pool before the ReLU, which gives the same values for less work.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .. import inputs
from ..job import Job
from .networks import jax_training

BATCH_SIZE, IMAGE = 64, (28, 28, 1)
KERNELS = (3, 3, 1, 16), (3, 3, 16, 32), (5 * 5 * 32, 10)


def _logits(values, weights):
    for kernel, bias in weights[:2], weights[2:4]:
        patches = sliding_window_view(values, (3, 3), (1, 2))
        values, side = np.tensordot(patches, kernel, ((4, 5, 3), (0, 1, 2))), patches.shape[1] // 2
        values = values[:, : 2 * side, : 2 * side].reshape(len(values), side, 2, side, 2, -1)
        values = np.maximum(values.max(axis=(2, 4)) + bias, 0)
    return values.reshape(len(values), -1) @ weights[4] + weights[5]


def error_rate(data, weights):
    blocks = np.array_split(data.queries.reshape(-1, *IMAGE), 100)
    logits = np.vstack([_logits(block, weights) for block in blocks])
    return float(np.mean(logits.argmax(axis=1) != data.query_y))


def _start():
    rng, parts = np.random.default_rng(0), []
    for shape in KERNELS:
        bound = math.sqrt(6 / (math.prod(shape[:-2]) * sum(shape[-2:])))
        parts += [rng.uniform(-bound, bound, shape), np.zeros(shape[-1])]
    return [part.astype(np.float32) for part in parts]


def with_fastml(data):
    from fastml import nn

    start = _start()

    def fit():
        nn.utils.set_random_seed(0)
        net = nn.Sequential([nn.Input(IMAGE)])
        for filters in 16, 32:
            net.add(nn.Conv2D(filters, 3, activation="relu"))
            net.add(nn.MaxPool2D(2))
        net.add(nn.Flatten())
        net.add(nn.Dense(10))
        net.set_weights(start)
        net.compile("adam", nn.SparseCategoricalCrossentropy(from_logits=True))
        net.fit(data.X.reshape(-1, *IMAGE), data.y, BATCH_SIZE, verbose=0)
        return net.get_weights()

    return fit


def with_pytorch(data):
    """Channels come last in memory, which is oneDNN's fast layout."""
    import torch
    from torch.nn import functional

    X, y, start = torch.from_numpy(data.X), torch.from_numpy(data.y), _start()
    torch.set_flush_denormal(True)

    def fit():
        torch.manual_seed(0)
        weights = [torch.tensor(part) for part in start]
        for at in 0, 2:
            weights[at] = weights[at].permute(3, 2, 0, 1).to(memory_format=torch.channels_last)
        optimizer = torch.optim.Adam([w.requires_grad_() for w in weights], eps=1e-7, fused=True)
        for rows in torch.randperm(len(y)).split(BATCH_SIZE):
            values = X.index_select(0, rows).view(-1, *IMAGE).permute(0, 3, 1, 2)
            for at in 0, 2:
                values = functional.conv2d(values, weights[at], weights[at + 1])
                values = functional.max_pool2d(values, 2).relu()
            values = torch.addmm(weights[5], values.permute(0, 2, 3, 1).flatten(1), weights[4])
            optimizer.zero_grad()
            functional.cross_entropy(values, y[rows]).backward()
            optimizer.step()
        return [(w.permute(2, 3, 1, 0) if w.ndim == 4 else w).detach().numpy() for w in weights]

    return fit


def with_jax(data):
    import jax

    def logits(weights, values):
        values, window = values.reshape(-1, *IMAGE), (1, 2, 2, 1)
        for kernel, bias in weights[:2], weights[2:4]:
            values = jax.lax.conv_general_dilated(
                values, kernel, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            values = jax.lax.reduce_window(values, -np.inf, jax.lax.max, window, window, "VALID")
            values = jax.nn.relu(values + bias)
        return values.reshape(len(values), -1) @ weights[4] + weights[5]

    # Convolutions are slower inside a scan.
    return jax_training(data, logits, _start(), BATCH_SIZE, 1, scanned=False)


JOBS = [
    Job(
        "cnn.wide",
        inputs.wide,
        with_fastml,
        {"PyTorch": with_pytorch, "JAX": with_jax},
        error_rate,
        0.15,
    )
]
