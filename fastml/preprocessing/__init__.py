"""Scalers, feature expansions and one-hot encoding. scikit-learn's other names pass through."""

from fastml._core.namespaces import pass_through
from fastml.preprocessing._one_hot import OneHotEncoder
from fastml.preprocessing._polynomial import PolynomialFeatures
from fastml.preprocessing._power_features import PowerFeatures
from fastml.preprocessing._power_transformer import PowerTransformer
from fastml.preprocessing._range_scalers import MaxAbsScaler, MeanNormalizer, MinMaxScaler
from fastml.preprocessing._standard_scaler import StandardScaler

__all__ = [
    "MaxAbsScaler",
    "MeanNormalizer",
    "MinMaxScaler",
    "OneHotEncoder",
    "PolynomialFeatures",
    "PowerFeatures",
    "PowerTransformer",
    "StandardScaler",
]
__getattr__, __all__ = pass_through(__name__, __all__)
