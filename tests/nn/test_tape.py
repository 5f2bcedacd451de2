"""The tape's gradients, against finite differences."""

import copy
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from fastml import nn
from fastml.nn._tape.derivatives import OF_UFUNCS


def check(function, *shapes, dtype=np.float64):
    rng = np.random.default_rng(0)
    arrays = [np.array(rng.uniform(0.1, 0.9, shape)) for shape in shapes]
    variables = [nn.Variable(values, dtype=dtype) for values in arrays]
    with nn.GradientTape() as tape:
        result = function(*variables)
    assert_allclose(result.numpy(), function(*arrays), rtol=1e-4, atol=1e-6)
    mix = rng.normal(size=result.shape)
    for values, found in zip(arrays, tape.gradient(result, variables, mix, "zero"), strict=True):
        expected = np.empty(values.shape)
        for at in np.ndindex(values.shape):
            kept, sides = values[at], []
            for shift in 1e-6, -1e-6:
                values[at] = kept + shift
                sides.append(np.sum(function(*arrays) * mix))
            values[at], expected[at] = kept, (sides[0] - sides[1]) / 2e-6
        assert (found.shape, found.dtype) == (values.shape, dtype)
        assert_allclose(found, expected, rtol=1e-5 if dtype is np.float64 else 1e-3, atol=1e-5)


@pytest.mark.parametrize("ufunc", OF_UFUNCS, ids=lambda ufunc: ufunc.__name__)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_each_ufunc(ufunc, dtype):
    check(ufunc, *[(2, 3, 3), (3, 1)][: ufunc.nin], dtype=dtype)


@given(mutually_broadcastable_shapes(num_shapes=3, max_dims=3, max_side=3))
@settings(max_examples=30, derandomize=True, deadline=None)
def test_any_broadcast(shapes):
    check(lambda a, b, c: np.where(a > 0.5, a * b, c) / (c + 1), *shapes.input_shapes)


@given(mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, max_side=3))
@settings(max_examples=60, derandomize=True, deadline=None)
def test_any_product(shapes):
    check(np.matmul, *shapes.input_shapes)
    check(np.dot, *shapes.input_shapes)


@pytest.mark.parametrize("reduce", [np.sum, np.mean, np.prod, np.var, np.std, np.max, np.min])
@pytest.mark.parametrize("axis", [None, 1, (0, -1)])
@pytest.mark.parametrize("keepdims", [False, True])
def test_each_reduction(reduce, axis, keepdims):
    check(lambda x: reduce(x, axis, keepdims=keepdims), (2, 3, 2))


