"""The examples of networks show what they claim to."""

import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def comparison(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / name))["compare"]


def test_augmented_glyphs_teach_more_than_clean_ones():
    clean, *augmented = comparison("glyphs.py")().values()
    assert min(augmented) > max(clean + 0.2, 0.8)


def test_learned_features_beat_training_from_scratch(data_file):
    scratch, transfer = comparison("transfer.py")(data_file("fashion_mnist.npz")).mean(axis=0)
    assert transfer > scratch + 0.01
