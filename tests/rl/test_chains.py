import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastml
from fastml.rl import MRP, MarkovChain, discounted_return

each_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
WEATHER = np.array([[0.9, 0.1], [0.4, 0.6]])


def random_chain(rng, n_states, density=1.0):
    P = rng.random((n_states, n_states)) * (rng.random((n_states, n_states)) < density)
    P += np.roll(np.eye(n_states), 1, axis=1)
    return P / P.sum(axis=1, keepdims=True)


def line(n_states, up, ends):
    """A walk that stays at an end with probability `ends`, or else moves on as elsewhere."""
    P = up * np.eye(n_states, k=1) + (1 - up) * np.eye(n_states, k=-1)
    P[[0, -1]] *= 1 - ends
    return P + np.diag(1 - P.sum(axis=1)).round(12)


def test_discounted_return():
    assert discounted_return([1, 2, 4], 0.5) == 3
    assert discounted_return([7, 9], 0) == 7
    assert discounted_return([], 0.9) == 0
    assert_array_equal(discounted_return(np.full((2, 3), 200, np.uint8), 1), [600, 600])


@each_form
@pytest.mark.parametrize("n_steps", [0, 1, 2, 13])
def test_n_steps_are_a_power(form, n_steps, rng):
    P = random_chain(rng, 30, 0.1)
    chain, power = MarkovChain(form(P)), np.linalg.matrix_power(P, n_steps)
    assert_allclose(sparse.csr_array(chain.n_step(n_steps)).toarray(), power)
    assert_allclose(chain.distribution(4, n_steps), power[4])


@each_form
def test_very_many_steps_reach_the_limit(form):
    chain = MarkovChain(form(WEATHER), ["sun", "rain"])
    for start in ("sun", 1, {"rain": 1}, [0.5, 0.5], pd.Series({"rain": 0.3, "sun": 0.7})):
        assert_allclose(chain.distribution(start, 10**30), [0.8, 0.2])


@each_form
@pytest.mark.parametrize(("n_states", "density"), [(1, 1), (9, 0), (500, 0), (500, 0.01), (500, 1)])
def test_the_stationary_distribution_is_unmoved(form, n_states, density, rng):
    P = random_chain(rng, n_states, density)
    found = MarkovChain(form(P)).stationary_distribution()
    assert_allclose(found @ P, found, rtol=1e-10)
    assert found.sum() == pytest.approx(1)


@pytest.mark.parametrize("n_states", [390, 2000])
@pytest.mark.parametrize("up", [0.1, 0.5, 0.9])
def test_a_queue_whose_probabilities_span_more_than_a_double(n_states, up):
    logs = np.arange(n_states) * np.log(up / (1 - up))
    weights = np.exp(logs - logs.max())
    found = MarkovChain(line(n_states, up, 0)).stationary_distribution()
    assert_allclose(found, weights / weights.sum(), atol=1e-12)


def test_states_that_are_hardly_ever_left():
    assert_allclose(MarkovChain([[1, 1e-20], [3e-20, 1]]).stationary_distribution(), [0.75, 0.25])
    assert_allclose(MarkovChain([[1, 1e-20], [0, 1]]).absorption().steps, [1e20, 0])


@each_form
@pytest.mark.parametrize("n_states", [5, 1001])
def test_the_gamblers_ruin(form, n_states):
    chain, stake = MarkovChain(form(line(n_states, 0.5, 1))), np.arange(n_states)
    classes, chances, steps = chain.absorption()
    assert classes == [[0], [n_states - 1]]
    assert_allclose(chances, np.column_stack([stake[::-1], stake]) / (n_states - 1))
    assert_allclose(steps, stake * stake[::-1])


def test_several_closed_classes():
    P = [[0, 0, 1, 0], [0.1, 0.5, 0, 0.4], [1, 0, 0, 0], [0, 0, 0, 1]]
    chain = MarkovChain(P, "abcd")
    assert_allclose(chain.stationary_distributions(), [[0.5, 0, 0.5, 0], [0, 0, 0, 1]])
    found = chain.absorption()
    assert found.classes == [["a", "c"], ["d"]]
    assert_allclose(found.probabilities[1], [0.2, 0.8])
    with pytest.raises(ValueError, match="not unique, because state 'a' and state 'd'"):
        chain.stationary_distribution()


