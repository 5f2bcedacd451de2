"""Finding out what to try next. The names that are not defined here are scikit-learn's."""

from fastml._core.namespaces import pass_through
from fastml.model_selection._diagnose import diagnose as diagnose
from fastml.model_selection._error_analysis import error_analysis as error_analysis
from fastml.model_selection._rates import compare_learning_rates as compare_learning_rates
from fastml.model_selection._results import Diagnosis as Diagnosis
from fastml.model_selection._results import ErrorAnalysis as ErrorAnalysis
from fastml.model_selection._results import RateComparison as RateComparison
from fastml.model_selection._results import Selection as Selection
from fastml.model_selection._select import select_model as select_model
from fastml.model_selection._split import train_val_test_split as train_val_test_split

__getattr__, __all__ = pass_through(
    __name__,
    [
        "Diagnosis",
        "ErrorAnalysis",
        "RateComparison",
        "Selection",
        "compare_learning_rates",
        "diagnose",
        "error_analysis",
        "select_model",
        "train_val_test_split",
    ],
)
