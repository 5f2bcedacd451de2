"""What the diagnostic functions return. Each shows itself in a terminal and in a notebook."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from fastml._core.inputs.arrays import Array
from fastml.model_selection._display import Bullets, Heading, Part, Report, Table, show

Verdict = Literal["high bias", "high variance", "both", "neither"]
Outcome = Literal["falls steadily", "oscillates", "diverges", "does not fall"]

_LONG_NAME = 40
_HEADLINES = {
    "high bias": "High bias: the model underfits",
    "high variance": "High variance: the model overfits",
    "both": "High bias and high variance",
    "neither": "Neither high bias nor high variance",
}


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Report):
    """What `diagnose` found.

    Attributes
    ----------
    verdict : {"high bias", "high variance", "both", "neither"}
    metric : str
        The name of the error, such as "mean squared error". Lower is better.
    baseline, train_error, validation_error : float
    train_sizes, train_errors, validation_errors : array of shape (n_sizes,)
        The learning curve. Its last point is the fit to all the training rows.
    advice : tuple of str
        What to try next, the most promising first.
    notes : tuple of str
        Where the baseline came from, and any reason for doubt.

    Examples
    --------
    >>> from fastml.linear_model import Ridge
    >>> from fastml.model_selection import diagnose
    >>> train, validation = ([[0], [1], [2]], [0, 2, 4]), ([[3]], [6])
    >>> diagnose(Ridge(), train, validation, train_sizes=[2]).train_sizes
    array([2, 3])
    """

    verdict: Verdict
    metric: str
    baseline: float
    train_error: float
    validation_error: float
    train_sizes: Array
    train_errors: Array
    validation_errors: Array
    advice: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def headline(self) -> str:
        """The verdict, spelt out."""
        return _HEADLINES[self.verdict]

    def _parts(self) -> Iterator[Part]:
        bias, variance = self.train_error - self.baseline, self.validation_error - self.train_error
        yield Heading(self.headline)
        errors = [
            ("baseline", self.baseline, "", ""),
            ("training", self.train_error, bias, "bias"),
            ("validation", self.validation_error, variance, "variance"),
        ]
        yield Table(("", self.metric, "gap", ""), errors, "<>><")
        yield from self.notes
        if len(self.train_sizes) > 1:
            sizes = [f"{size:,}" for size in self.train_sizes]
            curve = zip(sizes, self.train_errors, self.validation_errors, strict=True)
            yield Heading("Learning curve")
            yield Table(("rows", "training", "validation"), list(curve), ">>>")
        yield Heading("What to try next")
        yield Bullets(self.advice)


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Report):
    """What `select_model` chose.

    Attributes
    ----------
    parameter : str
        What was varied: a parameter's name, or "model", or "parameters" if several were.
    candidates : tuple
        For each candidate: the parameter's value, or the model's name, or a dict of values.
    metric : str
        The name of the error. Lower is better.
    train_errors, validation_errors : array of shape (n_candidates,)
        NaN for a candidate that failed.
    best_index : int
    best_model : estimator
        The winner, fitted to the training rows.
    test_error : float or None
        The winner's. No other candidate meets the test rows.
    notes : tuple of str

    Examples
    --------
    >>> from fastml.linear_model import Ridge
    >>> from fastml.model_selection import select_model
    >>> train, validation = ([[0], [1], [2]], [0, 2, 4]), ([[3]], [6])
    >>> select_model(Ridge(), train, validation, grid={"alpha": [10, 0.1]}).best_model
    Ridge(alpha=0.1)
    """

    parameter: str
    candidates: tuple[Any, ...]
    metric: str
    train_errors: Array
    validation_errors: Array
    best_index: int
    best_model: Any
    test_error: float | None
    notes: tuple[str, ...]

    @property
    def best(self) -> Any:
        """The winner's entry in `candidates`."""
        return self.candidates[self.best_index]

    def _parts(self) -> Iterator[Part]:
        yield Heading(f"Best {self.parameter} by validation {self.metric}: {show(self.best)}")
        marks = ["best" * (place == self.best_index) for place in range(len(self.candidates))]
        rows = zip(self.candidates, self.train_errors, self.validation_errors, marks, strict=True)
        yield Table((self.parameter, "training", "validation", ""), list(rows), "<>><")
        if self.test_error is not None:
            yield f"Its test {self.metric} is {show(self.test_error)}."
        yield from self.notes


