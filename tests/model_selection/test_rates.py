import numpy as np
import pytest
from sklearn import ensemble, linear_model, neural_network
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

import fastml
from fastml import nn
from fastml.linear_model import GDClassifier, GDRegressor, Ridge
from fastml.model_selection import compare_learning_rates
from fastml.preprocessing import StandardScaler


@pytest.fixture
def line(rng):
    X = rng.normal(size=(200, 2))
    return X, X @ [1, -2] + rng.normal(size=200)


def test_curves_are_those_of_gradient_descent(line):
    model = make_pipeline(StandardScaler(), GDRegressor(tol=None))
    result = compare_learning_rates(model, 1000 * line[0], line[1], [3, 0.01, 0.5], n_iter=10)
    assert result.outcomes == ("falls steadily", "falls steadily", "diverges")
    assert (result.best_rate, result.notes) == (0.5, ())
    A = np.column_stack((StandardScaler().fit_transform(line[0]), np.ones(200)))
    for rate, costs in zip(result.rates, result.costs, strict=True):
        w = np.zeros(3)
        assert len(costs) == 10
        for cost in costs:
            w -= rate * A.T @ (A @ w - line[1]) / 200
            assert cost == pytest.approx(np.mean((A @ w - line[1]) ** 2) / 2)


@pytest.mark.parametrize(
    "model",
    [
        GDClassifier(),
        GDRegressor(batch_size=16),
        fastml.linear_model.SGDClassifier(),
        fastml.linear_model.SGDRegressor(),
        fastml.neural_network.MLPRegressor(hidden_layer_sizes=8, solver="sgd"),
        fastml.ensemble.XGBClassifier(),
        fastml.ensemble.HistGradientBoostingRegressor(),
        linear_model.SGDClassifier(),
        linear_model.SGDRegressor(),
        neural_network.MLPRegressor(hidden_layer_sizes=8, solver="sgd"),
        ensemble.GradientBoostingClassifier(),
    ],
    ids=lambda model: type(model).__module__,
)
def test_any_model_with_a_rate(line, model):
    X, y = line[0], np.where(line[1] > 0, "up", "down") if is_classifier(model) else line[1]
    result = compare_learning_rates(model, X, y, [1e-5, 0.003, 1000], n_iter=6)
    assert result.best_rate == 0.003
    assert len(result.costs[1]) == 6
    assert result.outcomes[2] != "falls steadily"


def test_a_network_starts_alike_at_every_rate(line, network):
    net = network(nn.Dense(4), nn.Dense(1), loss="mse")
    result = compare_learning_rates(net, *line, [1e-12, 1e-11, 0.01, 5], n_iter=5)
    assert result.costs[0] == pytest.approx(result.costs[1])
    assert (result.best_rate, result.outcomes[3]) == (0.01, "diverges")
    assert (net.weights, net.optimizer.learning_rate) == ([], pytest.approx(0.3))


def test_no_rate_may_do(line):
    result = compare_learning_rates(GDRegressor(), 1e4 * line[0], line[1])
    assert result.best_rate is None
    assert "smaller" in repr(result)


def test_bad_input_is_not_taken_for_divergence(line):
    with pytest.raises(ValueError, match="NaN"):
        compare_learning_rates(GDRegressor(), line[0] * np.nan, line[1])
    with pytest.raises(ValueError, match="no learning rate"):
        compare_learning_rates(Ridge(), *line)
