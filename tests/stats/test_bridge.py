import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter
from scipy.special import log_ndtr

from nlmebma.errors import InputError, UntrustworthyError
from nlmebma.stats.bridge import bridge_estimate, bridge_sampling


@pytest.fixture
def known(reference):
    table = pd.read_csv(reference / "evidence/log_marginal_likelihoods.csv", index_col=["data", "model"])
    return table["log_ml"]


def standard_normal(points):
    return stats.norm.logpdf(points).sum(axis=-1)


@pytest.mark.parametrize(("model", "column"), [("M1", "x"), ("M2", "z")])
def test_radiata_pine(reference, known, model, column):
    pine = pd.read_csv(reference / "evidence/radiata_pine.csv")
    y, design = pine["y"].to_numpy(), np.column_stack([np.ones(42), pine[column] - pine[column].mean()])
    prior_mean, prior_precision = np.array([3000, 185]), np.array([0.06, 6])
    precision = prior_precision + (design**2).sum(axis=0)
    mean = (prior_precision * prior_mean + y @ design) / precision
    rate = 180000 + (y @ y + prior_precision @ prior_mean**2 - precision @ mean**2) / 2
    rng = np.random.default_rng(0)
    tau = rng.gamma(3 + 21, 1 / rate, size=(4000, 1))
    draws = np.hstack([rng.normal(mean, (tau * precision) ** -0.5), tau])

    def log_density(points):
        line, tau = points[:, :2], points[:, 2:]
        return (
            stats.norm.logpdf(y, line @ design.T, tau**-0.5).sum(axis=1)
            + stats.norm.logpdf(line, prior_mean, (tau * prior_precision) ** -0.5).sum(axis=1)
            + stats.gamma.logpdf(tau[:, 0], 3, scale=1 / 180000)
        )

    estimate = bridge_sampling(draws, log_density, lower=[-np.inf, -np.inf, 0], vectorised=True)
    assert estimate.log_evidence == pytest.approx(known["radiata_pine", model], abs=0.05)


@pytest.mark.parametrize("model", ["H0", "H1"])
def test_hierarchical_normal(reference, known, model):
    y = pd.read_csv(reference / "evidence/hierarchical_normal.csv")["y"].to_numpy()
    rng, free_mean, chains = np.random.default_rng(0), model == "H1", 16
    mu, variance, gibbs = np.zeros((chains, 1)), np.ones((chains, 1)), []
    for _ in range(2200):
        spread = variance / (1 + variance)
        theta = rng.normal(spread * (y + mu / variance), np.sqrt(spread))
        if free_mean:
            precision = 1 + 20 / variance
            mu = rng.normal(theta.sum(axis=1, keepdims=True) / variance / precision, precision**-0.5)
        variance = 1 / rng.gamma(11, 1 / (1 + ((theta - mu) ** 2).sum(axis=1, keepdims=True) / 2))
        gibbs.append(np.hstack([variance, theta, mu][: 2 + free_mean]))
    draws = np.stack(gibbs[200:], axis=1)

    def log_density(points):
        variance, theta, mu = np.split(points, [1, 21], axis=1)
        return (
            stats.invgamma.logpdf(variance[:, 0], 1)
            + standard_normal(mu)
            + stats.norm.logpdf(theta, mu if free_mean else 0, np.sqrt(variance)).sum(axis=1)
            + standard_normal(y - theta)
        )

    lower = [0] + [-np.inf] * (draws.shape[2] - 1)
    estimate = bridge_sampling(draws, log_density, lower=lower, vectorised=True)
    assert estimate.log_evidence == pytest.approx(known["hierarchical_normal", model], abs=0.05)


@pytest.mark.parametrize("model", ["H0", "H1"])
def test_turtles(reference, known, model):
    turtles = pd.read_csv(reference / "evidence/turtles.csv")
    sign, clutches = 2 * turtles["y"].to_numpy() - 1, 31 * (model == "H1")
    design = np.column_stack([np.ones(244), turtles["x"], pd.get_dummies(turtles["clutch"], dtype=float)])
    design, rng, chains = design[:, : 2 + clutches], np.random.default_rng(0), 16

    # Gibbs sampling on the probit's latent normals, with the clutch effects held as sd * standard.
    alpha, standard, sd = np.zeros((chains, 2)), np.zeros((chains, clutches)), np.full((chains, 1), 0.3)
    fixed, member, gibbs = design[:, :2], design[:, 2:], []
    covariance = np.linalg.inv(fixed.T @ fixed + np.eye(2) / 10)
    for _ in range(1700):
        centre = alpha @ fixed.T + sd * standard @ member.T
        latent = centre - sign * stats.norm.ppf(rng.random(centre.shape) * np.exp(log_ndtr(sign * centre)))
        alpha = (latent - sd * standard @ member.T) @ fixed @ covariance
        alpha += rng.multivariate_normal([0, 0], covariance, size=chains)
        if clutches:
            residual, precision = latent - alpha @ fixed.T, 1 + sd**2 * member.sum(axis=0)
            standard = rng.normal(sd * (residual @ member) / precision, precision**-0.5)
            by_turtle = standard @ member.T
            precision = (by_turtle**2).sum(axis=1, keepdims=True)
            new = rng.normal((by_turtle * residual).sum(axis=1, keepdims=True) / precision, precision**-0.5)
            accept = rng.random(sd.shape) < new / sd * ((1 + sd**2) / (1 + new**2)) ** 2
            sd = np.where(accept, new, sd)
        gibbs.append(np.hstack([alpha, standard, sd]) if clutches else alpha)
    draws = np.stack(gibbs[200:], axis=1)

    def log_density(points):
        alpha, standard, sd = np.split(points, [2, 2 + clutches], axis=1)
        centre = alpha @ fixed.T + (sd * standard @ member.T if clutches else 0)
        return (
            log_ndtr(sign * centre).sum(axis=1)
            + stats.norm.logpdf(alpha, scale=np.sqrt(10)).sum(axis=1)
            + standard_normal(standard)
            + np.log(2 * sd / (1 + sd**2) ** 2).sum(axis=1)
        )

    lower = [-np.inf] * 33 + [0] if clutches else -np.inf
    estimate = bridge_sampling(draws, log_density, lower=lower, vectorised=True)
    assert estimate.log_evidence == pytest.approx(known["turtles", model], abs=0.05)


