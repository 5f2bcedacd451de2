"""Trials of one model that Hypothesis makes up, with several things odd at once, and shrinks."""

import numpy as np
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers
from scipy import sparse
from subjects import SUBJECTS
from trials import (
    BUDGETS,
    DTYPES,
    LAYOUTS,
    ODD,
    TAKEN,
    check_form,
    check_sound,
    logged_trials,
    options_of,
    outcome,
)

# Hypothesis would draw on the constants in our source, so that any edit changed the trials.
providers.is_local_module_file = lambda path: False

# Whole numbers are small, since one that is merely large may rightly ask for gigabytes.
NUMBERS = st.integers(-1, 40) | st.floats(0, 1) | st.floats()
VALUES = NUMBERS | st.lists(NUMBERS, max_size=3) | st.sampled_from(ODD)
SPECIAL = st.floats() | st.floats(width=32) | st.sampled_from([np.nan, np.inf, -np.inf])
SHAPES = st.tuples(st.integers(4, 70), st.integers(1, 20))
FORMS = st.tuples(st.sampled_from(sorted(LAYOUTS)), st.sampled_from(["float64", *DTYPES]))
# For an input: a power of two to scale it by, and values to write at places in it.
DAMAGE = st.tuples(
    st.just(0) | st.integers(-1074, 1020),
    st.lists(st.tuples(st.integers(0, 999), SPECIAL), max_size=3),
)


def _picks(options, most):
    return st.lists(st.sampled_from(options), max_size=most) if options else st.just([])


@st.composite
def _odd_parameters(draw, subject):
    """Mostly values that the rules accept, since any other ends the trial at once."""
    names = sorted(set(subject.parameters) - {"copy", "copy_X", "copy_x", *TAKEN})
    found, refusable = {}, draw(st.sampled_from([False] * 5 + [True]))
    for name in draw(_picks(names, 5 if subject.rules else 2)):
        value, rule = draw(VALUES), subject.rules.get(name)
        is_long = BUDGETS.search(name) and isinstance(value, int) and value > 40
        if not is_long and (refusable or not rule or rule.accepts(value)):
            found[name] = value
    return found


def _damaged(values, power, cells, rows, layout, dtype):
    values = np.ldexp(values.astype(np.float64), power) if power or cells else values
    for place, value in cells:
        values.flat[place % values.size] = value
    return LAYOUTS[layout](values[:rows].astype(dtype if values.dtype.kind == "f" else int))


def check_damaged(subject, parameters, inputs, rng, damage, rows, layout, dtype):
    is_sparse, layout = layout == "sparse", layout.replace("sparse", "read-only")
    given = {
        name: _damaged(values, *damage.get(name, (0, [])), rows, layout, dtype)
        for name, values in inputs.items()
    }
    dense = {name: np.asarray(values) for name, values in given.items()}
    for name in {"X", "Q", "P"} & {*given}:
        if is_sparse and subject.takes_sparse and given[name].ndim == 2:
            given[name] = sparse.csr_array(given[name].astype(np.float64))
    check_sound(outcome(subject, parameters, given), dense)


def cases(subject):
    """A strategy for parameters, a shape, a check and its arguments."""
    routes, odd = _picks(list(options_of(subject)), 4).map(dict), _odd_parameters(subject)
    names = list(subject.inputs(np.random.default_rng(0), 9, 1))
    damaged = st.tuples(
        st.just(check_damaged),
        st.dictionaries(st.sampled_from(names), DAMAGE, max_size=2),
        st.sampled_from([None] * 9 + [0, 1, 2]),
        st.sampled_from([*sorted(LAYOUTS), "sparse", "sparse"]),
        st.sampled_from(["float64", "float32", "float64", "float16", "object"]),
    )
    return st.tuples(st.builds(dict.__or__, routes, odd), SHAPES, damaged) | st.tuples(
        routes, SHAPES, FORMS.map(lambda form: (check_form, *form))
    )


def sweep(name, examples, log):
    """Raise the simplest fault that is found."""
    subject = SUBJECTS[name]

    @seed(name)
    @settings(max_examples=examples, deadline=None, suppress_health_check=list(HealthCheck))
    @given(cases(subject), st.integers(0, 255))
    def holds(case, number):
        parameters, shape, (check, *arguments) = case
        run(check, parameters, shape, np.random.default_rng(number), None, *arguments)

    with logged_trials(name, log) as run:
        holds()
