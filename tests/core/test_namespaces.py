"""What importing loads, and what becomes of scikit-learn's names that fastml does not define."""

import importlib

import pytest

import fastml


def test_families_and_numba_load_only_when_needed(run_python):
    code = """
        import sys
        def show():
            heavy = "sklearn", "fastml.cluster", "fastml.neighbors", "numba"
            print([name for name in heavy if name in sys.modules])
        import fastml
        show()
        fastml.neighbors.NearestNeighbors(n_neighbors=1).fit([[0], [1]]).kneighbors()
        show()
    """
    assert run_python(code).splitlines() == ["[]", "['sklearn', 'fastml.neighbors']"]


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("model_selection", "GridSearchCV"),
        ("preprocessing", "LabelEncoder"),
        ("metrics", "adjusted_rand_score"),
        ("metrics.pairwise", "rbf_kernel"),
        ("pipeline", "Pipeline"),
        ("datasets", "load_iris"),
        ("feature_extraction.text", "TfidfVectorizer"),
        ("utils.validation", "check_is_fitted"),
    ],
)
def test_plumbing_is_passed_through(module, name):
    ours, theirs = (importlib.import_module(f"{each}.{module}") for each in ("fastml", "sklearn"))
    assert getattr(ours, name) is getattr(theirs, name)


def test_a_module_that_neither_library_has_is_not_found():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("fastml.utils.nonsense")


def test_a_star_import_gives_our_names_and_scikit_learns():
    exec("from fastml.metrics import *; from fastml.model_selection import *", names := {})
    assert names["silhouette_score"].__module__.startswith("fastml")
    assert names["KFold"].__module__.startswith("sklearn")


@pytest.mark.parametrize(
    ("module", "name"), [(".cluster", "Birch"), (".neighbors", "KernelDensity"), ("", "manifold")]
)
def test_a_missing_learner_names_its_scikit_learn_import(module, name):
    with pytest.raises(ImportError, match=f"from sklearn{module} import {name}"):
        exec(f"from fastml{module} import {name}")


def test_an_unknown_name_is_an_ordinary_missing_attribute():
    for module in fastml, fastml.cluster, fastml.metrics:
        assert not hasattr(module, "nonsense")
        assert not hasattr(module, "__wrapped__")


def test_a_missing_family_names_scikit_learns():
    with pytest.raises(ModuleNotFoundError, match=r"from sklearn\.cross_decomposition import"):
        importlib.import_module("fastml.cross_decomposition")


@pytest.mark.parametrize(
    ("module", "name"), [("pairwise", "cosine_similarity"), ("cluster", "rand_score")]
)
def test_the_metrics_submodules_list_scikit_learns_names(module, name):
    assert name in importlib.import_module(f"fastml.metrics.{module}").__all__


def test_an_import_leaves_the_garbage_collector_as_it_was(run_python):
    code = """
        import gc, sys
        frozen = gc.get_freeze_count()
        import fastml.naive_bayes
        print(gc.isenabled(), gc.get_freeze_count() <= frozen, "sklearn.metrics" in sys.modules)
    """
    assert run_python(code) == "True True False"
