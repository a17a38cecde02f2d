import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import brentq

from nlmebma.errors import InputError
from nlmebma.stats.components import Draws, Target
from nlmebma.stats.mixture import Mixture


def quantile_draws(distribution, n=20_000):
    return distribution.ppf((np.arange(n) + 0.5) / n)


@pytest.fixture(params=["frozen", "draws", "both"])
def build(request):
    def mixture(distributions, weights):
        as_draws = {"frozen": 0, "draws": len(distributions), "both": 1}[request.param]
        return Mixture(
            [quantile_draws(d) for d in distributions[:as_draws]] + distributions[as_draws:], weights
        )

    return mixture


@pytest.mark.parametrize(
    ("weights", "means", "variances", "expected"),
    [
        ([0.8, 0.2], [10, 14], [1, 4], (10.8, 1.60, 2.56)),
        ([0.5, 0.3, 0.2], [5, 8, 7], [1, 1, 4], (6.30, 1.60, 1.81)),
    ],
)
def test_moments_follow_the_law_of_total_variance(build, weights, means, variances, expected):
    mix = build([stats.norm(m, v**0.5) for m, v in zip(means, variances, strict=True)], weights)
    assert (mix.mean(), mix.var_within(), mix.var_between()) == pytest.approx(expected, abs=2e-4)


def test_interval_comes_from_the_mixture_not_from_the_components_ends(build):
    mix = build([stats.norm(10, 1), stats.norm(30, 1)], [0.8, 0.2])
    assert mix.interval(0.95) == pytest.approx((8.137, 31.150), abs=1e-3)
    assert mix.cdf(20.0) == pytest.approx(0.8)
    assert mix.sf(30.0) == pytest.approx(0.1)


def test_highest_density_region_has_a_piece_for_each_mode(build):
    # Equal densities at the ends need a² - b² = 2 log 4 for half-widths a and b.
    def other(a):
        return np.sqrt(a**2 - 2 * np.log(4))

    a = brentq(lambda a: 0.8 * stats.chi(1).cdf(a) + 0.2 * stats.chi(1).cdf(other(a)) - 0.95, 1.7, 4)
    pieces = build([stats.norm(10, 1), stats.norm(30, 1)], [0.8, 0.2]).hdi(0.95)
    assert np.ravel(pieces) == pytest.approx([10 - a, 10 + a, 30 - other(a), 30 + other(a)], abs=0.02)


def test_highest_density_region_starts_at_a_bound(build):
    assert np.ravel(build([stats.expon()], [1]).hdi(0.9)) == pytest.approx([0, np.log(10)], abs=0.01)


@pytest.mark.parametrize("seed", range(10))
def test_sampling_noise_does_not_split_a_unimodal_region(seed):
    draws = np.random.default_rng(seed).lognormal(0, 0.6, 4000)
    [(low, high)] = Mixture([draws], [1]).hdi(0.95)
    assert np.mean((draws >= low) & (draws <= high)) == pytest.approx(0.95, abs=0.005)


def test_constant_components_are_point_masses():
    mix = Mixture([np.full(5, 2.0), np.full(9, 7.0)], [0.6, 0.4])
    assert mix.quantile([0, 0.6, 0.61, 1]).tolist() == [2, 2, 7, 7]
    assert np.ravel(mix.hdi(0.9)) == pytest.approx([2, 2, 7, 7])


def test_a_tiny_weight_keeps_its_tail_and_variance(build):
    mix = build([stats.norm(10, 1), stats.norm(1000, 1)], [0.999, 0.001])
    assert mix.sf(500) == pytest.approx(0.001)
    assert mix.var_between() == pytest.approx(0.999 * 0.001 * 990**2)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([1e-200, 1.0, 1e200]), st.booleans())
def test_quantiles_equal_those_of_the_pooled_weighted_draws(seed, count, size, tied):
    rng = np.random.default_rng(seed)
    parts = [rng.normal(rng.normal(), 2, (rng.integers(1, 60), 3)) for _ in range(count)]
    parts = [size * (part.round() if tied else part) for part in parts]
    weights = rng.dirichlet(np.ones(count), 3).T
    p = rng.random(4)
    actual = Mixture(parts, weights).quantile(p[:, None])
    each = np.concatenate(
        [np.tile(w / len(part), (len(part), 1)) for w, part in zip(weights, parts, strict=True)]
    )
    expected = np.quantile(np.concatenate(parts), p, axis=0, weights=each, method="inverted_cdf")
    assert (actual == expected).all()


def test_a_resampled_draw_is_one_whole_subject_of_one_model():
    subjects = np.arange(1000.0)[:, None]
    draws = Mixture([subjects * [1, 2, 3], -1 - subjects * [1, 1, 1]], [0.75, 0.25]).resample(400, seed=1)
    first = draws[:, 0] >= 0
    assert first.sum() == 300
    assert (draws[first] == draws[first, :1] * [1, 2, 3]).all()
    assert (draws[~first] == draws[~first, :1]).all()
    assert len(np.unique(draws[:, 0])) == 400


def test_a_missing_moment_is_nan_unless_its_weight_is_zero():
    assert np.isnan(Mixture([stats.norm(), stats.t(2)], [0.9, 0.1]).var_within())
    assert Mixture([stats.norm(), stats.cauchy()], [1, 0]).var() == 1


def test_named_weights_are_matched_by_name():
    mix = Mixture({"a": stats.norm(0), "b": stats.norm(10)}, pd.Series({"b": 0.2, "a": 0.8}))
    assert mix.mean() == pytest.approx(2)


@pytest.mark.parametrize(
    "change", [{"quantity": "typical"}, {"rows": (1, 3)}, {"scale": "log DV"}, {"training_data": "b"}]
)
def test_components_with_different_targets_are_refused(change):
    same = {"quantity": "new", "rows": (1, 2), "scale": "DV", "training_data": "a"}
    parts = [Draws(np.ones((4, 2)), target=Target(**(same | own))) for own in ({}, change)]
    with pytest.raises(InputError, match=next(iter(change)).replace("_", " ")):
        Mixture(parts, [0.5, 0.5])


@pytest.mark.parametrize(
    ("components", "weights", "message"),
    [
        ([np.ones((4, 2)), np.ones((4, 3))], [1, 1], "different rows"),
        ([[1.0, np.nan]], [1], "NaN"),
        ([[1.0], [2.0]], [1], "one weight"),
        ([[1.0], [2.0]], [2, -1], "negative"),
        ([stats.poisson(3)], [1], "continuous"),
        ([], [], "one weight"),
    ],
)
def test_bad_input_is_refused(components, weights, message):
    with pytest.raises(InputError, match=message):
        Mixture(components, weights)