# Of a, with shape (2, 3, 4), and b, with shape (4, 3).
EXPRESSIONS = """
    a[1, ::2, None] - b.T[0]
    a[[0, 0, 1], :, [1, 1, 2]] * a[a > 0.5].sum()
    sum(row * 2**row for row in b) + 1 / b + b**0
    a.reshape(6, -1).dot(b).flatten().cumsum()
    np.reshape(a, (4, 6), order="F").cumsum(axis=-1)
    a.transpose(1, 2, 0) + np.moveaxis(a, 0, -1) * a.swapaxes(0, 1).transpose((0, 2, 1))
    np.broadcast_to(np.expand_dims(b, 0), (2, 4, 3))[:1].squeeze().copy().astype(float)
    np.concatenate([a[0], b.T, np.ones((3, 1))], axis=-1) * np.concatenate([a, b], None)[30]
    np.stack([a[0], b.T], axis=1).var(ddof=1, axis=0)
    np.hstack([a[0, 0], 1, b[0]]).sum() * np.vstack([b, b[0]]) + np.column_stack([b, b[:, 0]])[0, 3]
    np.split(a, 2, axis=-1)[1] * np.split(a, [1, 3], 2)[1]
    np.clip(a, 0.3, b.T) + a.clip(max=0.6) + np.clip(a, a_min=0.4, a_max=None)
    np.take(b, [0, 0, 2], axis=1) + np.roll(np.flip(b, 0), 1) + np.sort(b, axis=0)
    np.tile(b, 2) * np.repeat(b, 2, axis=1)
    np.einsum("ijk,kl->lij", a, b) + np.einsum("ijk->j", a)
    np.einsum("...k,kl", a, b) * np.einsum("i...,...->i...", a[:, 0, :1].T, b[0, 0])[0].sum()
    np.einsum("ij,ij->i", b, b[:1])
    np.tensordot(a, b, 1) + np.tensordot(a, b, ([2, 1], [0, 1]))[0] + np.outer(b[0], b[1])
    np.linalg.norm(a, axis=1) + np.linalg.norm(b) + np.linalg.norm(b, 3, axis=1)
    np.linalg.inv(b[:3] + 2 * np.eye(3)) * np.trace(b)
    np.diff(a, 2)[..., 0] + np.average(a, axis=2, weights=b[:, 0])
    nn.softmax(a, axis=1) + nn.sigmoid(a) + nn.activations.relu(a - 0.5) + nn.L2(0.1)(b)
    np.sign(a - 0.5) * a + np.zeros_like(a) + a.argmax() + np.prod(a * (a > 0.2), axis=2)[0, 0]
"""


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().split("\n    "))
def test_each_function(expression):
    check(eval(f"lambda a, b: {expression}"), (2, 3, 4), (4, 3))


def test_frames_and_series_are_constants():
    frame, w = pd.DataFrame([[1, 2], [3, 4]]).astype({1: "Int64"}), nn.Variable([1, 1])
    with nn.GradientTape() as tape:
        cost = frame[0] - (frame * w).sum(axis=1) - np.dot(frame, w)
    assert_array_equal(tape.gradient(cost, w), [-8, -12])


def test_slopes_at_corners_are_finite():
    x = nn.Variable([0.0, 0.0])
    with nn.GradientTape() as tape:
        cost = np.sum(np.maximum(x, 0) + abs(x) + x**0 + special.xlogy(0, x)) + np.linalg.norm(x)
        cost += x.std() + x.max() + 10 * np.prod(x + np.array([0, 2]))
    assert_array_equal(tape.gradient(cost, x), [20.5, 0.5])


def test_a_bound_stops_an_infinite_slope():
    x = nn.Variable([-1, 4])
    with nn.GradientTape() as tape:
        roots = np.sqrt(np.maximum(x, 0))
    with np.errstate(divide="ignore"):
        assert_array_equal(tape.gradient(roots, x), [0, 0.25])


def test_what_is_followed():
    w, fixed, unused = nn.Variable(3), nn.Variable(2, trainable=False), nn.Variable([1, 1])
    with nn.GradientTape(persistent=True) as tape, nn.GradientTape(False, False) as other:
        other.watch(fixed)
        middle = w * fixed
        with tape.stop_recording():
            constant = w * w
        cost = middle**2 * constant
    w.assign(100)
    found = tape.gradient(cost, {"w": w, "others": [fixed, unused, middle]})
    assert found == {"w": 216, "others": [None, None, 108]}
    assert tape.gradient(middle, w).numpy() == 2
    assert other.gradient(cost, (w, fixed)) == (None, 324)
    assert type(unused * 2) is np.ndarray
    assert f"{cost:.1f}" == "324.0"


def test_a_long_chain_needs_no_recursion_and_threads_have_their_own_tapes():
    w, seen = nn.Variable([1.0]), []
    with nn.GradientTape() as tape:
        total = 0
        for _ in range(3000):
            total += w
        thread = threading.Thread(target=lambda: seen.append(w + 1))
        thread.start()
        thread.join()
    assert tape.gradient(total, w) == 3000
    assert type(seen[0]) is np.ndarray