def test_simulation_and_estimation_undo_each_other(rng):
    P = random_chain(rng, 6, 0.5)
    chain, paths = MarkovChain(P, "abcdef"), []
    for threads in (1, 2, 5):
        with fastml.config_context(threads=threads):
            paths.append(chain.simulate(500, "c", n_paths=400, random_state=0))
        assert_array_equal(paths[-1], paths[0])
    assert paths[0].shape == (400, 501)
    assert set(paths[0][:, 0]) == {"c"}
    found = MarkovChain.from_sequences(paths[0])
    assert found.states == chain.states
    assert_allclose(found.P, P, atol=0.015)
    assert_array_equal(found.P == 0, P == 0)


@pytest.mark.parametrize("form", [list, tuple, np.array, pd.Series, pl.Series])
@pytest.mark.parametrize("names", [("a", "b", "c"), (-1, 5, 10**15)])
def test_moves_are_counted_within_each_sequence(form, names):
    a, b, c = names
    chain = MarkovChain.from_sequences([form([b, a, a, b]), [], form([a, c])])
    assert chain.states == list(names)
    assert_allclose(chain.P, [[1 / 3] * 3, [1, 0, 0], [0, 0, 1]])
    smoothed = MarkovChain.from_sequences(form([a, b]), [b, a], smoothing=1)
    assert_allclose(smoothed.P, [[0.5, 0.5], [2 / 3, 1 / 3]])


def test_an_estimate_with_many_states_is_sparse():
    chain = MarkovChain.from_sequences(np.arange(50_000))
    assert chain.P.nnz == 50_000
    assert_allclose(chain.absorption().steps, np.arange(50_000)[::-1])


@each_form
@pytest.mark.parametrize("gamma", [0, 0.9, 0.99999])
@pytest.mark.parametrize(("n_states", "density"), [(5, 1), (300, 1), (300, 0.01)])
def test_values_solve_the_bellman_equation(form, gamma, n_states, density, rng):
    P, R = random_chain(rng, n_states, density), rng.random(n_states)
    assert_allclose(MRP(form(P), R, gamma).values, np.linalg.solve(np.eye(n_states) - gamma * P, R))


def test_weakly_linked_clusters_need_no_factors(rng, monkeypatch):
    monkeypatch.delattr("fastml.rl._linear.splu")
    inside = sparse.block_diag([sparse.csr_array(random_chain(rng, 100, 0.1)) for _ in range(4)])
    P = 0.999 * inside + 0.001 * sparse.csr_array(random_chain(rng, 400, 0.01))
    R = np.arange(400.0)
    assert_allclose(MRP(P, R, 0.9999).values, np.linalg.solve(np.eye(400) - 0.9999 * P, R))


@each_form
def test_terminal_states_and_rewards_for_moves(form):
    P = form(np.eye(3, k=1))
    assert_allclose(MRP(P, [-1, -1, 10], 1, [2]).values, [8, 9, 10])
    process = MRP(P, np.full((3, 3), -1), 1, "c", states="abc")
    assert_allclose(process.values, [-2, -1, 0])
    assert process.simulate(3, "a").tolist() == ["a", "b", "c", "c"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MarkovChain(WEATHER.T, ["sun", "rain"]), "state 'sun' sum to 1.3"),
        (lambda: MarkovChain([[1, 0]]), "must be square"),
        (lambda: MarkovChain([[1], [0, 1]]), "rectangular array"),
        (lambda: MarkovChain(WEATHER).distribution("sun"), "There is no state 'sun'"),
        (lambda: MarkovChain(WEATHER).distribution([1, 1]), "start sum to 2"),
        (lambda: MarkovChain(WEATHER).n_step(-1), "'n_steps' parameter"),
        (lambda: MarkovChain.from_sequences([[1], [2]]), "no move to count"),
        (lambda: MarkovChain.from_sequences([1, np.nan, 1]), "missing values"),
        (lambda: MarkovChain.from_sequences([1, 2], states=[1]), "There is no state 2"),
        (lambda: MRP(WEATHER, [1, 0], 1).values, "gamma is 1, but there is no way to end"),
        (lambda: discounted_return([1, np.nan], 0.5), "finite numbers"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_path_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="fewer steps"):
        MarkovChain(WEATHER).simulate(10**14)
