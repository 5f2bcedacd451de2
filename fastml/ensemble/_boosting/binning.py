"""Each value as the number of its bin."""

from fastml._core.arrays import Array, Matrix


class Binned:
    """A training matrix in bins, which any number of boosters may share. X is not kept.

    Parameters
    ----------
    X : array or CSR array
        From ``as_matrix`` or ``as_floats``; an array may have any numeric dtype and layout, and
        is not copied. NaN is missing, and infinities are values.
    weights : float64 array, optional
        Bins hold equal weights. Rows of no weight do not shape them.
    max_bins : int
        For each numeric column, beside the bin of missing values. More than 255 means 255.
    categorical : bool array, optional
        Which columns hold category codes, from 0 to 254. Other codes are a ValueError.
    seed : int
        Draws the rows that place the bins' edges, where there are many.
    """

    def __init__(
        self,
        X: Matrix,
        weights: Array | None = None,
        *,
        max_bins: int = 255,
        categorical: Array | None = None,
        seed: int = 0,
    ) -> None:
        raise NotImplementedError
