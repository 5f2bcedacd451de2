"""Scripts written for scikit-learn, XGBoost and Keras run with only their imports changed."""

from pathlib import Path

import pytest

NEW_IMPORTS = {
    "from sklearn": "from fastml",
    "from xgboost import": "from fastml.ensemble import",
    "from tensorflow import keras": "from fastml import nn as keras",
    "from tensorflow.keras": "from fastml.nn",
}


def results_of(name, new_imports):
    code = (Path(__file__).parent / "ported" / f"{name}.py").read_text()
    for old, new in new_imports.items():
        code = code.replace(old, new)
    exec(code, names := {"__name__": name})
    return names["results"]


@pytest.mark.parametrize(
    "name",
    ["churn_pipeline", "classifier_tour", "digit_clusters", "regression_models", "text_topics"],
)
def test_a_scikit_learn_script_gets_its_results(name):
    assert results_of(name, NEW_IMPORTS) == pytest.approx(results_of(name, {}), abs=0.02)


@pytest.mark.parametrize("name", ["xgboost_early_stopping", "keras_digits"])
def test_another_librarys_script_learns(name):
    assert min(results_of(name, NEW_IMPORTS).values()) > 0.93
