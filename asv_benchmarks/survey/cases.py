"""The cases of a subject, and the call that each one times."""

import inspect
import pkgutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.model_selection import GridSearchCV
from sklearn.utils import get_tags

from ..job import FASTML
from .samples import FORMS, NARROW, SPARSE_WIDE, WIDE, sample
from .subjects import Subject

SMALL, MEDIUM = 200, 20_000
# A model answers after a fit on this many rows, or on fewer where fewer ask.
FITTED_ROWS = 2_000
ANSWERS = [
    *("predict", "kneighbors", "transform", "predict_proba", "decision_function"),
    *("score_samples", "score", "inverse_transform"),
]
# These are timed from the start of a process to their first answer: one from most families.
STARTED_AFRESH = {
    *("LogisticRegression", "KMeans", "KNeighborsClassifier", "RandomForestClassifier", "SVC"),
    *("HistGradientBoostingClassifier", "MLPClassifier", "GaussianNB", "StandardScaler", "PCA"),
}
ARGUMENTS = {
    "rows": lambda X, y, noise: (X,),
    "rows and labels": lambda X, y, noise: (X, y),
    "two labellings": lambda X, y, noise: (y, np.where(noise > 1, y[::-1], y)),
    "labels and chances": lambda X, y, noise: (y, expit(y + noise - 2)),
    "two valuations": lambda X, y, noise: (y, (y.T + noise).T),
}
_FIRST_ANSWER = """
import numpy as np
from {module} import {name}
X = np.arange(2400.0).reshape(200, 12) % 7
{name}(**{parameters}).fit(X, np.arange(200) % 2).{method}(X)
"""


def entrants(subject):
    """Each library's path to the subject, for those that have it."""
    paths = {
        FASTML: f"fastml.{subject.path}",
        "scikit-learn": f"sklearn.{subject.path}",
        "oneDAL": f"sklearnex.{subject.path}",
    }
    return {name: path for name, path in (paths | subject.other_peers).items() if _exists(path)}


def _exists(path):
    try:
        return bool(pkgutil.resolve_name(path))
    except (ImportError, AttributeError):
        return False


@dataclass(frozen=True)
class Case:
    """One timed call. Of its options, CLASSES, OUTPUTS, TEXT and WEIGHTED shape the targets."""

    subject: Subject
    option: dict
    columns: int
    form: str
    rows: int
    method: str

    def __str__(self):
        option = " ".join(f"{key}={value}" for key, value in self.option.items()) or "default"
        return f"{self.subject.name}.{self.method} {self.rows}x{self.columns} {self.form} {option}"

    @cached_property
    def data(self):
        return self._sample(self.rows, seed=self.method in ANSWERS)

    @cached_property
    def training(self):
        """What the model that answers was fitted on."""
        rows = SMALL if self.rows <= SMALL else FITTED_ROWS
        return self._sample(rows, seed=False) if self.method in ANSWERS else None

    def prepare(self, path, fitted):
        """Return the call. `fitted` keeps models between cases that differ in rows and method."""
        made, (X, y, weights) = pkgutil.resolve_name(path), self.data
        given = self.subject.base | self.option
        parameters = {key: value for key, value in given.items() if key.islower()}
        if self.method == "call":
            noise = np.random.default_rng(0).exponential(size=self.rows)
            arguments = ARGUMENTS[self.subject.target](X, y, noise)
            if self.form == "frame":
                arguments = [pd.Series(each) if each.ndim == 1 else each for each in arguments]
            return partial(made, *arguments, **parameters, **weights)
        if "random_state" in inspect.signature(made).parameters:
            parameters["random_state"] = 0
        if self.method == "new_process":
            module, _, name = path.rpartition(".")
            method = next(filter(partial(hasattr, made), ANSWERS))
            code = _FIRST_ANSWER.format(
                module=module, name=name, parameters=parameters, method=method
            )
            return partial(subprocess.run, [sys.executable, "-Wignore", "-c", code], check=True)
        if self.method == "grid_search":
            return partial(
                GridSearchCV(made(**parameters), [{}] * 2, error_score="raise").fit, X, y
            )
        if self.method not in ANSWERS:
            more = {"classes": np.unique(y)} if self._needs_classes else {}
            return lambda: getattr(made(**parameters), self.method)(X, y, **weights, **more)
        known, targets, weights = self.training
        if known.shape not in fitted:
            fitted[known.shape] = made(**parameters).fit(known, targets, **weights)
        model = fitted[known.shape]
        if self.method == "inverse_transform":
            X = model.transform(X)
        return partial(getattr(model, self.method), *((X, y) if self.method == "score" else (X,)))

    @property
    def _needs_classes(self):
        return self.method == "partial_fit" and self.subject.target == "labels"

    def _sample(self, rows, seed):
        drawn = sample(rows, self.columns, self.form, self.subject.cells, int(seed))
        if self.subject.target in ("values", "two valuations"):
            y = drawn.values(self.option.get("OUTPUTS", 1))
        elif self.subject.target == "nothing":
            y = None
        else:
            y = drawn.labels(self.option.get("CLASSES", 2))
            y = np.array(["yes", "no"], object)[y] if "TEXT" in self.option else y
        return drawn.X, y, {"sample_weight": drawn.weights} if "WEIGHTED" in self.option else {}


def batches(subject):
    """Yield lists of cases that share their options, width and form.

    Every form meets the default options, and every option meets float64 rows.
    """
    made = pkgutil.resolve_name(f"fastml.{subject.path}")
    model = made(**subject.base) if inspect.isclass(made) else None
    reads_rows = model is not None or subject.target.startswith("rows")
    forms = list(FORMS) if reads_rows else ["float64", "frame"]
    if model is not None and not get_tags(model).input_tags.sparse:
        forms.remove("sparse")
    settings = [({}, form) for form in forms] + [(option, "float64") for option in subject.options]
    for option, form in settings:
        widths = [NARROW, SPARSE_WIDE if form == "sparse" else WIDE] if reads_rows else [NARROW]
        for columns, most in zip(widths, subject.most_rows, strict=False):
            most = min(most, MEDIUM) if option else most
            plain = not option and form == "float64"
            yield [
                Case(subject, option, columns, form, rows, method)
                for rows in sorted({1, SMALL, min(MEDIUM, most), most})
                for method in _methods(model, rows, plain, columns)
            ]


def _methods(model, rows, plain, columns):
    """All that the model has for plain input; otherwise the fit and the chief answer."""
    if model is None:
        return ["call"] * (rows > 1)
    answers = [name for name in ANSWERS if hasattr(model, name)]
    if rows == 1:
        return [name for name in answers if name != "score"][: None if plain else 1]
    if not plain:
        return ["fit", *answers[:1]]
    methods = [name for name in ("fit", "partial_fit", "fit_transform") if hasattr(model, name)]
    if rows == SMALL and columns == NARROW:
        methods += ["grid_search"] * hasattr(model, "score")
        methods += ["new_process"] * (type(model).__name__ in STARTED_AFRESH)
    return methods + answers
