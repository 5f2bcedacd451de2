"""Classifiers that apply Bayes' rule."""

from functools import partial

from fastml._core.namespaces import refuse_missing
from fastml.naive_bayes._categorical import CategoricalNB
from fastml.naive_bayes._counts import BernoulliNB, MultinomialNB
from fastml.naive_bayes._gaussian import GaussianNB
from fastml.naive_bayes._optimal import BayesOptimalClassifier

__all__ = ["BayesOptimalClassifier", "BernoulliNB", "CategoricalNB", "GaussianNB", "MultinomialNB"]
__getattr__ = partial(refuse_missing, __name__)
