"""Layers, losses and optimisers against float64 NumPy, and its finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import random_array
from scipy.special import expit, log_expit, log_softmax, softmax

from fastml import nn
from fastml.nn._engine.assembly import assemble
from fastml.nn.optimizers import Gradients

pytestmark = pytest.mark.kernel

ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": expit,
    "tanh": np.tanh,
    "softmax": lambda x: softmax(x, axis=-1),
}


def reference(net, weights, x):
    """A training pass, from a flat list of weights."""
    weights = iter(weights)
    for layer in net.layers:
        own = [next(weights) for _ in layer.weights]
        if isinstance(layer, nn.Dense):
            x = x @ own[0] + sum(own[1:])
        elif isinstance(layer, nn.Embedding):
            x = own[0][x.astype(int)]
        elif isinstance(layer, nn.Flatten):
            x = x.reshape(len(x), -1)
        elif isinstance(layer, nn.BatchNormalization):
            axes = tuple(range(x.ndim - 1))
            mean, variance = (x.mean(axes), x.var(axes)) if layer.trainable else own[-2:]
            x = (x - mean) / np.sqrt(variance + layer.epsilon)
            x = x * own[0] + own[1] if layer.scale else x + own[0]
        x = ACTIVATIONS[getattr(layer, "activation", nn.activations.linear).__name__](x)
    return x


def randomised(layers, shape, rng):
    net = nn.Sequential([nn.Input(shape), *layers])
    for weight in net.weights:
        values = rng.normal(size=weight.shape) / np.sqrt(weight.shape[0])
        weight.assign(1 + values**2 if weight.name == "moving_variance" else values)
    return net


def assert_slope(cost, arrays, position, gradient, rng):
    """Compare along random directions, which reach every element."""
    for _ in range(2):
        direction = rng.normal(size=gradient.shape)
        ahead, behind = list(arrays), list(arrays)
        ahead[position] = arrays[position] + 1e-7 * direction
        behind[position] = arrays[position] - 1e-7 * direction
        slope = (cost(ahead) - cost(behind)) / 2e-7
        tolerance = 1e-4 * float(np.linalg.norm(gradient)) + 1e-4
        assert np.sum(gradient * direction) == pytest.approx(slope, abs=tolerance)


def check_layers(layers, x, rng):
    net, kept = randomised(layers, x.shape[1:], rng), Gradients()
    arrays = [values.astype(float) for values in (*net.get_weights(), x)]
    expected = reference(net, arrays[:-1], arrays[-1])
    network = assemble(net, x.shape[1:], len(x) + 3, optimizer=kept, input_gradient=True)
    pull = rng.normal(size=(len(x), expected[0].size)).astype(np.float32)
    for _ in range(2):  # A step must leave nothing behind for the next.
        outputs = network.forward(x.reshape(len(x), -1))
        network.backward(pull)
    assert_allclose(outputs.reshape(expected.shape), expected, rtol=1e-4, atol=2e-5)

    def cost(arrays):
        return reference(net, arrays[:-1], arrays[-1]).ravel() @ pull.ravel()

    for position, weight in enumerate(net.weights):
        if weight.trainable:
            assert_slope(cost, arrays, position, kept.of(weight), rng)
    if not isinstance(layers[0], nn.Embedding):
        assert_slope(cost, arrays, -1, network.input_gradient().reshape(x.shape), rng)


@pytest.mark.parametrize("shape", [(7,), (3, 5)])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_dense_layers_and_activations(name, shape, rng):
    layers = [nn.Dense(19, name), nn.Dense(4, use_bias=False), nn.Activation(name), nn.Flatten()]
    check_layers([*layers, nn.Dense(2)], rng.normal(size=(13, *shape)), rng)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(*[st.integers(1, 300)] * 3)
def test_products_of_any_shape(count, inputs, units):
    rng = np.random.default_rng(0)
    check_layers([nn.Dense(units, "tanh"), nn.Dense(128)], rng.normal(size=(count, inputs)), rng)


@pytest.mark.parametrize("count", [1, 33, 150])
def test_products_that_skip_zeros(count, rng):
    x = np.maximum(rng.normal(size=(count, 300)), 0)
    check_layers([nn.Dense(270, "relu"), nn.Dense(131, "relu", use_bias=False)], x, rng)


@pytest.mark.parametrize("options", [{}, {"use_bias": False}, {"trainable": False}])
def test_sparse_rows_take_the_steps_of_dense_ones(options, rng):
    x, y, results = random_array((90, 333), density=0.01, rng=rng), rng.random(90), []
    for form in x.tocsr(), x.toarray():
        nn.utils.set_random_seed(0)
        net = nn.Sequential([nn.Dense(37, "tanh", kernel_regularizer="l2", **options), nn.Dense(1)])
        net.compile("adam", "mse")
        net.fit(form, y, epochs=2, verbose=0)
        results.append(net.predict(form))
    assert_array_equal(*results)


@pytest.mark.parametrize("shape", [(9, 5), (300, 4, 5)])
@pytest.mark.parametrize("options", [{}, {"trainable": False}, {"scale": False}])
def test_batch_normalization(shape, options, rng):
    layers = [nn.Dense(21, "tanh"), nn.BatchNormalization(**options), nn.Dense(3, "tanh")]
    check_layers(layers, rng.normal(size=shape), rng)


@pytest.mark.parametrize(("height", "width"), [(5, 3), (1001, 17), (20, 700)])
def test_embedding(height, width, rng):
    layers = [nn.Embedding(height, width), nn.Dense(3, "tanh"), nn.Flatten(), nn.Dense(2)]
    check_layers(layers, rng.integers(height, size=(40, 6)).astype(np.float32), rng)


def test_dropout_masks_values_and_gradients_alike_and_afresh():
    ones = np.ones((300, 70), np.float32)
    network = assemble(nn.Dropout(0.25, seed=0), (70,), 300, training=True, input_gradient=True)
    earlier, mask = network.forward(ones), network.forward(ones)
    network.backward(ones)
    assert_allclose(network.input_gradient(), mask)
    assert_allclose(np.unique(mask), [0, 4 / 3])
    assert mask.mean() == pytest.approx(1, abs=0.02)
    for a, b in (earlier, mask), (mask[1:], mask[:-1]), (mask[:, 1:], mask[:, :-1]):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.03


def binary(y, p):
    return -(y * np.log(p) + (1 - y) * np.log1p(-p)).mean(axis=1)


def categorical(y, p):
    return -(y * np.log(p / p.sum(axis=1, keepdims=True))).sum(axis=1)


def sparse(y, p):
    return categorical(np.eye(p.shape[1])[y], p)


@pytest.mark.parametrize("outputs", [2, 37])
@pytest.mark.parametrize(
    ("loss", "last", "formula"),
    [
        ("mse", [], lambda y, z: ((y - z) ** 2).mean(axis=1)),
        ("mae", [], lambda y, z: np.abs(y - z).mean(axis=1)),
        (nn.BinaryCrossentropy(True), [], lambda y, z: binary(y, expit(z))),
        ("binary_crossentropy", ["sigmoid"], binary),
        ("binary_crossentropy", ["softmax"], binary),
        (nn.CategoricalCrossentropy(True), [], lambda y, z: categorical(y, np.exp(z))),
        ("categorical_crossentropy", ["softmax"], categorical),
        ("categorical_crossentropy", ["sigmoid"], categorical),
        (nn.SparseCategoricalCrossentropy(True), [], lambda y, z: sparse(y, np.exp(z))),
        ("sparse_categorical_crossentropy", ["softmax"], sparse),
        ("sparse_categorical_crossentropy", ["sigmoid"], sparse),
    ],
)
def test_losses_with_weights_and_a_penalty(loss, last, formula, outputs, rng):
    net = randomised([nn.Dense(outputs, *last, kernel_regularizer=nn.L2(0.1))], (5,), rng)
    seen, kept = [], Gradients()
    net.compile(kept, loss, metrics=[lambda y, predicted: seen.append(predicted) or 0])
    x, weights = rng.normal(size=(70, 5)), rng.random(70)
    labelled = isinstance(net.loss, nn.SparseCategoricalCrossentropy)
    y = rng.integers(outputs, size=70) if labelled else rng.random((70, outputs))
    arrays = [values.astype(float) for values in net.get_weights()]

    def cost(arrays):
        return np.mean(weights * formula(y, reference(net, arrays, x))) + nn.L2(0.1)(arrays[0])

    assert net.train_on_batch(x, y, weights)[0] == pytest.approx(cost(arrays), rel=1e-5)
    assert net.evaluate(x, y, None, 0, weights)[0] == pytest.approx(cost(arrays), rel=1e-5)
    assert_allclose(seen[0], net(x), atol=1e-6)
    for position, weight in enumerate(net.weights):
        assert_slope(cost, arrays, position, kept.of(weight), rng)


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "softmax"])
def test_activations_keep_their_precision_at_any_scale(name):
    x = np.float32(np.outer([-1, 1], np.geomspace(1e-20, 1e30, 500))).reshape(-1, 2)
    assert_allclose(nn.Activation(name)(x), ACTIVATIONS[name](x.astype(float)), 5e-6, 1e-36)


@pytest.mark.parametrize("from_logits", [False, True])
def test_scores_near_a_thousand_give_exact_losses(from_logits):
    x = np.array([[1000.0, -1000, 999]])
    for loss, last, y, expected in [
        (nn.BinaryCrossentropy, "sigmoid", [[0, 1, 1]], -log_expit(x * [-1, 1, 1]).mean()),
        (nn.SparseCategoricalCrossentropy, "softmax", [1], -log_softmax(x)[0, 1]),
    ]:
        net = nn.Sequential([nn.Activation(None if from_logits else last)])
        net.compile("sgd", loss(from_logits))
        assert net.evaluate(x, y, verbose=0) == pytest.approx(expected)
    assert nn.BinaryCrossentropy()([1], [0]) == pytest.approx(-np.log(1e-7))


def adam(g, state, t):
    state[0], state[1] = 0.9 * state[0] + 0.1 * g, 0.999 * state[1] + 0.001 * g * g
    return -0.01 * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * state[0] / (np.sqrt(state[1]) + 1e-7)


def momentum(g, state, t):
    state[0] = 0.8 * state[0] - 0.01 * g
    return state[0]


def rmsprop(g, state, t):
    state[0] = 0.9 * state[0] + 0.1 * g * g
    return -0.01 * g / np.sqrt(state[0] + 1e-7)


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (lambda: nn.Adam(0.01), adam),
        (lambda: nn.RMSprop(0.01), rmsprop),
        (nn.SGD, lambda g, state, t: -0.01 * g),
        (lambda: nn.SGD(momentum=0.8), momentum),
        (lambda: nn.SGD(0.01, 0.8, True), lambda g, *rest: 0.8 * momentum(g, *rest) - 0.01 * g),
    ],
)
def test_ten_steps_match_numpy(make, rule, by_hand, rng):
    net = randomised([nn.Dense(70, "tanh"), nn.Dense(3, "softmax")], (50,), rng)
    net.compile(make(), "sparse_categorical_crossentropy")
    x, y = rng.normal(size=(75, 50)), rng.integers(3, size=75)
    weights, states = [w.astype(float) for w in net.get_weights()], [[0, 0] for _ in range(4)]
    for t in range(10):
        rows, labels = x[t % 5 * 16 :][:16], y[t % 5 * 16 :][:16]
        hidden = np.tanh(rows @ weights[0] + weights[1])
        late = (softmax(hidden @ weights[2] + weights[3], axis=1) - np.eye(3)[labels]) / len(rows)
        early = late @ weights[2].T * (1 - hidden**2)
        gradients = [rows.T @ early, early.sum(axis=0), hidden.T @ late, late.sum(axis=0)]
        for values, gradient, state in zip(weights, gradients, states, strict=True):
            values += rule(gradient, state, t + 1)
        if by_hand:
            net.optimizer.apply_gradients(zip(gradients, net.weights, strict=True))
    if not by_hand:
        net.fit(x, y, batch_size=16, epochs=2, shuffle=False, verbose=0)
    for ours, theirs in zip(net.get_weights(), weights, strict=True):
        assert_allclose(ours, theirs, atol=3e-5)