@dataclass(frozen=True, eq=False, repr=False)
class RateComparison(Report):
    """What `compare_learning_rates` saw.

    Attributes
    ----------
    rates : array of shape (n_rates,)
        In rising order.
    costs : tuple of arrays
        For each rate, the training cost at each iteration or epoch. Their lengths may differ: one
        that diverges ends early, and is empty if the model gave up without reporting a cost.
    outcomes : tuple of {"falls steadily", "oscillates", "diverges", "does not fall"}
    best_rate : float or None
        The fastest of those that fall steadily, if any does.
    notes : tuple of str

    Examples
    --------
    >>> from fastml.linear_model import GDRegressor
    >>> from fastml.model_selection import compare_learning_rates
    >>> compare_learning_rates(GDRegressor(), [[-1], [1]], [1, 5], [0.5, 5]).outcomes
    ('falls steadily', 'diverges')
    """

    rates: Array
    costs: tuple[Array, ...]
    outcomes: tuple[Outcome, ...]
    best_rate: float | None
    notes: tuple[str, ...]

    def _parts(self) -> Iterator[Part]:
        if self.best_rate is None:
            yield Heading("No learning rate makes the cost fall steadily")
        else:
            yield Heading(f"Fastest learning rate that falls steadily: {show(self.best_rate)}")
        rows = []
        for rate, costs, outcome in zip(self.rates, self.costs, self.outcomes, strict=True):
            first, last = (costs[0], costs[-1]) if len(costs) else ("", "")
            rows.append(
                (rate, len(costs), first, last, outcome, "best" * bool(rate == self.best_rate))
            )
        yield Table(("rate", "iterations", "first cost", "last cost", "", ""), rows, ">>>><<")
        yield from self.notes


class Mistake(NamedTuple):
    """A row, by position. Its `size` is the absolute error, or the confidence in a wrong class."""

    row: int
    actual: Any
    predicted: Any
    size: float


class Confusion(NamedTuple):
    """`n_rows` of one class, a `share` of all that class's rows, were given another."""

    actual: Any
    predicted: Any
    n_rows: int
    share: float


class Slice(NamedTuple):
    """Some `rows`, by position, with their error, the others' error, and their `share` of it all.

    `p_value` allows for the number of slices tried. `n_mistakes` is None for a regressor.
    """

    name: str
    rows: Array
    n_mistakes: int | None
    error: float
    error_elsewhere: float
    share: float
    p_value: float


@dataclass(frozen=True, eq=False, repr=False)
class ErrorAnalysis(Report):
    """Where `error_analysis` found the errors.

    Attributes
    ----------
    metric : {"error rate", "mean absolute error"}
    errors : array of shape (m,)
        Each row's: 0 or 1 for a classifier.
    worst : tuple of (row, actual, predicted, size)
    confusions : tuple of (actual, predicted, n_rows, share)
        The most frequent first. Empty for a regressor.
    slices : tuple of (name, rows, n_mistakes, error, error_elsewhere, share, p_value)
        Those with more error than chance explains, the clearest first.
    n_slices_tried : int
    tags : tuple, as `slices`
        The tags that hold the most error, whether or not chance explains it.

    Examples
    --------
    >>> from fastml.linear_model import LogisticRegression
    >>> from fastml.model_selection import error_analysis
    >>> model = LogisticRegression().fit([[0], [9]], ["ash", "elm"])
    >>> error_analysis(model, [[1], [8]], ["ash", "ash"]).confusions
    (Confusion(actual='ash', predicted='elm', n_rows=1, share=0.5),)
    """

    metric: str
    errors: Array
    worst: tuple[Mistake, ...]
    confusions: tuple[Confusion, ...]
    slices: tuple[Slice, ...]
    n_slices_tried: int
    tags: tuple[Slice, ...] = ()

    @property
    def error(self) -> float:
        """The mean of `errors`."""
        return float(self.errors.mean())

    def _parts(self) -> Iterator[Part]:
        classifies, n_rows = self.metric == "error rate", len(self.errors)
        if classifies:
            yield Heading(
                f"Mistakes: {self.errors.sum():,.0f} of {n_rows:,} rows ({self.error:.1%})"
            )
        else:
            yield Heading(f"Mean absolute error: {show(self.error)} over {n_rows:,} rows")
        if self.worst:
            columns = ("row", "actual", "predicted", "confidence" if classifies else "error")
            yield Heading("Worst mistakes")
            yield Table(columns, self.worst, "><<>" if classifies else ">>>>")
        if self.confusions:
            pairs = [
                (*pair[:2], f"{pair.n_rows:,}", f"{pair.share:.1%}") for pair in self.confusions
            ]
            yield Heading("Most confused classes")
            yield Table(("actual", "predicted", "rows", "of the class"), pairs, "<<>>")
        if self.tags:
            yield Heading("Errors by tag")
            yield _slice_table("tag", self.tags, classifies)
        if self.n_slices_tried and self.error:
            yield Heading("Where the errors gather")
            if self.slices:
                yield _slice_table("slice", self.slices, classifies)
            else:
                yield f"Nowhere beyond chance, in the {self.n_slices_tried:,} slices tried."


def _slice_table(title: str, slices: tuple[Slice, ...], classifies: bool) -> Table:
    rows = []
    for part in slices:
        errors: tuple[Any, ...] = (part.error, part.error_elsewhere)
        if classifies:
            errors = (f"{part.n_mistakes:,}", *(f"{error:.1%}" for error in errors))
        # A long name gets a line for each condition, so that none is cut out of its middle.
        first, *more = part.name.split(" and ") if len(part.name) > _LONG_NAME else [part.name]
        cells = (f"{len(part.rows):,}", *errors, f"{part.share:.0%}")
        rows += [(first, *cells), *((f"and {each}", *[""] * len(cells)) for each in more)]
    middle = ("mistakes", "rate") if classifies else ("mean error",)
    columns = (title, "rows", *middle, "elsewhere", "of all error")
    return Table(columns, rows, "<".ljust(len(columns), ">"))
