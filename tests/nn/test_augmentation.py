"""Augmentation against SciPy's image functions, and against the distributions that it promises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

from fastml import nn
from fastml.nn._engine.assembly import assemble

pytestmark = pytest.mark.kernel

MODES = {
    "reflect": "reflect",
    "wrap": "grid-wrap",
    "nearest": "nearest",
    "constant": "grid-constant",
}
WIDE = (-100, 100)
LAYERS = [
    lambda: nn.RandomRotation(0.2, "constant"),
    lambda: nn.RandomTranslation(0.2, 0.3),
    lambda: nn.RandomZoom(0.3, fill_mode="wrap"),
    lambda: nn.RandomShear(0.3, 0.2),
    lambda: nn.RandomFlip(),
    lambda: nn.RandomContrast(0.5, (-1, 1)),
    lambda: nn.RandomGaussianBlur(1, (5, 3), 2, (-0.5, 1)),
    lambda: nn.GaussianNoise(0.5),
]


def mapped(images, matrix, shift=(0, 0), **options):
    centre, whole = (np.array(images.shape[1:3]) - 1) / 2, np.eye(4)
    whole[1:3, 1:3] = matrix
    offset = 0, *(centre - np.dot(matrix, centre) - shift), 0
    return ndimage.affine_transform(images, whole, offset, **options)


@pytest.mark.parametrize(("interpolation", "order"), [("nearest", 0), ("bilinear", 1)])
@pytest.mark.parametrize(("mode", "channels"), list(zip(MODES, (1, 2, 3, 1), strict=True)))
def test_warps_match_scipy(mode, channels, interpolation, order, rng):
    x = rng.random((2, 9, 70, channels))
    ours = {"fill_mode": mode, "interpolation": interpolation, "fill_value": 3}
    theirs = {"mode": MODES[mode], "order": order, "cval": 3}
    turned = ndimage.rotate(x, 36, (1, 2), reshape=False, **theirs)
    assert_allclose(nn.RandomRotation((0.1, 0.1), **ours)(x), turned, atol=1e-5)
    shifted = mapped(x, np.eye(2), (0.3 * 9, -0.11 * 70), **theirs)
    assert_allclose(nn.RandomTranslation((0.3, 0.3), (-0.11, -0.11), **ours)(x), shifted, atol=1e-5)
    zoomed = mapped(x, np.diag([1.4, 0.7]), **theirs)
    assert_allclose(nn.RandomZoom((0.4, 0.4), (-0.3, -0.3), **ours)(x), zoomed, atol=1e-5)
    slants = [mapped(x[:1], [[1, 0], [slope, 1]], **theirs)[0] for slope in (-0.3, 0.3)]
    sheared = nn.RandomShear((0.3, 0.3), seed=0, **ours)(x[[0] * 20])
    matches = np.array([[np.allclose(a, b, atol=1e-5) for a in slants] for b in sheared])
    assert matches.any(axis=0).all()
    assert matches.any(axis=1).all()


@pytest.mark.parametrize("shape", [(3, 10), (3, 10, 2)])
def test_signals_are_delayed(shape, rng):
    x = np.float32(rng.random(shape))
    assert_array_equal(nn.RandomTranslation((0.5, 0.5), 0, "wrap")(x), np.roll(x, 5, axis=1))


@pytest.mark.parametrize("shape", [(2, 6, 21, 3), (2, 1, 2, 1)])
def test_blur_and_contrast_match_their_formulas(shape, rng):
    x = rng.normal(size=shape)
    blurred = ndimage.gaussian_filter(x, 1.5, radius=(3, 1), axes=(1, 2))
    assert_allclose(nn.RandomGaussianBlur((1, 1), (7, 3), (1.5, 1.5), WIDE)(x), blurred, atol=1e-6)
    assert_allclose(nn.RandomGaussianBlur((1, 1), 3, 0, WIDE)(x), x, atol=1e-6)
    assert_allclose(nn.RandomContrast(0, (-1, 0.5))(x), x.clip(-1, 0.5), atol=1e-6)
    mean = x.mean(axis=(1, 2), keepdims=True)
    gains = (nn.RandomContrast(0.5, WIDE, seed=0)(x) - mean) / (x - mean)
    assert_allclose(gains - np.median(gains, axis=(1, 2, 3), keepdims=True), 0, atol=1e-3)


def test_draws_have_their_distributions():
    ramps = np.broadcast_to(np.arange(-4.0, 5)[:, None], (2000, 9, 9, 1))
    for draws, law in [
        (nn.RandomTranslation(0, 1 / 3, seed=0)(ramps)[:, 4, 4, 0], stats.uniform(-3, 6)),
        (nn.RandomZoom(0.2, seed=0)(ramps)[:, 4, 5, 0], stats.uniform(0.8, 0.4)),
        (nn.RandomContrast((0.5, 0.1), WIDE, 0)(ramps)[:, 4, 5, 0], stats.uniform(0.5, 0.6)),
        ((nn.GaussianNoise(3, 0)(ramps, training=True) - ramps).ravel(), stats.norm(0, 3)),
    ]:
        assert stats.kstest(draws, law.cdf).pvalue > 1e-3
    blurred = nn.RandomGaussianBlur(0.5, 3, (1, 1), WIDE, seed=0)(ramps)[:, 0, 0, 0] != -4
    assert blurred.mean() == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize(
    ("mode", "corners"),
    [("horizontal", [0, 1]), ("vertical", [0, 2]), ("horizontal_and_vertical", [0, 1, 2, 3])],
)
def test_flips(mode, corners):
    flipped = nn.RandomFlip(mode, seed=0)(np.tile(np.arange(4), 1000).reshape(-1, 2, 2, 1))
    found, counts = np.unique(flipped[:, 0, 0], return_counts=True)
    assert_array_equal(found, corners)
    assert_allclose(counts, 1000 / len(corners), rtol=0.2)


@pytest.mark.parametrize("make", LAYERS)
def test_gradients_match_finite_differences(make, rng):
    x, direction, pull = np.float32(rng.normal(size=(3, 4, 6 * 7 * 2)))

    def through(x):
        nn.utils.set_random_seed(0)
        network = assemble(make(), (6, 7, 2), 4, training=True, input_gradient=True)
        return network, network.forward(x).astype(float)

    network = through(x)[0]
    network.backward(pull)
    change = through(x + 1e-3 * direction)[1] - through(x - 1e-3 * direction)[1]
    slope = np.sum(network.input_gradient() * direction)
    assert slope == pytest.approx(np.sum(change * pull) / 2e-3, abs=0.02)


@pytest.mark.parametrize("make", LAYERS)
def test_changes_are_fresh_and_made_in_training_only(make, rng):
    x, net = np.float32(rng.random((40, 6, 7, 2))), nn.Sequential([make()])
    assert_array_equal(net.predict(x), x)
    assert not np.array_equal(net(x, training=True), net(x, training=True))
    assert np.array_equal(net(x), x) == isinstance(net.layers[0], nn.GaussianNoise)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.RandomRotation(30), "'factor' parameter of RandomRotation .* -1 to 1"),
        (lambda: nn.RandomZoom((0.1, np.nan)), "'height_factor'"),
        (lambda: nn.RandomShear(-0.1), "'x_factor'"),
        (lambda: nn.RandomTranslation(0.1, 0.1, "mirror"), "'fill_mode'"),
        (lambda: nn.RandomGaussianBlur(kernel_size=4), "must be odd"),
        (lambda: nn.RandomFlip(name="f")(np.ones((8, 8, 3))), r"'f' takes .* x\[None\]"),
        (lambda: nn.RandomTranslation(0.1, 0.1, name="t")(np.ones((8, 8, 3))), "'t' takes"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
