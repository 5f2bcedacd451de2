"""Convolutions and pooling against float64 NumPy, and its finite differences."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import fastml
from fastml import nn
from fastml.nn._engine.assembly import assemble
from fastml.nn.optimizers import Gradients


def windows(x, sizes, strides, dilations, padding, fill):
    """Of shape (samples, *positions, channels, *sizes)."""
    for axis, (size, stride, dilation) in enumerate(zip(sizes, strides, dilations, strict=True), 1):
        span, length, margins = (size - 1) * dilation + 1, x.shape[axis], [(0, 0)] * x.ndim
        extra = max((-(-length // stride) - 1) * stride + span - length, 0)
        margins[axis] = {"same": (extra // 2, extra - extra // 2), "causal": (span - 1, 0)}.get(
            padding, (0, 0)
        )
        x = sliding_window_view(np.pad(x, margins, constant_values=fill), span, axis)
        x = x.take(range(0, x.shape[axis], stride), axis)[..., ::dilation]
    return x


def reference(layers, arrays):
    *weights, x = arrays
    for layer in layers:
        rank = x.ndim - 2
        if hasattr(layer, "pool_size"):
            x = windows(x, layer.pool_size, layer.strides, [1] * rank, layer.padding, -np.inf)
            x = x.max(axis=tuple(range(-rank, 0)))
            continue
        x = windows(x, layer.kernel_size, layer.strides, layer.dilation_rate, layer.padding, 0)
        x = np.tensordot(x, np.moveaxis(weights.pop(0), -2, 0), rank + 1)
        x = x + weights.pop(0) if layer.use_bias else x
        x = {"linear": x, "relu": np.maximum(x, 0), "tanh": np.tanh(x)}[layer.activation.__name__]
    return x


def check(layers, shape):
    rng, kept = np.random.default_rng(0), Gradients()
    x, net = np.float32(rng.normal(size=shape)), nn.Sequential([nn.Input(shape[1:]), *layers])
    net.set_weights([rng.normal(size=w.shape) / np.sqrt(w.value[..., 0].size) for w in net.weights])
    arrays = [values.astype(float) for values in (*net.get_weights(), x)]
    expected = reference(layers, arrays)
    assert_allclose(net(x), expected, rtol=1e-4, atol=2e-5)
    network = assemble(net, shape[1:], len(x) + 3, optimizer=kept, input_gradient=True)
    pull = rng.normal(size=(len(x), expected[0].size)).astype(np.float32)
    for _ in range(2):  # A step must leave nothing behind for the next.
        assert_array_equal(network.forward(x.reshape(len(x), -1)).ravel(), net(x).ravel())
        network.backward(pull)
    gradients = [kept.of(weight) if weight.trainable else None for weight in net.weights]
    for at, gradient in enumerate([*gradients, network.input_gradient().reshape(shape)]):
        if gradient is not None:
            direction, moved = rng.normal(size=gradient.shape), list(arrays)
            moved[at] = arrays[at] + 1e-8 * direction
            slope = (reference(layers, moved) - expected).ravel() @ pull.ravel() / 1e-8
            tolerance = 2e-4 * float(np.linalg.norm(gradient)) + 1e-4
            assert np.sum(gradient * direction) == pytest.approx(slope, abs=tolerance)


def pairs(most):
    return st.tuples(*[st.integers(1, most)] * 2)


paddings = st.sampled_from(["valid", "same"])
widths = st.sampled_from([1, 3, 8, 16, 17, 48, 70])


@pytest.mark.kernel
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(widths, widths, pairs(4), pairs(2), pairs(2), paddings, pairs(3), paddings, st.booleans())
def test_any_geometry(channels, filters, size, strides, dilation, padding, pool, edges, apart):
    layers = [
        nn.Conv2D(filters, size, strides, padding, dilation_rate=dilation, activation="relu"),
        nn.MaxPool2D(pool, None if apart else 1, edges),
    ]
    check(layers, (5, 11, 14, channels))


@pytest.mark.kernel
@pytest.mark.parametrize("padding", ["valid", "same", "causal"])
@pytest.mark.parametrize("channels", [1, 32])
def test_signals(padding, channels):
    layers = [
        nn.Conv1D(16, 5, padding=padding, activation="tanh"),
        nn.MaxPool1D(3, 4, "same"),
        nn.Conv1D(5, 2, 2, padding, dilation_rate=3, use_bias=False),
    ]
    check(layers, (9, 301, channels))


@pytest.mark.kernel
@pytest.mark.parametrize("frozen", [False, True])
def test_a_stack_over_many_partial_sums(frozen):
    layers = [
        nn.MaxPool2D(1),
        nn.Conv2D(16, 3, activation="relu"),
        nn.Conv2D(32, 3, padding="same", activation="relu", trainable=not frozen),
        nn.MaxPool2D(),
        nn.MaxPool2D(),
        nn.Conv2D(128, 1),
    ]
    check(layers, (70, 7, 8, 3))


@pytest.mark.kernel
@pytest.mark.parametrize(("side", "options"), [(1, {}), (3, {}), (6, {"strides": 2})])
def test_many_channels_on_small_images(side, options):
    layers = [
        nn.Conv2D(150, 3, padding="same", activation="relu", **options),
        nn.Conv2D(130, (1, 2), padding="same", dilation_rate=2, use_bias=False),
    ]
    check(layers, (17, side, side, 67))


@pytest.mark.kernel
def test_a_window_larger_than_a_chunk():
    check([nn.Conv1D(20, 3), nn.MaxPool1D(198)], (3, 200, 16))


def test_the_first_of_equal_maxima_takes_the_gradient():
    network = assemble(nn.MaxPool1D(3), (3, 1), 1, input_gradient=True)
    network.forward(np.float32([[0, 1, 1]]))
    network.backward(np.float32([[5]]))
    assert_array_equal(network.input_gradient(), [[0, 5, 0]])


def small_network(filters, *first):
    nn.utils.set_random_seed(0)
    net = nn.Sequential([nn.Input((28, 28, 1)), *first])
    for count in filters:
        net.add(nn.Conv2D(count, 3, activation="relu"))
        net.add(nn.MaxPool2D())
    net.add(nn.Flatten())
    net.add(nn.Dense(10, "softmax"))
    net.compile("adam", "sparse_categorical_crossentropy", ["accuracy"])
    return net


@pytest.mark.parametrize(("count", "filters"), [(150, (16, 7)), (40, (1, 64, 129))])
def test_the_same_bits_at_any_thread_count_and_after_pickling(count, filters, rng):
    x, y, results = rng.random((count, 28, 28)), rng.integers(10, size=count), []
    for threads in 1, 2, 5:
        net = small_network(filters, nn.RandomRotation(0.1), nn.GaussianNoise(0.1))
        with fastml.config_context(threads=threads):
            net.fit(x, y, batch_size=70, epochs=2, verbose=0)
            results.append(net.predict(x))
    for result in *results, pickle.loads(pickle.dumps(net)).predict(x):
        assert_array_equal(result, results[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Conv2D(4, 3, name="c")(np.ones((2, 8, 8))), r"'c' takes .* x\[\.\.\., None\]"),
        (lambda: nn.Conv1D(4, 9, name="c")(np.ones((2, 8, 1))), r"'c' has a window of \(9,\)"),
        (lambda: nn.MaxPool2D(name="p")(np.ones((2, 1, 8, 1))), r"'p' has a window of \(2, 2\)"),
        (lambda: small_network([4]).layers[0](np.ones((1, 5, 5, 3))), "last axis has size 1"),
        (lambda: nn.Conv2D(4, (3, 0)), "'kernel_size' parameter of Conv2D"),
        (lambda: nn.Conv2D(4, 3, padding="causal"), "'padding'"),
        (lambda: nn.Conv2D(4, 3, groups=2), "'groups'"),
        (lambda: nn.MaxPool2D(data_format="channels_first"), "'data_format'"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv2D(1, 3, padding="same", dilation_rate=10**10),
        nn.MaxPool2D(10**10, 1, "same"),
        nn.RandomGaussianBlur(kernel_size=10**10 + 1),
    ],
)
def test_windows_past_memory_are_refused(layer):
    with pytest.raises(MemoryError, match=layer.name):
        layer(np.ones((1, 4, 4, 1)), training=True)


@pytest.mark.slow
def test_fashion_mnist(data_file):
    net = small_network((32, 64))
    with np.load(data_file("fashion_mnist.npz")) as data:
        X, X_test = (data[name].reshape(-1, 28, 28) / 255 for name in ("X_train", "X_test"))
        net.fit(X, data["y_train"], batch_size=64, epochs=10, verbose=0)
        assert net.evaluate(X_test, data["y_test"], verbose=0)[1] >= 0.89
