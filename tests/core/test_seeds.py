import numpy as np

from fastml._core.runtime.seeds import draw_seed, draw_seeds, generator_from


def test_an_integer_gives_what_a_new_random_state_would():
    for seed in (0, 7, 7, np.uint32(2**32 - 1)):
        expected = np.random.RandomState(seed).randint(2**31, size=5)
        assert draw_seed(seed) == expected[0]
        np.testing.assert_array_equal(draw_seeds(seed, 5), expected)
        assert generator_from(seed).random() == np.random.default_rng(expected[:2]).random()


def test_a_random_state_moves_on():
    source = np.random.RandomState(3)
    assert [draw_seed(source), draw_seed(source)] == draw_seeds(3, 2).tolist()
