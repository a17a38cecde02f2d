import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad

from nlmebma.stats import scores
from nlmebma.stats.bootstrap import mean_intervals
from nlmebma.stats.censoring import Observed

WEIGHTS, MEANS, SDS = np.array([0.5, 0.3, 0.2]), np.array([5.0, 8, 7]), np.array([1.0, 1, 2])
Y = np.array([2.0, 6.3, 11.0])
SCORES = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[:, None] * np.ones(len(Y))
COMPONENTS = [mean + sd * SCORES for mean, sd in zip(MEANS, SDS, strict=True)]
BY_ROW = WEIGHTS[:, None] * np.ones(len(Y))


def mean_absolute(mean, sd):
    return 2 * sd * stats.norm.pdf(mean / sd) + mean * (2 * stats.norm.cdf(mean / sd) - 1)


@pytest.mark.parametrize("weights", [WEIGHTS, np.array([0.0, 0, 1])])
def test_crps_of_a_normal_mixture(weights):
    between = mean_absolute(MEANS - MEANS[:, None], np.hypot(SDS, SDS[:, None]))
    expected = mean_absolute(Y[:, None] - MEANS, SDS) @ weights - weights @ between @ weights / 2
    actual = scores.crps(COMPONENTS, weights[:, None] * np.ones(3), Observed.of(Y))
    assert actual == pytest.approx(expected, rel=1e-4)


def test_censored_crps_integrates_only_above_the_limit():
    def cdf(x):
        return stats.norm.cdf(x, MEANS, SDS) @ WEIGHTS

    y = np.array([5.5, 6.3, 11.0])
    expected = [
        quad(lambda x: cdf(x) ** 2, 5.5, v)[0] + quad(lambda x: (1 - cdf(x)) ** 2, v, 40)[0] for v in y
    ]
    assert scores.crps(COMPONENTS, BY_ROW, Observed.of(y, np.array([1, 0, 0]))) == pytest.approx(
        expected, 1e-4
    )


def test_log_score_of_a_normal_mixture():
    # Each component's variance is split between its draws and the error around them.
    parts = [
        scores.log_score(stats.norm.logpdf(Y, mean + 0.6 * sd * SCORES, 0.8 * sd))
        for mean, sd in zip(MEANS, SDS, strict=True)
    ]
    actual, _ = scores.mixed_log_score(*np.swapaxes(parts, 0, 1), BY_ROW)
    assert actual == pytest.approx(np.log(stats.norm.pdf(Y[:, None], MEANS, SDS) @ WEIGHTS), abs=2e-3)


def test_the_log_scores_error_is_its_spread():
    estimates, errors = scores.log_score(
        stats.norm.logpdf(1, np.random.default_rng(0).normal(size=(500, 800)), 0.3)
    )
    assert estimates.std() == pytest.approx(errors.mean(), rel=0.1)


def test_far_and_impossible_observations_keep_their_log_scores():
    assert scores.log_score(np.array([[-5000, -np.inf]] * 3))[0].tolist() == [-5000, -np.inf]


def test_pit_is_spread_over_a_censored_interval():
    observed = Observed.of(np.array([0.5, 0.5, 1.0]), np.array([0, 1, -1]), np.array([np.nan, -1, np.nan]))
    cdf = stats.norm.cdf
    expected = [cdf(0.5), cdf(-1) + 0.25 * (cdf(0.5) - cdf(-1)), cdf(1) + 0.25 * (1 - cdf(1))]
    assert scores.pit(SCORES, observed, np.full(3, 0.25)) == pytest.approx(expected, abs=1e-3)


def test_measured_rows_take_the_nearest_limit_that_they_clear():
    observed = Observed.of(np.array([0.1, 1, 0.05, 0.5, 3, 10]), np.array([1, 1, 0, 0, 0, -1]))
    assert observed.floor.tolist() == [0.1, 1, -np.inf, 0.1, 1, 1]
    assert observed.ceiling.tolist() == [10] * 6


def test_only_a_real_dip_counts_as_multimodal():
    rng, shape = np.random.default_rng(0), (2000, 200)

    def share(draws):
        return scores.is_multimodal(np.quantile(draws, scores.MODE_PROBABILITIES, axis=0), len(draws)).mean()

    assert share(rng.normal(size=shape)) == share(rng.lognormal(0, 1.5, shape)) == 0
    assert share(rng.normal(size=(200, 5000))) == share(rng.random((1000, 2000))) == 0
    assert share(rng.normal(size=shape) + 1.5 * (rng.random(shape) < 0.5)) == 0
    assert share(rng.normal(size=shape) + 6 * (rng.random(shape) < 0.2)) == 1


def test_intervals_resample_subjects_and_cover_with_few_of_them():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(8), 25)
    values = rng.normal(size=(8, 1000))[subjects] + 0.1 * rng.normal(size=(200, 1000))
    mean, low, high = mean_intervals(values, subjects, rng)
    assert mean == pytest.approx(values.mean(axis=0))
    assert np.mean((low < 0) & (high > 0)) == pytest.approx(0.95, abs=0.025)


def test_one_subject_or_an_infinite_value_gives_no_interval():
    values = np.array([[1, 1, np.nan], [3, -np.inf, np.nan], [np.nan, 2, np.nan]])
    result = mean_intervals(values, np.array([0, 0, 1]), np.random.default_rng(0))
    np.testing.assert_equal(result, [[2, -np.inf, np.nan], [np.nan] * 3, [np.nan] * 3])
