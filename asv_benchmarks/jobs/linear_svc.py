"""The linear SVM job. oneDAL is no peer: it has only the kernel machine."""

from functools import partial
from importlib import import_module

from .. import inputs
from ..job import Job
from .sgd import error_rate


def fit(library, data):
    LinearSVC = import_module(f"{library}.svm").LinearSVC
    return lambda: LinearSVC(random_state=0).fit(data.X, data.y)


PEERS = {"scikit-learn": partial(fit, "sklearn")}
JOBS = [Job("linear_svc.text", inputs.text, partial(fit, "fastml"), PEERS, error_rate, 0.02)]
