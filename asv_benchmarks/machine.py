"""Describe what a race runs on, so that its figures can be read later."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path

import joblib

import fastml

PACKAGES = [
    *("numpy", "scipy", "scikit-learn", "scikit-learn-intelex", "faiss-cpu", "pykdtree"),
    *("lightgbm", "xgboost-cpu", "catboost", "fastcluster", "quitefastmst", "jax", "torch"),
    *("statsmodels", "wittgenstein", "cmfrec", "implicit", "quantecon", "stable-baselines3"),
    *("dask", "dask-ml"),
]
# These change a thread count or the choice of kernels.
SETTINGS = ("FASTML_", "MKL_", "OMP_", "OPENBLAS_")


def cpu_name():
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", text, re.MULTILINE))
    if len(fields) < 3:
        return platform.processor() or platform.machine()
    # Virtual machines often blur the name, but not the numbers.
    return "{model name} (family {cpu family}, model {model})".format_map(fields)


def version(package):
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def show_machine():
    settings = [f"{key}={value}" for key, value in os.environ.items() if key.startswith(SETTINGS)]
    print(f"{cpu_name()}, {joblib.cpu_count()} cores, Python {platform.python_version()}")
    print(", ".join(f"{package} {version(package)}" for package in PACKAGES))
    print("Environment:", " ".join(sorted(settings)) or "default")
    fastml.show_config()
