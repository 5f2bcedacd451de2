import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline

from fastml import nn
from fastml.linear_model import LinearRegression
from fastml.preprocessing import PolynomialFeatures, StandardScaler

CONTAINERS = {
    "array": np.asfortranarray,
    "list": np.ndarray.tolist,
    "coo": sparse.coo_array,
    "csr": sparse.csr_matrix,
    "pandas": lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]).add_prefix("x"),
    "polars": lambda X: pl.DataFrame({f"x{j}": column for j, column in enumerate(X.T)}),
}


@pytest.fixture(params=CONTAINERS)
def container(request):
    return CONTAINERS[request.param]


@pytest.fixture
def polynomial():
    return lambda degree: make_pipeline(
        PolynomialFeatures(degree, include_bias=False), StandardScaler(), LinearRegression()
    )


@pytest.fixture
def dam(data_file):
    """The course's training, validation and test rows of water flowing out of a dam."""
    data = json.loads(data_file("course_exercises.json").read_text())["data"]["ex5data1"]
    return [
        (np.array(data[f"X{part}"]), np.array(data[f"y{part}"])) for part in ("", "val", "test")
    ]


@pytest.fixture
def network():
    def build(*layers, loss):
        nn.utils.set_random_seed(0)
        net = nn.Sequential(layers)
        net.compile(nn.SGD(0.3), loss)
        return net

    return build
