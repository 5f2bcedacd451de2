"""A user's layers, losses and loops, against the built-in ones that they imitate."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse

import fastml
from fastml import nn

X = np.random.default_rng(0).normal(size=(70, 6)).astype(np.float32)
Y = X[:, :3].argmax(axis=1)
WEIGHTS = np.random.default_rng(1).uniform(size=70)


class OwnDense(nn.Layer):
    def __init__(self, units, activation):
        super().__init__()
        self.units, self.activation = units, getattr(nn.activations, activation)

    def build(self, input_shape):
        self.w = self.add_weight((input_shape[-1], self.units), regularizer=nn.L2(0.01))
        self.b = nn.Variable(np.zeros(self.units, np.float32))

    def call(self, inputs):
        return self.activation(inputs @ self.w + self.b)


def built_in(units, activation):
    return nn.Dense(units, activation, kernel_regularizer=nn.L2(0.01))


class Residual(nn.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.inner, self.drop = nn.Dense(6, "tanh"), nn.Dropout(0.5)

    def call(self, inputs):
        return self.drop(self.inner(self.inner(inputs))) + inputs


def log_loss(y_true, y_pred):
    return -np.log(y_pred[np.arange(len(y_pred)), y_true.astype(int)])


class Squared(nn.Loss):
    def call(self, y_true, y_pred):
        return (y_true - y_pred) ** 2


def model_of(kinds=(built_in,) * 3, loss="sparse_categorical_crossentropy"):
    nn.utils.set_random_seed(0)
    sizes = zip(kinds, [9, 5, 3], ["relu", "tanh", "softmax"], strict=True)
    model = nn.Sequential([nn.Input(6), *(kind(units, name) for kind, units, name in sizes)])
    model.compile(nn.Adam(0.01), loss, metrics=["accuracy"])
    return model


def assert_same_weights(model, other):
    for found, expected in zip(model.get_weights(), other.get_weights(), strict=True):
        assert_allclose(found, expected, atol=2e-5)


@pytest.mark.parametrize("loss", ["sparse_categorical_crossentropy", log_loss])
@pytest.mark.parametrize("own", ["000", "100", "010", "001", "111"])
def test_own_layers_and_losses_train_as_the_built_in_ones(own, loss):
    model, other = model_of([OwnDense if c == "1" else built_in for c in own], loss), model_of()
    found, expected = (
        each.fit(X, Y, 16, 3, 0, validation_split=0.2, sample_weight=WEIGHTS).history
        for each in (model, other)
        if nn.utils.set_random_seed(1) is None
    )
    assert_same_weights(model, other)
    for name in expected:
        assert_allclose(found[name], expected[name], rtol=1e-5, err_msg=name)
    for given in X, X.tolist(), sparse.csr_array(X):
        assert_allclose(model.predict(given), other.predict(X), atol=1e-5)
        assert_allclose(model(given), other.predict(X), atol=1e-5)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@pytest.mark.parametrize("first", [built_in, OwnDense])
def test_a_loop_of_your_own_takes_the_steps_of_fit(first):
    model, other = model_of([first, built_in, built_in]), model_of()
    other.fit(X, Y, 32, verbose=0, shuffle=False)
    for rows in np.split(np.arange(70), [32, 64]):
        with nn.GradientTape() as tape:
            cost = model.loss(Y[rows], model(X[rows], training=True)) + sum(model.losses)
        weights = model.trainable_variables
        model.optimizer.apply_gradients(zip(tape.gradient(cost, weights), weights, strict=True))
    assert_same_weights(model, other)


def test_a_loss_of_your_own_can_be_called():
    assert Squared()(X, 2 * X, WEIGHTS) == pytest.approx(nn.MeanSquaredError()(X, 2 * X, WEIGHTS))


CALLED_TWICE = {
    "residual": lambda: [Residual(), nn.Lambda(np.sin), nn.Dense(2)],
    "normalised": lambda: [nn.Dense(4, "tanh"), nn.BatchNormalization(), nn.Dense(2, "sigmoid")],
    "images": lambda: [
        nn.Lambda(lambda x: (x[:, :, None] * x[:, None])[..., None]),
        nn.Conv2D(3, 3, activation="tanh"),
        nn.MaxPool2D(2),
        nn.Flatten(),
    ],
    "ids": lambda: [
        nn.Lambda(lambda x: np.floor(abs(x[:, :1] / 9)) + np.arange(3)),
        nn.Embedding(3, 2),
    ],
    "groups": lambda: [nn.Lambda(lambda x: x.reshape(-1, 2, 3)), nn.Dense(2), nn.Flatten()],
}


@pytest.mark.parametrize("name", CALLED_TWICE)
def test_gradients_of_a_network_that_is_called_twice(name, rng):
    nn.utils.set_random_seed(0)
    model, x = nn.Sequential(CALLED_TWICE[name]()), nn.Variable(X[:8])
    with nn.GradientTape(persistent=True) as tape:
        cost = np.sum(model(x) * model(X[8:16]))
    sources = [x, *model.trainable_weights]
    gradients = tape.gradient(cost, sources, None, "zero")
    assert_equal(tape.gradient(cost, sources, None, "zero"), gradients)
    for source, gradient in zip(sources, gradients, strict=True):
        start, direction, sides = source.numpy(), 3e-3 * rng.normal(size=source.shape), []
        for sign in 1, -1:
            source.assign(start + sign * direction)
            sides.append(np.sum(model(x) * model(X[8:16]), dtype=float))
        source.assign(start)
        assert np.sum(gradient * direction) == pytest.approx(np.diff(sides)[0] / -2, 0.02, 1e-5)


def test_inner_layers_inherit_training_and_freezing():
    block = Residual(trainable=False)
    assert (block(X, training=True) == X).any()
    assert (block(X) != X).all()
    model = nn.Sequential([block, OwnDense(4, "tanh"), nn.Dense(1)])
    model.compile("adam", Squared())
    model.build((None, 6))
    model.layers[1].trainable = False
    before = model.get_weights()
    model.fit(X, Y, verbose=0)
    moved = [(a != b).any() for a, b in zip(before, model.get_weights(), strict=True)]
    assert moved == [False] * 4 + [True] * 2
    model.trainable = True
    assert len(model.trainable_weights) == 6


def test_deeply_held_layers_train_and_augment_only_in_training():
    class Blocks(nn.Layer):
        def __init__(self):
            super().__init__()
            self.blocks = {"first": [(nn.RandomTranslation(0.5), nn.Dense(1))]}

        def call(self, inputs):
            shift, dense = self.blocks["first"][0]
            return dense(shift(inputs))

    model = nn.Sequential([nn.Input(6), Blocks()])
    kernel, _ = model.trainable_weights
    assert_allclose(model.predict(X), X @ kernel, atol=1e-5)
    assert not np.allclose(model(X, training=True), X @ kernel, atol=0.1)


def test_the_same_bits_on_any_threads(rng):
    x, found = rng.normal(size=(600, 300)), []
    for threads in 1, 2, 5:
        nn.utils.set_random_seed(0)
        model = nn.Sequential([nn.Dense(200), OwnDense(200, "relu"), nn.Dense(1)])
        model.compile("adam", "mse")
        with fastml.config_context(threads=threads):
            model.fit(x, x[:, 0], 256, verbose=0)
        found.append(model.get_weights())
    assert_equal(found[1:], [found[0]] * 2)


def test_a_loss_that_turns_nan_keeps_good_weights():
    model = nn.Sequential([nn.Dense(4), nn.Lambda(np.exp), OwnDense(2, "linear"), nn.Dense(1)])
    model.compile(nn.SGD(100), "mse")
    with pytest.raises(FloatingPointError, match="learning rate"):
        model.fit(X, Y, epochs=9, verbose=0)
    assert all(np.isfinite(values).all() for values in model.get_weights())


@pytest.mark.parametrize(
    ("function", "loss", "cause"),
    [
        (np.sum, "mse", "'mine' turned inputs"),
        (np.abs, lambda y, p: (y - p).T, "a value for each of the 32 samples"),
        (np.abs, lambda y, p: (y - p).numpy(), "does not depend"),
    ],
)
def test_mistakes_are_named(function, loss, cause):
    model = nn.Sequential([nn.Dense(1), nn.Lambda(function, name="mine")])
    model.compile("adam", loss)
    with pytest.raises(ValueError, match=cause):
        model.fit(X, Y, verbose=0)
