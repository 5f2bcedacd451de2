"""Whatever a file holds, loading and using it gives a result or a clear error."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from specimens import SPECIMENS

import fastml


def run_alterations(folder, seed, *names):
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("alterations.py"), folder, seed, *names],
        env=os.environ | {"PYTHONPATH": str(Path(fastml.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, (folder / "case").read_text() + done.stderr
    *unclear, totals = done.stdout.splitlines()
    assert not unclear
    n_cases, n_refused = map(int, totals.split())
    assert 0 < n_refused < n_cases
    return n_cases


def test_one_change_to_each_array_and_number_of_every_model(tmp_path):
    assert run_alterations(tmp_path, "0") > 2000


@pytest.mark.slow
@pytest.mark.parametrize("name", SPECIMENS)
def test_every_change_to_each_array_and_value(name, tmp_path):
    run_alterations(tmp_path, "all", name)
