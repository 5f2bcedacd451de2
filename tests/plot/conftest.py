import matplotlib
import pytest
from matplotlib import pyplot

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    """Before a test as well, because the docstrings' examples leave theirs open."""
    pyplot.close("all")
    yield
    pyplot.close("all")
