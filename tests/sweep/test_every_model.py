"""No public model breaks: not on odd input, under threads, on Ctrl-C, or after many fits."""

import properties
import pytest
import strains
import trials
from subjects import SUBJECTS

pytestmark = pytest.mark.parametrize("name", SUBJECTS)


def test_a_sample_of_trials_ends_in_right_results_or_clear_errors(in_subprocess, name):
    faults = in_subprocess(trials.sweep, name, 0, 0.25)
    assert not faults, "\n".join(faults)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_every_trial_ends_in_a_right_result_or_a_clear_error(in_subprocess, name, seed):
    faults = in_subprocess(trials.sweep, name, seed, 1)
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("examples", [10, pytest.param(200, marks=pytest.mark.slow)])
def test_generated_trials_end_in_right_results_or_clear_errors(in_subprocess, name, examples):
    in_subprocess(properties.sweep, name, examples)


def test_eight_threads_get_the_serial_answers(in_subprocess, name):
    in_subprocess(strains.share_between_threads, name)


def test_ctrl_c_ends_a_fit_and_spoils_no_later_one(in_subprocess, name):
    in_subprocess(strains.interrupt, name)


@pytest.mark.parametrize("fits", [40, pytest.param(10_000, marks=pytest.mark.slow)])
def test_discarded_fits_leave_nothing_behind(in_subprocess, name, fits):
    blocks, resident = in_subprocess(strains.growth, name, fits)
    assert blocks < fits
    # The allocator's own swings are larger than what a few fits could leak.
    assert fits < 10_000 or resident < 2 << 20
