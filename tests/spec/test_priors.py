import numpy as np
import pytest
from scipy import integrate, stats

from nlmebma.spec.priors import Prior

INF = np.inf
TWINS = [
    (Prior("lognormal", (np.log(3), 0.7), 0, INF), stats.lognorm(0.7, scale=3)),
    (Prior("lognormal", (np.log(0.6), 0.7), 0, 1), stats.lognorm(0.7, scale=0.6)),
    (Prior("normal", (1, 2), -INF, INF), stats.norm(1, 2)),
    (Prior("normal", (0, 0.5), 0, INF), stats.norm(0, 0.5)),
    (Prior("normal", (-1, 0.5), 0, INF), stats.norm(-1, 0.5)),
    (Prior("normal", (0.7, 0.3), 0, 1), stats.norm(0.7, 0.3)),
    (Prior("gamma", (2, 0.1), 0, INF), stats.gamma(2, scale=10)),
    (Prior("gamma", (2, 0.1), 2, INF), stats.gamma(2, scale=10)),
    (Prior("gamma", (1, 4), 0, INF), stats.expon(scale=0.25)),
    (Prior("student-t", (1, 0, 2), 0, INF), stats.cauchy(0, 2)),
    (Prior("student-t", (3, 1, 2), -INF, INF), stats.t(3, 1, 2)),
    (Prior("beta", (1, 1), 2, 5), stats.uniform(2, 3)),
    (Prior("beta", (2.5, 2.5), -1, 1), stats.beta(2.5, 2.5, -1, 2)),
    (Prior("beta", (8, 2), 0, 1), stats.beta(8, 2)),
]
PRIORS = [prior for prior, _ in TWINS]


@pytest.mark.parametrize(
    ("prior", "twin"), TWINS, ids=lambda value: str(value) if isinstance(value, Prior) else "scipy"
)
def test_density_and_scores_equal_scipy_cut_to_the_range(prior, twin):
    mass = twin.cdf(prior.upper) - twin.cdf(prior.lower)
    shares = np.array([0.001, 0.2, 0.5, 0.9, 0.999])
    x = twin.ppf(twin.cdf(prior.lower) + shares * mass)
    assert prior.log_mass == pytest.approx(np.log(mass), abs=1e-12)
    assert prior.logpdf(x) == pytest.approx(twin.logpdf(x) - np.log(mass))
    assert prior.to_score(x) == pytest.approx(stats.norm.ppf(shares), abs=1e-8)
    assert prior.from_score(stats.norm.ppf(shares)) == pytest.approx(x, rel=1e-8, abs=1e-12)


@pytest.mark.parametrize(
    "prior", PRIORS, ids=lambda value: str(value) if isinstance(value, Prior) else "scipy"
)
def test_density_integrates_to_one_and_vanishes_outside(prior):
    total, _ = integrate.quad(lambda x: np.exp(prior.logpdf(x)), prior.lower, prior.upper)
    assert total == pytest.approx(1, abs=1e-7)
    assert prior.logpdf([prior.lower - 1, prior.upper + 1]).tolist() == [-INF, -INF]


@pytest.mark.parametrize(
    "prior", PRIORS, ids=lambda value: str(value) if isinstance(value, Prior) else "scipy"
)
def test_scores_survive_a_round_trip_as_far_as_floats_allow(prior):
    # A float cannot come closer than 1e-16 to a bound other than zero.
    scores = np.linspace(-25 if prior.lower in (0, -INF) else -6, 25 if prior.upper == INF else 6, 400)
    assert prior.to_score(prior.from_score(scores)) == pytest.approx(scores, abs=1e-6)


@pytest.mark.parametrize(
    "prior", PRIORS, ids=lambda value: str(value) if isinstance(value, Prior) else "scipy"
)
def test_any_score_gives_a_finite_value_inside_the_range(prior):
    x = prior.from_score(np.array([[-1e4, -40, -30, -9], [9, 30, 40, 1e4]]))
    assert x.shape == (2, 4)
    assert np.all((x > prior.lower) & (x < prior.upper))
    assert np.all(np.diff(x.ravel()) >= 0)


def test_half_normal_scores_are_exact_next_to_zero():
    x = np.array([1e-100, 1e-12, 1e-7])
    expected = stats.norm.ppf(x * np.sqrt(2 / np.pi))
    assert Prior("normal", (0, 1), 0, INF).to_score(x) == pytest.approx(expected, rel=1e-8)


def test_spread_scales_the_sd_about_the_same_centre():
    assert Prior("lognormal", (1, 0.5), 0, INF).with_spread(2) == Prior("lognormal", (1, 1), 0, INF)
    assert Prior("gamma", (1, 4), 0, INF).with_spread(2) == Prior("gamma", (1, 2), 0, INF)
    shape, rate = Prior("gamma", (9, 3), 0, INF).with_spread(2).arguments
    assert (shape / rate, np.sqrt(shape) / rate) == pytest.approx((3, 2))
    narrow = stats.beta(*Prior("beta", (8, 2), 0, 1).with_spread(0.5).arguments)
    assert (narrow.mean(), narrow.std()) == pytest.approx((0.8, stats.beta(8, 2).std() / 2))


def test_spread_of_a_uniform_or_a_wide_beta_cannot_change():
    assert Prior("beta", (1, 1), 0, 1).with_spread(0.5) is None
    assert Prior("beta", (2, 2), -1, 1).with_spread(2) is None