def test_two_successes_in_ten_keep_the_binomial_coefficient():
    draws = np.random.default_rng(0).beta(3, 9, size=2000)
    estimate = bridge_sampling(draws, lambda p: stats.binom.logpmf(2, 10, p[0]), lower=0, upper=1)
    assert estimate.log_evidence == pytest.approx(-2.397895, abs=4 * estimate.se)
    assert estimate.se < 0.005


def test_every_kind_of_bound_carries_its_jacobian():
    rng = np.random.default_rng(0)
    laws = [stats.halfnorm(2), stats.weibull_max(2, loc=-1), stats.beta(2, 2, loc=-1, scale=2)]
    estimate = bridge_sampling(
        np.column_stack([law.rvs(8000, random_state=rng) for law in laws]),
        lambda points: sum(law.logpdf(column) for law, column in zip(laws, points.T, strict=True)),
        lower=[2, -np.inf, -1],
        upper=[np.inf, -1, 1],
        vectorised=True,
    )
    assert estimate.log_evidence == pytest.approx(0, abs=4 * estimate.se)
    assert estimate.se < 0.01


@pytest.mark.parametrize("correlation", [0.0, 0.95])
def test_the_standard_error_is_the_spread_of_estimates(correlation):
    rng, proposal = np.random.default_rng(0), stats.norm(1, 1.3)
    estimates = []
    for _ in range(150):
        noise = rng.standard_normal((4, 1200)) * np.sqrt(1 - correlation**2)
        chains = lfilter([1], [1, -correlation], noise)[:, 200:]
        ratios = [stats.norm.logpdf(x) - proposal.logpdf(x) - 500 for x in (chains, rng.normal(1, 1.3, 2000))]
        estimates.append(bridge_estimate(*ratios))
    errors = np.array([estimate.log_evidence + 500 for estimate in estimates])
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(np.mean([e.se for e in estimates]), rel=0.2)


def test_a_perfect_proposal_gives_the_exact_answer():
    estimate = bridge_estimate(np.full((2, 50), -1e4), np.full(70, -1e4))
    assert (estimate.log_evidence, estimate.se, estimate.converged) == (pytest.approx(-1e4), 0, True)


def test_proposal_draws_outside_the_support_count_as_zeros():
    estimate = bridge_estimate(np.zeros((1, 500)), np.repeat([0, -np.inf], [300, 900]))
    assert estimate.log_evidence == pytest.approx(np.log(0.25))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_one_ratio_that_is_not_a_number_fails_the_estimate(bad):
    assert not bridge_estimate(np.zeros((1, 100)), np.append(np.zeros(99), bad)).converged


def test_an_iteration_limit_of_one_is_refused_by_name():
    draws = np.random.default_rng(0).standard_normal((500, 2))
    with pytest.raises(UntrustworthyError, match=r"two_cmt: .*did not converge"):
        bridge_sampling(draws, standard_normal, vectorised=True, name="two_cmt", max_iterations=1)


@pytest.mark.parametrize(("size", "reason"), [(2000, "too few"), (500, "did not converge")])
def test_too_few_draws_for_the_dimension_are_refused(size, reason):
    draws = np.random.default_rng(0).standard_normal((4000, size))
    with pytest.raises(UntrustworthyError, match=reason):
        bridge_sampling(draws, standard_normal, vectorised=True)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (np.asarray, {"lower": [-np.inf, 0]}, "Column 1"),
        (np.asarray, {"upper": [1, 2, 3]}, "one per parameter"),
        (lambda draws: draws * [1, 0], {}, "constant"),
        (lambda draws: draws * np.nan, {}, "finite"),
    ],
)
def test_unusable_draws_are_named(change, options, message):
    draws = change(np.random.default_rng(0).standard_normal((200, 2)))
    with pytest.raises(InputError, match=message):
        bridge_sampling(draws, standard_normal, **options)
