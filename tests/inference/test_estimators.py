"""The climb and the importance sampler, on densities of a few lines."""

import numpy as np
import pytest
from scipy import integrate, stats

from nlmebma.inference.climbing import climb, measure
from nlmebma.inference.importance import Adaptation
from nlmebma.inference.proposal import MixtureProposal
from nlmebma.stats.proposals import StudentMixture
from nlmebma.stats.psis import log_mean, normalise

PRIOR = StudentMixture(np.ones(1), np.zeros((1, 2)), np.eye(2)[None])


class Density:
    """A function of two scores as a likelihood, with any noise and any error in its approximation."""

    def __init__(self, terms, noise=0.0, error=lambda scores: 0.0):
        self.terms, self.noise, self.error, self.spent = terms, noise, error, 0

    def settle(self, scores, memos):
        return self.terms(scores), memos.copy()

    def beside(self, scores, *_):
        return self.terms(scores)

    around = beside

    def approximate(self, scores):
        self.spent += len(scores)
        return self.terms(scores) + self.error(scores)

    def estimate(self, scores, rng):
        terms = self.terms(scores)
        return terms + rng.normal(-(self.noise**2) / 2, self.noise, terms.shape), np.empty((*terms.shape, 0))

    def tune(self, scores, rng):
        pass


def banana(scores):
    return stats.norm.logpdf(scores[:, 1:] - scores[:, :1] ** 2 + 1, scale=0.1)


BANANA = np.log(
    integrate.quad(lambda x: stats.norm.pdf(x) * stats.norm.pdf(x**2 - 1, scale=1.01**0.5), -8, 8)[0]
)


def quiet(_share, _se):
    pass


def sample(density, seed, budget=1e6, report=quiet, **options):
    adaptation = Adaptation(density, MixtureProposal(PRIOR), np.random.default_rng(seed), **options)
    return adaptation.sample(lambda found: (found.se / 0.05) ** 2, budget, report)


def test_climbs_end_at_a_normal_posteriors_mean_and_measure_its_covariance():
    rng = np.random.default_rng(1)
    design, y = rng.standard_normal((50, 2)), rng.normal(1, 1, 50)
    density = Density(lambda scores: stats.norm.logpdf(y, scores @ design.T))
    covariance = np.linalg.inv(np.eye(2) + design.T @ design)
    for peak in climb(density, 3 * rng.standard_normal((4, 2)), np.empty((4, 0))):
        assert peak.distance(covariance @ design.T @ y) < 0.05
        assert measure(density, peak).covariance == pytest.approx(covariance)


def test_a_tether_holds_a_climb_on_a_ridge():
    (peak,) = climb(Density(banana), np.array([[1.5, 0]]), np.empty((1, 0)), np.array([[1.5, np.nan]]))
    assert peak.scores[0] > 1
    assert peak.scores[1] == pytest.approx(peak.scores[0] ** 2 - 1, abs=0.05)


@pytest.mark.parametrize(
    "density",
    [
        pytest.param(Density(banana), id="exact"),
        pytest.param(Density(banana, noise=0.8), id="noisy"),
        pytest.param(
            Density(banana, error=lambda scores: -3.0 * (scores[:, :1] > 0)), id="poorly-approximated"
        ),
    ],
)
def test_the_evidence_is_within_its_stated_error(density):
    found = [sample(density, seed) for seed in range(30)]
    errors = np.array([(each.log_evidence - BANANA) / each.se for each in found])
    assert 0.6 < np.sqrt(np.mean(errors**2)) < 1.4
    assert np.mean(
        [normalise(each.log_weights) @ (each.scores[:, 0] > 0) for each in found]
    ) == pytest.approx(0.5, abs=0.03)


def test_a_spent_budget_stops_the_sampler_with_a_larger_error():
    found = [sample(Density(banana), seed, budget=1) for seed in range(100)]
    assert min(each.se for each in found) > 0.05
    assert 0.7 < np.sqrt(np.mean([((each.log_evidence - BANANA) / each.se) ** 2 for each in found])) < 1.3


@pytest.mark.parametrize("budget", [1, 1e6])
def test_progress_is_whole_whether_the_goal_or_the_budget_ends_the_work(budget):
    told = []
    found = sample(Density(banana), 1, budget, lambda *progress: told.append(progress))
    assert all(share < 1 for share, _ in told[:-1])
    assert told[-1][0] >= 1
    assert told[-1][1] == found.se


def test_one_sample_serves_targets_that_are_far_apart():
    """Tilting a standard normal by exp(5 x) moves it five SDs, and multiplies its mass by exp(12.5)."""

    def tilts(scores, _terms):
        return scores[:, :1] * [0, 5]

    adaptation = Adaptation(
        Density(lambda scores: 0 * scores), MixtureProposal(PRIOR), np.random.default_rng(1), tilts
    )
    found = adaptation.sample(lambda each: 5000 / each.drawn, np.inf, quiet)
    shifts = log_mean(found.log_weights + tilts(found.scores, None).T) - log_mean(found.log_weights)
    assert found.log_evidence + shifts == pytest.approx([0, 12.5], abs=0.15)