def test_variables_change_in_place():
    w = same = nn.Variable(np.ones(2, np.float32))
    w -= 0.5
    assert w is same
    assert_array_equal(w.assign_add([1, 2]).assign_sub(0.5), np.float32([1, 2]), strict=True)
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        w.assign([1, 2, 3])


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (np.asarray, "lose its gradient"),
        (lambda x: np.array([x[0], x[1]]), "np.stack"),
        (np.median, "differentiate median"),
        (np.cbrt, "differentiate cbrt"),
        (lambda x: np.sum(x, where=[True, False]), "differentiate sum"),
        (lambda x: np.add(x, 1, out=np.zeros(2)), "in place"),
        (lambda x: np.add.at(np.zeros(2), [0, 0], x), "in place"),
        (lambda x: np.copyto(np.zeros(2), x), "in place"),
        (lambda x: np.fill_diagonal(np.outer(x, x), 0), "in place"),
        (lambda x: np.where([True, False], [x[1], x[0]], x), "np.stack"),
        (lambda x: x * 1j, "real numbers"),
        (lambda x: x.astype(object), "real numbers"),
    ],
)
def test_a_gradient_is_never_lost_in_silence(use, cause):
    with nn.GradientTape(), pytest.raises(TypeError, match=cause):
        use(nn.Variable([1, 2]))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_results_copy_keeps_its_gradient_and_a_variables_copy_is_new(duplicate):
    w = nn.Variable(3.0)
    with nn.GradientTape() as tape:
        cost = duplicate(w * w) + w
    assert tape.gradient(cost, w) == 7
    assert duplicate(w) is not w


def test_storing_a_tensor_in_an_array_warns():
    with nn.GradientTape(), pytest.warns(RuntimeWarning, match="loses its gradient"):
        np.zeros(2)[0] = nn.Variable(1) * 2


def test_arrays_may_be_changed_after_use():
    w, x, rows, mask = nn.Variable([1, 1]), np.array([2.0, 3.0]), np.array([0]), np.arange(2) > 0
    with nn.GradientTape() as tape:
        cost = x @ w + 10 * w[rows].sum() + 100 * np.where(mask, w, 0).sum()
        x[:], rows[:], mask[:] = 0, 1, False
    assert_array_equal(tape.gradient(cost, w), [12, 103])


def test_misuse_is_named():
    w = nn.Variable(1)
    with nn.GradientTape(persistent=True) as tape, pytest.raises(RuntimeError, match="first deri"):
        tape.gradient(w * w, w)
    with nn.GradientTape(), nn.GradientTape() as tape:
        cost = w * w
        with pytest.raises(RuntimeError, match="first derivatives"):
            tape.gradient(cost, w)
    with pytest.raises(ValueError, match="'with' block"):
        tape.gradient(cost * 2, w)
    with pytest.raises(TypeError, match=r"nn\.Variable"):
        tape.gradient(cost, [np.ones(2)])
    assert tape.gradient(cost, w) == 2
    with pytest.raises(RuntimeError, match="persistent"):
        tape.gradient(cost, w)


def test_no_step_is_taken_from_missing_or_nan_gradients():
    w, b = nn.Variable(1), nn.Variable(1, name="b")
    with pytest.raises(ValueError, match="No variable has a gradient"):
        nn.SGD().apply_gradients([(None, w)])
    with pytest.raises(FloatingPointError, match="'b' is NaN"):
        nn.SGD().apply_gradients([(1.0, w), (np.nan, b)])
    assert w.item() == b.item() == 1


def test_a_loop_of_your_own_fits_a_line(rng):
    x, w, b, optimizer = rng.normal(size=(50, 2)), nn.Variable([0, 0]), nn.Variable(0), nn.Adam(0.1)
    for _ in range(300):
        with nn.GradientTape() as tape:
            cost = np.mean((x @ w + b - (x @ [2, -1] + 3)) ** 2)
        optimizer.apply_gradients(zip(tape.gradient(cost, [w, b]), [w, b], strict=True))
    assert_allclose([*w, b.item()], [2, -1, 3], atol=1e-4)
