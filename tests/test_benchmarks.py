"""The race's rules and measures. Nothing here depends on how long anything takes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from asv_benchmarks import entrant, inputs, race
from asv_benchmarks.jobs import JOBS
from asv_benchmarks.jobs.cluster import inertia
from asv_benchmarks.jobs.neighbors import K, wrong_neighbours
from asv_benchmarks.standings import Finish, Standings


def standings_of(slack=0.01, **finishes):
    standings = Standings(slack)
    standings.finishes = {name: Finish(*finish) for name, finish in finishes.items()}
    return standings


def small_input(n_rows=1200):
    rows = np.random.default_rng(0).normal(size=(n_rows + 20, 4))
    return inputs.Input(rows[:n_rows], rows[n_rows:], "a test")


def ranked(data):
    return cdist(data.queries, data.X).argsort(kind="stable")


@pytest.mark.parametrize(
    ("bar", "quality", "counts"),
    [
        (100, 50, True),
        (100, 100.9, True),
        (100, 101.1, False),
        (100, np.nan, False),
        (-100, -99.1, True),
        (-100, -98.9, False),
        (0, 0, True),
        (0, 1e-9, False),
    ],
)
def test_an_entrant_counts_within_the_slack_of_the_first_peer(bar, quality, counts):
    assert standings_of(first=(1, bar), second=(1, quality)).counts("second") == counts


def test_the_ratio_is_against_the_fastest_peer_that_counts():
    standings = standings_of(first=(8, 100), good=(6, 100), sloppy=(1, 110), fastml=(2, 100))
    assert (standings.rival(), standings.ratio()) == ("good", 3)


@pytest.mark.parametrize(
    ("finishes", "passed"),
    [
        ({"first": (8, 100), "fastml": (2, 110)}, False),
        ({"first": (8, 100)}, False),
        ({"fastml": (2, 100)}, True),
    ],
)
def test_a_ratio_needs_a_peer_and_a_counting_fastml(finishes, passed):
    standings = standings_of(**finishes)
    assert standings.ratio() is None
    assert race.passed(standings) == passed


def test_the_mean_leaves_out_jobs_with_their_own_targets(capsys):
    ratios = {"kmeans.wide": 1, "knn.low": 9, "knn.callable": 70}
    race.summarise(
        [(JOBS[name], standings_of(peer=(t, 0), fastml=(1, 0))) for name, t in ratios.items()]
    )
    assert " 3.00x  target 4x MISSED" in capsys.readouterr().out.splitlines()[-1]


def test_there_is_no_mean_once_fastml_has_failed_a_job(capsys):
    won, failed = standings_of(peer=(9, 0), fastml=(1, 0)), standings_of(peer=(1, 0))
    race.summarise([(JOBS["knn.low"], won), (JOBS["knn.tall"], failed)])
    assert "geometric mean" not in capsys.readouterr().out


@pytest.mark.parametrize("rank", [0, K], ids=["repeated", "next nearest"])
def test_one_wrong_neighbour_is_caught(rank):
    data = small_input()
    order = ranked(data)
    indices = order[:, :K].copy()
    assert wrong_neighbours(data, indices) == 0
    indices[7, -1] = order[7, rank]
    assert wrong_neighbours(data, indices) == 1 / indices.size


def test_either_of_two_tied_neighbours_is_right():
    data = small_input()
    data = replace(data, X=np.repeat(data.X, 3, axis=0))
    indices = ranked(data)[:, [*range(K - 1), K + 1]]
    assert wrong_neighbours(data, indices) == 0


def test_inertia_sums_squared_distances_to_the_nearest_centre():
    data = small_input(4500)
    expected = cdist(data.X, data.queries, "sqeuclidean").min(axis=1).sum()
    assert inertia(data, data.queries) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["kmeans.tall", "knn.noise"])
def test_fastml_and_the_first_peer_do_the_same_task(name):
    job, data = JOBS[name], small_input()
    theirs = job.quality(data, job.peers["scikit-learn"](small_input())())
    assert job.quality(data, job.fastml(data)()) == pytest.approx(theirs)


def test_real_data_is_shuffled_and_its_queries_held_out(tmp_path):
    rows = np.arange(567_000.0)[:, None]
    np.savez(tmp_path / "anomaly_http.npz", X=rows)
    data = inputs.low(tmp_path)
    assert data.source == "anomaly_http.npz"
    assert not np.array_equal(data.X, rows[: len(data.X)])
    np.testing.assert_array_equal(np.sort(np.vstack([data.X, data.queries]), axis=0), rows)


def test_the_race_says_when_its_data_is_generated(tmp_path, capsys):
    for folder in (None, tmp_path):
        race.race(JOBS["knn.low"], [], folder, repeat=1)
        assert "454,000 x 3 float64, 113,000 queries; GENERATED" in capsys.readouterr().out


def test_a_failed_entrant_is_reported(capsys):
    standings = race.race(JOBS["knn.noise"], ["no such peer"], None, repeat=1)
    assert not standings.finishes
    assert "FAILED: exit status 1; KeyError: 'no such peer'" in capsys.readouterr().out


@pytest.mark.parametrize(("slow_seconds", "n_calls"), [(np.inf, 5), (-1, 2)])
def test_a_slow_call_is_made_only_twice(monkeypatch, slow_seconds, n_calls):
    monkeypatch.setattr(entrant, "SLOW_SECONDS", slow_seconds)
    calls = iter(range(1, 10))
    assert entrant.best_of(lambda: next(calls), repeat=5)[1] == n_calls


def test_a_pattern_that_matches_no_job_is_refused(capsys):
    with pytest.raises(SystemExit):
        race.main(["kmeens.*"])
    assert "kmeans.wide" in capsys.readouterr().err.partition("the jobs are ")[2]
