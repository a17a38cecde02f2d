"""Evenly spread samples must be unbiased, and beat independent ones."""

import numpy as np
import pytest
from scipy import stats

from nlmebma.stats.even import balanced_sample, even_noise, lattice_points


@pytest.mark.parametrize(("d", "most"), [(2, 0.5), (6, 0.8), (40, 1.2)])
def test_a_lattice_integrates_without_bias_and_no_worse_than_chance_even_with_more_axes_than_points(d, most):
    points = lattice_points(39, np.random.default_rng(1).random((d, 2000)))
    estimates = ((points.sum(axis=0) - d / 2) ** 2).mean(axis=0)
    chance = (d / 12) * np.sqrt((2 - 1.2 / d) / 39)  # from a sum of uniforms' variance and kurtosis
    assert estimates.mean() == pytest.approx(d / 12, abs=4 * estimates.std() / np.sqrt(2000))
    assert estimates.std() < most * chance


def test_every_run_of_noise_is_close_to_normal():
    rng = np.random.default_rng(1)
    for n in (200, 100_000):
        assert stats.kstest(even_noise(n, rng), "norm").statistic < 6 / n


def test_a_balanced_sample_has_steadier_means_and_keeps_the_spread_of_skewed_draws():
    rng = np.random.default_rng(1)
    draws = rng.exponential(size=(4000, 8))
    rows = np.array([balanced_sample(draws, 19, 13, rng) for _ in range(50)])
    assert (np.diff(rows) > 0).all()
    assert np.mean((draws[rows].mean(axis=1) - draws.mean(axis=0)) ** 2) < 0.5 / rows.shape[1]
    assert draws[rows].var() == pytest.approx(draws.var(), rel=0.04)


def test_a_balanced_sample_repeats_too_few_draws_evenly():
    rows = balanced_sample(np.zeros((13, 2)), 3, 13, np.random.default_rng(1))
    assert np.bincount(rows).tolist() == [3] * 13
