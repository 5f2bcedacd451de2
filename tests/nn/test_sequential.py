"""The Keras workflow: fitting, callbacks, transfer, saved state, threads and bad input."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastml
from fastml import nn


def classifier(*layers, optimizer="adam"):
    nn.utils.set_random_seed(0)
    net = nn.Sequential([*(layers or [nn.Dense(8, "relu")]), nn.Dense(3, "softmax", name="head")])
    net.compile(optimizer, "sparse_categorical_crossentropy", ["accuracy"])
    return net


def fitted(x, y, *layers, **options):
    net = classifier(*layers)
    net.fit(x, y, **{"epochs": 2, "verbose": 0, **options})
    return net


def assert_same_weights(one, other):
    for a, b in zip(one.get_weights(), other.get_weights(), strict=True):
        assert_array_equal(a, b)


@pytest.fixture
def data(blobs):
    return blobs[0] / 128 - 1, blobs[1]


def test_a_first_course_script(data, capsys):
    x, y = data
    nn.utils.set_random_seed(0)
    net = nn.models.Sequential(name="mine")
    net.add(nn.layers.Dense(25, activation=nn.activations.relu, input_shape=(4,), name="L1"))
    net.add(nn.layers.Dropout(0.1))
    net.add(nn.layers.Dense(3, "softmax", kernel_regularizer=nn.regularizers.l2(0.001)))
    net.summary()
    net.compile(nn.optimizers.Adam(0.02), "categorical_crossentropy", metrics=["accuracy"])
    one_hot = nn.utils.to_categorical(y)
    history = net.fit(x, one_hot, epochs=10, validation_split=0.25).history
    assert set(history) == {"loss", "accuracy", "val_loss", "val_accuracy"}
    assert history["loss"][-1] < history["loss"][0] / 5
    last = [history["val_loss"][-1], 1]
    assert net.evaluate(x[90:], one_hot[90:]) == pytest.approx(last)
    assert_array_equal(net.predict(x).argmax(axis=1), y)
    assert [w.shape for w in net.get_layer("L1").get_weights()] == [(4, 25), (25,)]
    printed = capsys.readouterr().out
    for part in 'Model: "mine"', "L1 (Dense)", "(None, 25)", "Total params: 203", "Epoch 10/10":
        assert part in printed


@pytest.mark.kernel
def test_the_same_bits_on_any_threads_and_in_any_batch(rng):
    # Half of the rows are dense and half are sparse, so slices differ in the route they take.
    x = rng.random((700, 300), np.float32)
    x[::2] *= rng.random((350, 300)) < 0.3
    y, nets = rng.integers(3, size=700), []
    for threads in 1, 2, 5:
        layers = nn.Dense(140, "relu"), nn.Dropout(0.2), nn.BatchNormalization(), nn.Dense(130)
        with fastml.config_context(threads=threads):
            nets.append(fitted(x, y, *layers, batch_size=150))
            assert_array_equal(nets[-1](x), nets[0](x))
        assert_same_weights(nets[0], nets[-1])
        assert nets[-1].history.history == nets[0].history.history
    assert_array_equal(np.vstack([nets[0](row[None]) for row in x[:9]]), nets[0](x)[:9])


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(">f8"),
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(np.float16),
        lambda x: np.broadcast_to(x, x.shape),
        np.ndarray.tolist,
        lambda x: pd.DataFrame(x).astype("Int64"),
        pl.DataFrame,
        sparse.csc_array,
    ],
)
def test_any_container_gives_the_same_model(blobs, convert):
    x, y = blobs
    net = fitted(convert(x), pd.Series(y, dtype="Int64"))
    assert_same_weights(net, fitted(x, y))
    assert_array_equal(net.predict(convert(x)), net.predict(x))


def test_a_last_axis_of_one_may_be_left_out():
    net = nn.Sequential([nn.Input((1,)), nn.Dense(1)])
    net.compile(nn.SGD(0.1), "mse", ["mae"])
    net.fit([0, 1, 2], [1, 3, 5], epochs=300, verbose=0)
    assert_allclose(net.predict([10]), [[21]], rtol=1e-4)


def test_class_weights_are_sample_weights_for_training_alone(data):
    x, y = data
    by_class = fitted(x, y, class_weight={0: 3, 2: 0}, validation_split=0.5)
    by_row = fitted(x[:60], y[:60], sample_weight=np.array([3, 1, 0])[y[:60]])
    assert_same_weights(by_class, by_row)
    unweighted = by_row.evaluate(x[60:], y[60:], verbose=0)[0]
    assert by_class.history.history["val_loss"][-1] == unweighted


@pytest.mark.parametrize("from_logits", [False, True])
def test_binary_accuracy_knows_logits_from_probabilities(from_logits):
    net = nn.Sequential([nn.Activation(None if from_logits else "sigmoid")])
    net.compile("sgd", nn.BinaryCrossentropy(from_logits), ["accuracy"])
    assert net.evaluate([[0.2, -0.2], [0.2, 3]], [[1, 0], [1, 0]], verbose=0)[1] == 0.75


def test_early_stopping_restores_the_best_epoch(data):
    x, y = data
    stop = nn.EarlyStopping(patience=3, restore_best_weights=True)
    net = fitted(x, y, epochs=500, validation_data=(x, (y + 1) % 3), callbacks=[stop])
    losses = net.history.history["val_loss"]
    assert len(losses) == np.argmin(losses) + 4 == stop.stopped_epoch + 1
    assert net.evaluate(x, (y + 1) % 3, verbose=0)[0] == min(losses)


def test_batch_normalization_follows_columns_with_a_large_offset(rng):
    x, layer = np.float32(1e5 + rng.normal(size=(5000, 3))), nn.BatchNormalization(momentum=0.5)
    assert_allclose(layer(x, training=True).std(axis=0), 1, rtol=1e-3)
    assert_allclose(layer.moving_mean, x.mean(axis=0, dtype=float) / 2, rtol=1e-6)
    assert_allclose(layer.moving_variance, (1 + x.var(axis=0, dtype=float)) / 2, rtol=1e-5)


def test_frozen_layers_are_shared_and_stay_as_they_are(data):
    trained = fitted(*data, nn.Dense(8, "relu"), nn.BatchNormalization())
    base = nn.Sequential(trained.layers[:-1], trainable=False)
    before = copy.deepcopy(base)
    net = fitted(*data, base)
    assert_same_weights(base, before)
    assert list(net.optimizer._moments) == net.trainable_weights == net.layers[-1].weights
    base.trainable = True
    net.fit(*data, verbose=0)
    assert len(net.non_trainable_weights) == 2
    assert not np.array_equal(trained.get_weights()[0], before.get_weights()[0])


def test_a_pickled_model_resumes_exactly(data):
    net = fitted(*data, nn.Dense(8, "tanh"), nn.BatchNormalization())
    net.predict(data[0])
    twin = pickle.loads(pickle.dumps(net))
    for each in net, twin:
        each.fit(*data, shuffle=False, verbose=0)
    assert_same_weights(net, twin)
    assert_array_equal(net(data[0]), twin(data[0]))


def test_predictions_follow_new_weights_and_layers_from_many_threads(data):
    x, net = data[0], fitted(*data)
    net.predict(x)
    net.pop()
    net.set_weights([np.eye(4, 8), np.ones(8)])
    with ThreadPoolExecutor(4) as pool:
        for scale, outputs in enumerate(pool.map(lambda scale: net(x * scale), range(40))):
            assert_allclose(outputs[:, :4], np.maximum(x * scale + 1, 0), atol=1e-5)


@pytest.mark.parametrize("batch_size", [8, 120])
@pytest.mark.parametrize(("scale", "cause"), [(1, "learning rate, 5"), (1e4, "Standardise x")])
def test_divergence_names_its_cause_and_keeps_good_weights(data, scale, cause, batch_size):
    x, y = data[0] * scale, data[1]
    net = nn.Sequential([nn.Dense(4), nn.Dense(1)])
    net.compile(nn.SGD(5.0, momentum=0.5), "mse")
    with pytest.raises(FloatingPointError, match=cause):
        net.fit(x, y, batch_size, epochs=1000, verbose=0)
    assert np.isfinite(net.evaluate(x, y, verbose=0))


def test_a_signal_stops_a_compiled_call(rng, ctrl_c_after):
    x, net = rng.random((256, 256), np.float32), classifier(nn.Dense(256))
    network = nn._engine.assembly.assemble(net, (256,), 64, optimizer=net.optimizer, loss=net.loss)
    ctrl_c_after(0.1)
    with pytest.raises(KeyboardInterrupt):
        network.score(x, np.zeros(64 << 17, np.intp), np.zeros((256, 1), np.float32), None, 64)
    assert net.optimizer.iterations < 1 << 17


def test_a_fit_does_not_copy_x(rng, peak_bytes):
    x = rng.random((20_000, 10, 10))
    assert peak_bytes(lambda: fitted(x, np.zeros(len(x)), nn.Flatten())) < x.nbytes / 8


class PerBatch(nn.callbacks.Callback):
    def on_batch_end(self, batch, logs=None): ...


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: fitted(x, y + 1), "label 3, but the network has 3 outputs"),
        (lambda x, y: fitted(x, y - 1), "label -1"),
        (lambda x, y: fitted(x, y * 0 + 0.5), "label 0.5"),
        (lambda x, y: fitted(x, np.array(list("abc"))[y]), "Number the classes"),
        (lambda x, y: fitted(x, np.eye(3)[y]), "use CategoricalCrossentropy"),
        (lambda x, y: fitted(x, y[1:]), "120 samples, but y has 119"),
        (lambda x, y: fitted(x, None), "y is None"),
        (lambda x, y: fitted(x[:0], y[:0]), "at least one sample"),
        (lambda x, y: fitted(x * np.nan, y), "x contains NaN"),
        (lambda x, y: fitted(x * 1e60, y), "beyond float32"),
        (lambda x, y: fitted(x.reshape(-1, 2, 2), y), "Add Flatten"),
        (lambda x, y: fitted(x, y, nn.Dense(2, name="first"))(x[:, :3]), r"'first'.*\(None, 4\)"),
        (lambda x, y: fitted(x, y).get_layer("head")(x), "'head' was built for .* size 8"),
        (lambda x, y: fitted(y, y, nn.Embedding(2, 4, name="e"), nn.Flatten()), "'e' .* id 2"),
        (lambda x, y: fitted(x, y).set_weights([x]), r"weights of shapes \[\(4, 8\)"),
        (lambda x, y: fitted(x, y, batch_size=0), "batch_size"),
        (lambda x, y: fitted(x, y, validation_split=0.999), "leaves none"),
        (lambda x, y: fitted(x, y, callbacks=[nn.EarlyStopping()]), "give validation data"),
        (lambda x, y: fitted(x, y, callbacks=[PerBatch()]), "only between epochs"),
        (lambda x, y: fitted(x, y, sample_weight=-y), "sample_weight"),
        (lambda x, y: nn.Sequential([nn.Dense(1)]).fit(x, y), "Call compile"),
        (lambda x, y: nn.Sequential([nn.Dense(1, input_dim=1)] * 2), "already"),
        (lambda x, y: nn.Sequential([nn.Dense(4)] * 2), "already"),
        (lambda x, y: nn.Sequential().compile("adagrad", "mse"), "Unknown optimizer"),
        (lambda x, y: nn.Dense(1, "swish"), "Unknown activation"),
        (lambda x, y: nn.Dropout(1), "rate"),
        (lambda x, y: nn.BinaryCrossentropy()(y, y), "label 2"),
        (lambda x, y: nn.MeanSquaredError()(y, x), r"output, \(120, 4\)"),
    ],
)
def test_bad_input_is_named(data, call, message):
    with pytest.raises(ValueError, match=message):
        call(*data)


def test_a_layer_past_memory_is_refused():
    with pytest.raises(MemoryError, match="Layer 'vast'"):
        nn.Dense(10**7, name="vast").build((None, 10**7))


def test_dense_layers_reach_87_percent_on_fashion_mnist(data_file):
    with np.load(data_file("fashion_mnist.npz")) as arrays:
        x, queries = (arrays[name] / np.float32(255) for name in ("X_train", "X_test"))
        y, answers = arrays["y_train"], arrays["y_test"]
    nn.utils.set_random_seed(0)
    net = nn.Sequential([nn.Dense(128, "relu"), nn.Dense(64, "relu"), nn.Dense(10)])
    net.compile("adam", nn.SparseCategoricalCrossentropy(from_logits=True), ["accuracy"])
    net.fit(x, y, batch_size=128, epochs=10, verbose=0)
    assert net.evaluate(queries, answers, verbose=0)[1] >= 0.87


def test_called_models_activations_and_losses_have_numpy(data):
    x, y = data
    logits = classifier()(x[:2])
    loss = nn.SparseCategoricalCrossentropy(from_logits=True)(y[:2], logits)
    probabilities = nn.softmax(logits.numpy()).numpy()
    assert loss.numpy() == pytest.approx(-np.log(probabilities[[0, 1], y[:2]]).mean(), abs=1e-5)
    assert type(probabilities) is type(logits + 1) is np.ndarray
    assert type(logits.sum()) is np.float32


@pytest.mark.parametrize(
    ("units", "activation", "loss"),
    [(1, "sigmoid", nn.BinaryCrossentropy), (2, "softmax", nn.SparseCategoricalCrossentropy)],
)
def test_from_logits_after_an_activation_is_set_aside(rng, units, activation, loss):
    x, net = rng.normal(size=(50, 3)), nn.Sequential([nn.Dense(units, activation)])
    net.compile("adam", loss(), ["accuracy"])
    expected = net.evaluate(x, x[:, 0] > 0, verbose=0)
    with pytest.warns(UserWarning, match=f"ends in a {activation}"):
        net.compile("adam", loss(from_logits=True), ["accuracy"])
    assert net.evaluate(x, x[:, 0] > 0, verbose=0) == expected


@pytest.mark.parametrize(("axis", "axes"), [(-1, (0, 1)), (None, None)])
def test_scaling_layers_stay_fixed_and_follow_adapt(rng, axis, axes):
    x = np.float32(rng.normal(size=(40, 2, 3)) * [1, 50, 0] + [1000, 0, 0.1]).astype(float)
    layer = nn.Normalization(axis)
    base = nn.Sequential([nn.Reshape((-1, 3)), layer, nn.Rescaling(2, -1), nn.Flatten()])
    base(flat := x.reshape(40, 6))
    layer.adapt(x)
    net = nn.Sequential([base, nn.Dense(1)])
    net.compile("adam", "mse")
    net.fit(flat, np.ones(40), verbose=0)
    expected = 2 * (x - x.mean(axes)) / np.maximum(x.std(axes), 1e-7) - 1
    assert_allclose(base(flat), expected.reshape(40, 6), atol=2e-4)


def test_the_functional_api_is_refused_by_name():
    with pytest.raises(TypeError, match="no functional API"):
        nn.Dense(2)(nn.Input((3,)))


@pytest.mark.parametrize("depth", [150, 512, 740, 784])
@pytest.mark.parametrize("convert", [np.float32, np.float64, sparse.csr_array])
def test_a_wide_first_layer_takes_the_exact_step_on_any_threads(rng, depth, convert):
    x, y = np.maximum(rng.normal(size=(203, depth)), 0), rng.normal(size=(203, 130))
    start = [np.float32(rng.normal(size=shape) / 30) for shape in [(depth, 130), 130]]
    slopes, results = 2 * (x @ start[0] + start[1] - y) / y.size, []
    for threads in 1, 2, 5:
        net = nn.Sequential([nn.Input((depth,)), nn.Dense(130)])
        net.set_weights(start)
        net.compile(nn.SGD(1), "mse")
        with fastml.config_context(threads=threads):
            net.train_on_batch(convert(x), y)
        results.append(net)
        assert_same_weights(net, results[0])
    assert_allclose(net.get_weights()[0], start[0] - x.T @ slopes, atol=1e-6)
    assert_allclose(net.get_weights()[1], start[1] - slopes.sum(axis=0), atol=1e-6)
