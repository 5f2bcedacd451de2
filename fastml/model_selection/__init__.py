"""Finding out what to try next. The names that are not defined here are scikit-learn's."""

from fastml._core.namespaces import pass_through
from fastml.model_selection._results import Diagnosis as Diagnosis
from fastml.model_selection._results import ErrorAnalysis as ErrorAnalysis
from fastml.model_selection._results import RateComparison as RateComparison
from fastml.model_selection._results import Selection as Selection

__getattr__, __all__ = pass_through(
    __name__, ["Diagnosis", "ErrorAnalysis", "RateComparison", "Selection"]
)
