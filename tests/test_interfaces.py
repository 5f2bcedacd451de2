"""Each scikit-learn name that fastml defines has the interface of the installed release."""

import importlib
import inspect
import pkgutil
import warnings
from pathlib import Path

import pandas as pd
import pytest
import sklearn

import fastml
from fastml._core.routing import SINCE_1_10

# What scikit-learn has and fastml leaves out, by class. docs/switching.md gives each reason.
LEFT_OUT = {
    "KNeighborsClassifier": ["radius"],
    "KNeighborsRegressor": ["radius"],
    "LogisticRegressionCV": ["param"],
    "SGDClassifier": ["loss_functions"],
    "SGDRegressor": ["loss_functions"],
    "SVC": ["epsilon", "nu", "unused_param"],
    "SVR": ["class_weight", "nu", "probability", "random_state", "unused_param"],
}
# The defaults that scikit-learn 1.10 has changed or added, where fastml behaves as 1.9 does.
_LOGISTIC = ["dual", "intercept_scaling", "solver"]
OLDER_DEFAULTS = {
    "LogisticRegression": ["C", *_LOGISTIC],
    "LogisticRegressionCV": ["alphas", "Cs", "l1_ratios", "use_legacy_attributes", *_LOGISTIC],
    "precision_recall_fscore_support": ["average"],
}
# Fits under which scikit-learn sets attributes that the default fit lacks.
OTHER_FITS = {
    "AgglomerativeClustering": {"compute_distances": True},
    "Bagging": {"oob_score": True},
    "HistGradientBoosting": {"early_stopping": True},
    "LogisticRegressionCV": {"use_legacy_attributes": False},
    "MLP": {"early_stopping": True},
    "OneHotEncoder": {"min_frequency": 3, "drop": "first"},
    "RandomForest": {"oob_score": True},
    "RidgeCV": {"store_cv_results": True},
    "SGD": {"average": True, "loss": "huber"},
    "SGDClassifier": {"loss": "log_loss"},
    "SVC": {"kernel": "linear", "probability": True},
    "SVR": {"kernel": "linear"},
}
QUICK = {"n_estimators": 3, "max_iter": 3, "Cs": 2}


def shared_names():
    """Our classes and functions, each with scikit-learn's of the same name and module."""
    families = [name for name in fastml._FAMILIES if name in sklearn.__all__]
    for family in list(families):
        inner = pkgutil.iter_modules(getattr(fastml, family).__path__)
        families += [f"{family}.{each.name}" for each in inner if not each.name.startswith("_")]
    for family in families:
        ours, theirs = (importlib.import_module(f"{top}.{family}") for top in ("fastml", "sklearn"))
        for name in ours.__all__:
            if (found := getattr(theirs, name, None)) and found is not getattr(ours, name):
                yield pytest.param(getattr(ours, name), found, id=f"{family}.{name}")


def assert_same_parameters(ours, theirs):
    """Ours reads each call that theirs takes in the same way. It may take more, if optional."""
    found, wanted = (inspect.signature(each).parameters for each in (ours, theirs))
    older = OLDER_DEFAULTS.get(theirs.__name__, ()) if SINCE_1_10 else ()
    for place, (name, each) in enumerate(wanted.items()):
        assert name in found, f"{theirs}: {name}"
        assert name in older or found[name].default == each.default, f"{theirs}: {name}"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            assert (list(found).index(name), found[name].kind) == (place, each.kind), theirs
    for each in (found[name] for name in found.keys() - wanted.keys()):
        assert each.default is not each.empty or each.kind is each.VAR_KEYWORD, f"{ours}: {each}"


def assert_same_members(ours, theirs):
    offered = {name for name in dir(theirs) if name[0] != "_" and hasattr(theirs, name)}
    missing = {name for name in offered if not hasattr(ours, name)}
    assert missing == set(LEFT_OUT.get(type(ours).__name__, ())) & offered
    for name in offered - missing:
        if inspect.ismethod(method := getattr(theirs, name)):
            assert_same_parameters(getattr(ours, name), method)


@pytest.mark.parametrize(("ours", "theirs"), list(shared_names()))
def test_the_interface_is_scikit_learns(ours, theirs, blobs):
    assert_same_parameters(ours, theirs)
    if not inspect.isclass(ours):
        return
    name, (X, y) = ours.__name__, blobs
    X = pd.DataFrame(X, columns=list("abcd"))
    quick = {key: QUICK[key] for key in QUICK.keys() & inspect.signature(theirs).parameters}
    others = [settings for start, settings in OTHER_FITS.items() if name.startswith(start)]
    with warnings.catch_warnings(action="ignore"):
        for settings in {}, *others:
            assert_same_members(*(kind(**quick, **settings).fit(X, y) for kind in (ours, theirs)))


@pytest.mark.parametrize("exceptions", [LEFT_OUT, OLDER_DEFAULTS], ids=["left_out", "defaults"])
def test_the_docs_name_each_exception(exceptions):
    page = (Path(__file__).parents[1] / "docs/switching.md").read_text().splitlines()
    for owner, names in exceptions.items():
        for name in names:
            assert any(f"`{name}`" in line and f"`{owner}`" in line for line in page), name
