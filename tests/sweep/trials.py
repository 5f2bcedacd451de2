"""Random trials of one model, each of which must end in a right result or in a clear error."""

import contextlib
import copy
import dis
import faulthandler
import io
import os
import random
import re
import signal
import sys
import traceback
import warnings
from functools import partial

import numpy as np
from numpy.testing import assert_allclose, assert_equal
from scipy import sparse
from subjects import SUBJECTS


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def unaligned(values):
    if values.dtype == object:
        return values
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda values: np.flip(np.flip(values).copy()),
    "strided": lambda values: values.repeat(2, axis=-1)[..., ::2],
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda values: values.astype(values.dtype.newbyteorder(">")),
    "list": np.ndarray.tolist,
}
DTYPES = ["uint8", "int16", "int32", "uint64", "float16", "float32", "longdouble", "object"]


def _with(value, part, values, rng):
    values = values.astype(np.float64)
    places = {"one": tuple(map(rng.randrange, values.shape)), "column": (..., -1), "all": ...}
    if np.isfinite(value):
        values[places[part]] = (1 + values[places[part]]) * value * rng.choice([1, 1, -1])
    else:
        values[places[part]] = value
    return values.astype(np.float32) if 1e-44 < value < 1e38 and rng.random() < 0.7 else values


SPOILS = {
    "no rows": lambda values, rng: values[:0],
    "one row": lambda values, rng: values[:1],
    "no columns": lambda values, rng: values[..., :0],
    "a scalar": lambda values, rng: values.flat[0],
    "one more axis": lambda values, rng: np.stack([values, values], axis=-1),
    "zeros": lambda values, rng: values * 0,
    "negative": lambda values, rng: -values,
    **{
        f"{value} in {part}": partial(_with, value, part)
        for value in (np.nan, np.inf, -np.inf, 1e306, 1e135, 1e36, 1e-40, 1e-135, 1e-320)
        for part in ("one", "column", "all")
    },
}
NEVER_RIGHT = [object(), "nonsense", np.nan]
ODD = [None, True, -1, 0, 1, 3, 0.5, 1.0, np.uint8(200), np.float32(0.25), np.inf, -np.inf]
ODD += [1e300, 1e-300, 10**12, 2**63 - 1, 10**30]
ODD += [[], [0], [0.5, 2], [np.nan], ["a"], [[1]], {}, {0: 9}]
# A folder's name; a marker; names that are read only with held-out rows; infinite distances.
TAKEN = {
    "memory": "nonsense",
    "missing": np.nan,
    "scoring": "nonsense",
    "eval_metric": "nonsense",
    "p": 1e-300,
}
# A large count of these is an order to work for a long time, which Ctrl-C must then end.
BUDGETS = re.compile("iter|n_estimators|n_init|epochs|max_samples")


class Fault(AssertionError):
    pass


def _is_on_purpose(error):
    """Whether a ``raise`` of ours made it, or one in scikit-learn's checks of input."""
    if isinstance(error, MemoryError) or "array is too big" in str(error):
        return True
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    code, module = last.tb_frame.f_code, last.tb_frame.f_globals["__name__"]
    if code.co_filename.endswith(".pyx"):
        raised = str(error).endswith(".")  # Cython's own messages are not sentences
    else:
        raised = code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    ours = raised and module.startswith(("fastml.", "sklearn."))
    return isinstance(error, (ValueError, TypeError, FloatingPointError)) and ours


def arrays_of(answers):
    for name, values in answers.items():
        for part in values if isinstance(values, tuple) else [values]:
            yield name, part.toarray() if sparse.issparse(part) else np.asarray(part)


def outcome(subject, parameters, inputs):
    """The model's answers, or the clear error that it raised."""
    before = copy.deepcopy(inputs)
    try:
        found = subject.ask(subject.fit(parameters, **inputs), inputs["Q"])
    except Exception as error:
        if not _is_on_purpose(error):
            raise
        found = error
    for name, values in inputs.items():
        if sparse.issparse(values):
            assert_equal(values.data, before[name].data, f"{name} was changed")
        elif not np.array_equal(values, before[name]):
            now, then = np.asarray(values, float), np.asarray(before[name], float)
            assert_equal(now, then, f"{name} was changed")
    return found


def check_sound(found, inputs):
    if isinstance(found, Exception):
        return
    # Transformers carry a missing value through.
    missing = any(
        np.isnan(np.asarray(inputs[name], float)).any() for name in {"X", "Q"} & {*inputs}
    )
    for name, values in arrays_of(found):
        if values.dtype.kind != "f" or (missing and name == "transform"):
            continue
        # The logarithm of a chance of zero is minus infinity.
        if not np.isfinite(values.clip(0) if "log" in name else values).all():
            raise Fault(f"{name} gave {values[~np.isfinite(values)][0]}")
        if name == "predict_proba" and inputs["y"].ndim == 1:
            assert_allclose(values.sum(axis=-1), 1, 1e-5, err_msg="probabilities do not sum to 1")


def check_clean(subject, parameters, inputs, rng):
    """So that no model passes by refusing everything."""
    check_sound(subject.ask(subject.fit({}, **inputs), inputs["Q"]), inputs)


def check_form(subject, parameters, inputs, rng, layout, dtype):
    """Another layout or dtype gives the result of a clean copy."""
    given = {name: LAYOUTS[layout](values.astype(dtype)) for name, values in inputs.items()}
    if dtype == "float32" and layout != "list":
        inputs = {name: values.astype(dtype) for name, values in inputs.items()}
    found, expected = (outcome(subject, parameters, each) for each in (given, inputs))
    if isinstance(found, Exception) != isinstance(expected, Exception):
        raise Fault(f"only one of the two is refused: {found!r:.200} and {expected!r:.200}")
    check_sound(expected, inputs)
    if not isinstance(found, Exception):
        for (name, ours), (_, clean) in zip(arrays_of(found), arrays_of(expected), strict=True):
            assert_allclose(ours.astype(float), clean.astype(float), 1e-4, 1e-4, err_msg=name)


