"""Principal component analysis."""

from numbers import Integral
from typing import Any, ClassVar, Literal, Self

import numpy as np

from fastml._core.checks import ANY, Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix, as_floats, is_dense, precision_of
from fastml._core.maths.gram import Gram, gram
from fastml._core.rules import (
    BOOLEAN,
    FINITE_NOT_NEGATIVE,
    FRACTION,
    NONE,
    RANDOM_STATE,
    Rule,
    integer,
    one_of,
)
from fastml._core.runtime.seeds import draw_seed
from fastml._core.runtime.threads import serial_blas
from fastml.decomposition._axes import Request, Spectrum, axes_of_statistics, principal_axes
from fastml.decomposition._evidence import likeliest_rank
from fastml.decomposition._model import AxesModel


def _fix_signs(axes: Array) -> None:
    """Make each one's largest entry positive: the first, of those equal but for rounding."""
    margin = np.finfo(axes.dtype).eps ** (2 / 3)
    for part in np.array_split(axes, 1 + axes.size // (1 << 16)):
        sizes = np.abs(part)
        first = (sizes >= (1 - margin) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
        part *= np.sign(part[np.arange(len(part)), first])[:, None]


class PCA(AxesModel):
    """Find the orthogonal axes along which the centred rows vary most.

    Each axis has its largest entry positive. Sparse X is centred without being made dense.

    Parameters
    ----------
    n_components : int, float or "mle", optional
        How many axes to keep; or, below 1, the share of the variance that they must exceed; or
        "mle" for the count with the most Bayesian evidence. None keeps ``min(n, d)``, or one
        fewer if the solver is "arpack", or is "auto" and X is sparse.
    copy : bool, default=True
        Accepted for scikit-learn's sake. X is never changed.
    whiten : bool, default=False
        Scale each coordinate that ``transform`` gives to variance 1.
    svd_solver : "auto", "full", "covariance_eigh", "arpack" or "randomized", default="auto"
        fastml picks its route from the shape of X. "randomized" allows a search with a fixed
        number of steps, as "auto" does where X is dense, long and wide. The others converge.
    tol : float, default=0
        The relative residual at which a search stops. 0 is near the precision of X.
    iterated_power : int or "auto", default="auto"
        A randomised search takes two steps more than this. "auto" is 4.
    n_oversamples : int, default=10
        How many spare vectors a randomised search carries.
    power_iteration_normalizer : "auto", "QR", "LU" or "none", default="auto"
        Accepted for scikit-learn's sake. The vectors are always kept orthonormal.
    random_state : int or RandomState, optional
        Seeds a search's start. None is a fixed seed, so that fits repeat.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features_in_)
        The axes, by falling variance.
    explained_variance_ : ndarray of shape (n_components_,)
        The variance along each, with divisor n - 1.
    explained_variance_ratio_ : ndarray of shape (n_components_,)
    singular_values_ : ndarray of shape (n_components_,)
    mean_ : ndarray of shape (n_features_in_,)
    noise_variance_ : float
        The mean variance along the ``min(n, d) - n_components_`` axes that were dropped.
    n_components_ : int
    n_samples_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.decomposition import PCA
    >>> model = PCA(1).fit([[0, 0], [3, 4], [6, 8]])
    >>> model.components_, model.explained_variance_
    (array([[0.6, 0.8]]), array([25.]))
    >>> model.inverse_transform(model.transform([[10, 5]]))
    array([[6., 8.]])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": NONE | integer(0) | FRACTION | one_of("mle"),
        "copy": BOOLEAN,
        "whiten": BOOLEAN,
        "svd_solver": one_of("auto", "full", "covariance_eigh", "arpack", "randomized"),
        "tol": FINITE_NOT_NEGATIVE,
        "iterated_power": integer(0) | one_of("auto"),
        "n_oversamples": integer(1),
        "power_iteration_normalizer": one_of("auto", "QR", "LU", "none"),
        "random_state": RANDOM_STATE,
    }
    _fits_blocks = True
    # The weight, means and cross products of the rows that partial_fit has seen.
    _statistics: tuple[float, Array, Array] | None = None

    def __init__(
        self,
        n_components: int | float | Literal["mle"] | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | Literal["auto"] = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the axes.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : ignored

        Returns
        -------
        self
        """
        X = self._start_fit(X)
        dtype, most, self._statistics = precision_of(X), min(X.shape), None
        if self.n_components == "mle" and X.shape[0] < X.shape[1]:
            raise ValueError("n_components='mle' is only supported if n_samples >= n_features.")
        request = self._request(most, "min(n_samples, n_features)", dtype)
        with serial_blas():
            spectrum = principal_axes(X, request)
        if self.n_components is None and self._drops_last_axis(X):
            most -= 1
        self._keep(spectrum, X.shape[0], most, dtype)
        return self

    def fit_transform(self, X: Data, y: Data = None) -> Array:
        """Find the axes, and return the rows' coordinates along them.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : ignored

        Returns
        -------
        ndarray of shape (n, n_components_)
        """
        return self.fit(X).transform(X)

    @fitting
    def partial_fit(self, X: Data, y: Data = None) -> Self:
        """Add rows, and find the axes of all the rows so far, from their d x d cross products.

        ``fit`` does not keep those. So after it, the variance that it dropped is taken to be
        spread evenly over the other directions.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : ignored

        Returns
        -------
        self
        """
        resumed = self.__sklearn_is_fitted__()
        X = self._read(X) if resumed else self._start_fit(X)
        dtype = precision_of(X, self.components_) if resumed else precision_of(X)
        request = self._request(X.shape[1], "n_features", dtype)
        statistics = gram(as_floats(X, whole=not resumed))
        if resumed:
            statistics = self._seen().merge(statistics)
        with serial_blas():
            spectrum = axes_of_statistics(statistics, request)
        n_rows, self._statistics = round(statistics.weight), statistics[:3]
        self._keep(spectrum, n_rows, min(n_rows, X.shape[1]), dtype)
        return self

    def _seen(self) -> Gram:
        if self._statistics is not None:
            return Gram(*self._statistics, rough=False)
        n, (count, d) = self.n_samples_, self.components_.shape
        across = self.noise_variance_ * (min(n, d) - count) / max(d - count, 1)
        covariance = self._matrix_with(self.explained_variance_.astype(np.float64), across)
        return Gram(n, self.mean_.astype(np.float64), covariance * (n - 1), rough=False)

    def _drops_last_axis(self, X: Matrix) -> bool:
        """As scikit-learn does by default wherever it would call ARPACK."""
        if is_dense(X):
            return self.svd_solver == "arpack" and min(X.shape) > 1
        return self.svd_solver in ("auto", "arpack") and min(X.shape) > 1

    def _request(self, most: int, limit_name: str, dtype: Any) -> Request:
        count = int(self.n_components) if isinstance(self.n_components, Integral) else most
        if count > most:
            raise ValueError(f"n_components={count} must be between 0 and {limit_name}={most}.")
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = draw_seed(seed)
        return Request(
            count,
            self.svd_solver,
            float(self.tol),
            None if self.iterated_power == "auto" else int(self.iterated_power),
            int(self.n_oversamples),
            np.random.default_rng(seed or 0),
            single=dtype is np.float32,
        )

    def _count_kept(self, shares: Array, n_rows: int, most: int) -> int:
        wanted = self.n_components
        if wanted is None:
            return most
        if isinstance(wanted, str):
            return likeliest_rank(shares, n_rows)
        if isinstance(wanted, Integral):
            return int(wanted)
        return min(int(np.count_nonzero(shares.cumsum() <= wanted)) + 1, most) if shares[0] else 1

    def _keep(self, spectrum: Spectrum, n_rows: int, most: int, dtype: Any) -> None:
        mean, squares, axes, rest = spectrum
        total, divisor = squares.sum() + rest, max(n_rows - 1, 1)
        shares = squares / (total or 1)
        count = self._count_kept(shares, n_rows, most)
        dropped, axes = min(n_rows, len(mean)) - count, np.array(axes[:count], dtype, order="C")
        _fix_signs(axes)
        # Squares of float32 values may be beyond its range.
        wide = dtype if total == 0 or 1e-25 < total / divisor < 1e35 else np.float64
        self.mean_, self.components_ = mean.astype(dtype), axes
        self.explained_variance_ = (squares[:count] / divisor).astype(wide)
        self.explained_variance_ratio_ = shares[:count].astype(dtype)
        self.singular_values_ = np.sqrt(squares[:count]).astype(wide)
        lost = squares[count:].sum() + rest
        self.noise_variance_ = float(lost / divisor / dropped) if dropped > 0 else 0.0
        self.n_components_, self.n_samples_ = count, n_rows

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        width = self.n_features_in_
        count, _ = check.array(np.floating, (ANY, width), "components_")
        check.array(np.floating, (width,), "mean_")
        check.array(np.floating, (count,), "explained_variance_")
        if self._statistics is not None:
            _, means, products = self._statistics
            check.array(np.float64, (width,), means=means)
            check.array(np.float64, (width, width), products=products)
