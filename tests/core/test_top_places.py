import numpy as np
import pytest

from fastml._core.ranking import top_places


@pytest.mark.parametrize(
    ("count", "places"),
    [(0, []), (1, [4]), (2, [4, 0]), (3, [4, 0, 3]), (5, [4, 0, 3, 2, 1]), (9, [4, 0, 3, 2, 1, 5])],
)
def test_the_first_of_equals_comes_first_and_nan_last(count, places):
    assert top_places(np.array([2, np.nan, -1, 2, 7, np.nan]), count).tolist() == places