def check_spoilt(subject, parameters, inputs, rng, spoil, target):
    for name in target:
        inputs[name] = SPOILS[spoil](inputs[name], rng)
    given = dict(inputs)
    if rng.random() < 0.25:
        for name in {"X", "Q", "P"} & {*inputs}:
            if inputs[name].ndim == 2 and subject.takes_sparse:
                given[name] = sparse.csr_array(inputs[name])
    check_sound(outcome(subject, parameters, given), inputs)


def check_masked(subject, parameters, inputs, rng, name):
    """What lies under a mask must not reach the answers: so it is refused, or it is not read."""
    mask = np.arange(inputs[name].size).reshape(inputs[name].shape) % 3 == 0
    hidden = np.ma.masked_array(np.where(mask, np.nan, inputs[name]), mask)
    found = outcome(subject, parameters, inputs | {name: np.ma.masked_array(inputs[name], mask)})
    if isinstance(found, Exception):
        return
    again = outcome(subject, parameters, inputs | {name: hidden})
    if isinstance(again, Exception):
        raise Fault(f"the hidden values were read: {again!r:.200}")
    assert_equal(list(arrays_of(again)), list(arrays_of(found)))


def check_parameter(subject, parameters, inputs, rng, name, value):
    if BUDGETS.search(name) and isinstance(value, int) and value > 100:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    try:
        found = outcome(subject, parameters | {name: value}, inputs)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except KeyboardInterrupt:
        return
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    check_sound(found, inputs)


def check_refused(subject, parameters, inputs, rng, name, value):
    found = outcome(subject, {name: value}, inputs)
    if not (isinstance(found, Exception) and (name in str(found) or repr(value) in str(found))):
        raise Fault(f"no error names the parameter or its value: {found!r:.200}")


def options_of(subject):
    """Values that choose another route: other flags, the names that a rule lists, or numbers."""
    for name in sorted(set(subject.parameters) - {"verbose", "copy", "copy_X", "copy_x"}):
        if isinstance(default := subject.defaults.get(name), bool):
            yield name, not default
        elif rule := subject.rules.get(name):
            words = re.findall(r"'([^' ]+)'", rule.description)
            yield from ((name, word) for word in words if word != "precomputed")
            if not words and not BUDGETS.search(name):
                yield from ((name, number) for number in (0.5, 2) if rule.accepts(number))


def trials(subject, rng, names, share):
    """Each kind of trial, with a `share` of the many ways to spoil an input or a parameter."""

    def some(*cases):
        return rng.sample(cases, round(share * len(cases)))

    yield (check_clean,)
    layouts = rng.sample(sorted(LAYOUTS), len(LAYOUTS))
    for layout, dtype in zip(layouts * 2, [*DTYPES, "float64", "float64"], strict=False):
        yield check_form, layout, dtype
    for spoil in "no rows", "one row":
        yield check_spoilt, spoil, names
    for name in names:
        yield check_masked, name
    targets = [[name] for name in names] + [["X", "Q"]] * ("X" in names)
    for case in some(*((spoil, target) for spoil in SPOILS for target in targets)):
        yield check_spoilt, *case
    for name in subject.parameters:
        for check, values in (check_refused, NEVER_RIGHT), (check_parameter, some(*ODD)):
            for value in values:
                if name not in TAKEN or repr(value) != repr(TAKEN[name]):
                    yield check, name, value


def report_crashes():
    """A bounds check that fails in a kernel cannot raise, so it must end the process."""

    def report(failure):
        sys.__unraisablehook__(failure)
        if failure.exc_type is IndexError:
            os._exit(1)

    faulthandler.enable()
    sys.unraisablehook = report


@contextlib.contextmanager
def time_limit(seconds):
    """With no handler this signal ends the process, so a hang is found as a crash is."""
    left, _ = signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, left)


@contextlib.contextmanager
def logged_trials(name, log):
    """Gives a function that runs a trial. Each is named in `log` first, in case of a crash."""
    subject = SUBJECTS[name]

    def run(check, parameters, shape, numbers, rng, *case):
        trial = f"{name}({parameters}) on {shape}, {check.__name__}{case}"
        print(trial, file=steps, flush=True)
        try:
            with time_limit(60):
                check(subject, parameters, subject.inputs(numbers, *shape), rng, *case)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            places = [f"{f.filename}:{f.lineno}" for f in frames if "fastml" in f.filename]
            raise Fault(f"{trial}: {error!r:.400} {places[-1:]}") from error

    quiet = contextlib.redirect_stdout(io.StringIO())
    with open(log, "w") as steps, quiet, warnings.catch_warnings(action="ignore"):
        yield run


def sweep(name, seed, share, log):
    """The faults that a model's trials find."""
    subject, rng, faults = SUBJECTS[name], random.Random(f"{name} {seed}"), []
    options, numbers = list(options_of(subject)), np.random.default_rng(seed)
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    with logged_trials(name, log) as run:
        for check, *case in trials(subject, rng, list(subject.inputs(numbers, 9, 1)), share):
            shape = rng.choice([12, 33, 70]), rng.choice([1, 2, 3, 9, 17])
            count = 0 if check is check_refused else rng.randrange(4)
            parameters = dict(rng.sample(options, min(count, len(options))))
            try:
                run(check, parameters, shape, numbers, rng, *case)
            except Fault as fault:
                faults.append(str(fault))
    return faults
