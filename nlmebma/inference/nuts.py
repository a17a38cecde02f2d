"""The route of regular candidates: whitened NUTS for the posterior, then bridge sampling for the evidence."""

import logging
from dataclasses import replace

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.inference.climbing import Peak
from nlmebma.inference.diagnostics import LARGEST_DIVERGENT_SHARE, from_chains, shortfall
from nlmebma.inference.goals import Goal
from nlmebma.inference.importance import TUNING_DRAWS
from nlmebma.inference.likelihood import StudyLikelihood
from nlmebma.inference.prior_scores import log_prior
from nlmebma.inference.results import Evidence, Posterior
from nlmebma.inference.search import Regions
from nlmebma.inference.stages import Report
from nlmebma.inference.whitening import whitening_data
from nlmebma.model.sampler import CHAINS, NoStartError, Sampler
from nlmebma.stats.bridge import bridge_estimate
from nlmebma.stats.proposals import StudentMixture
from nlmebma.stats.psis import log_mean

log = logging.getLogger(__name__)

#: So short a warm-up overshoots its target. The first of these ends near 0.8, where a path is often half as
#: long as at 0.9. The second is for chains that diverge.
_ACCEPTANCES = (0.7, 0.9)
#: Chains get as many draws as this many records pay for, within limits: where draws are cheap, more of them
#: spread the fixed costs.
_RECORDS_PER_CHAIN = 500_000
_RECORDS_PER_LEG, _MOST_LEGS = 2_000_000, 5  # long chains stop now and then, to say how far they are
_DRAWS_PER_ESS = (0.65, 2.5)
#: Effective draws per draw below which importance sampling takes over: this many over subjects × parameters,
#: with which its cost outgrows NUTS's, within limits. At 100 × 15 it takes as long as 5,000 draws.
_IMPORTANCE_PAYS, _LEAST_EFFICIENCY = 300, (0.03, 0.2)
#: Importance sampling's cost grows with the square of the study and NUTS's does not. Past this many
#: subjects, NUTS is the cheaper even for a light candidate's few draws.
MANY_SUBJECTS = 300
_LITTLE_KNOWN = 3.0  # the ratio between a parameter's values one SD above and below its peak
_FIRST_BRIDGE_DRAWS = 96
_UNVISITED = 0.3  # by which the proposals' own estimate may exceed the bridge's, beyond 3 standard errors


class RouteError(Exception):
    """This route gives no trustworthy result. The message says why."""

    def __init__(self, reason: str, visited: Floats | None = None) -> None:
        super().__init__(reason)
        self.visited = visited  # the scores of any draws, which still show where the posterior lies


def require_plain_geometry(likelihood: StudyLikelihood, regions: Regions) -> None:
    """Spare NUTS the posteriors on which it is known to fail, or to pass its checks and be wrong."""
    model, space, main = likelihood.model, likelihood.space, regions.main
    structure = model.candidate.structure
    if not structure.has_gradients:
        raise RouteError("this structure is compiled without gradients")
    if beyond := regions.beyond_main():
        apart = np.abs(beyond[0].scores - main.scores)
        name = max(space.names, key=lambda n: (n in structure.parameters, apart[space.names.index(n)]))
        raise RouteError(f"the posterior has a ridge or a second mode in {name}")
    if not len(model.observed):
        return
    sd = np.sqrt(np.diag(main.covariance))
    low, high = space.values(main.scores + np.array([-sd, sd]))[:, space.slots]
    for name in np.array(space.names)[high > _LITTLE_KNOWN * low]:
        if any(name in pair for pair in structure.hints.peripherals):
            raise RouteError(f"the data say little about {name}, which makes a curved ridge")
    if kinks := set(structure.hints.kinks) & {*space.names, *model.candidate.random, *model.candidate.iov}:
        raise RouteError(f"{min(kinks)} puts kinks in the likelihood, and can give a subject several modes")


def run_chains(
    likelihood: StudyLikelihood, peak: Peak, goal: Goal, rng: np.random.Generator, report: Report
) -> Posterior:
    """Sample, and go on while the chains are only too short. Those that diverge get one more start."""
    model, chains = likelihood.model, None
    sampler = Sampler(model, whitening_data(likelihood, peak))
    work = len(model.records.events) + 4 * int(model.subject_effects.sum())  # an effect costs four records
    draws = int(np.clip(_RECORDS_PER_CHAIN / work, *(goal.ess * np.array(_DRAWS_PER_ESS))))
    least = np.clip(_IMPORTANCE_PAYS / max(model.n_subjects * likelihood.space.size, 1), *_LEAST_EFFICIENCY)
    most = max(goal.ess / least, 2 * CHAINS * draws)
    acceptance = _ACCEPTANCES[0]
    while True:
        legs = min(1 + draws * work // _RECORDS_PER_LEG, _MOST_LEGS)
        for leg in range(1, legs + 1):
            try:
                chains = sampler.sample(draws // legs, acceptance, rng, likelihood.cores, after=chains)
            except NoStartError:
                raise RouteError("the chains found no starting point") from None
            to_come = (legs - leg) * CHAINS * (draws // legs)
            report(len(chains.values) / (len(chains.values) + to_come), None)
        assert chains is not None
        posterior = from_chains(model.candidate, chains)
        if not (problem := shortfall(posterior, goal)):
            return posterior
        ess, drawn = posterior.diagnostics["ess_bulk"].fillna(0).min(), len(chains.values)
        log.info("After %d draws, worth %.0f, %s.", drawn, ess, problem)
        diverging = posterior.divergences > LARGEST_DIVERGENT_SHARE * drawn
        if ess < least * drawn or drawn >= most or (diverging and acceptance == _ACCEPTANCES[1]):
            raise RouteError(problem, likelihood.space.scores(chains.values))
        report(2 / 3, None)
        if diverging:
            acceptance, chains = _ACCEPTANCES[1], None
        else:
            draws = drawn // CHAINS // 2


def bridge(
    likelihood: StudyLikelihood, posterior: Posterior, goal: Goal, rng: np.random.Generator, report: Report
) -> Evidence:
    """Bridge between the chains' second halves and a proposal fitted to their first."""
    scores = likelihood.space.scores(posterior.values)
    first, second = np.array_split(np.arange(len(scores)).reshape(CHAINS, -1), 2, axis=1)
    proposal = StudentMixture.around(scores[first.ravel()]).refit(scores[first.ravel()], steps=2)
    likelihood.tune(rng.choice(scores[first.ravel()], TUNING_DRAWS), rng)
    waiting = second[:, rng.permutation(second.shape[1])]  # so that the first few are nearly independent
    at_draws, at_proposals = np.full(len(scores), np.nan), np.empty(0)
    n, limit = _FIRST_BRIDGE_DRAWS, likelihood.spent + goal.budget
    while True:
        chosen, waiting = waiting[:, : n // CHAINS].ravel(), waiting[:, n // CHAINS :]
        if len(chosen):
            terms = likelihood.estimate(scores[chosen], rng, posterior.effects[chosen])[0]
            at_draws[chosen] = terms.sum(axis=1) + log_prior(scores[chosen]) - proposal.logpdf(scores[chosen])
        points = proposal.draw(2 * n - len(chosen), rng)
        ratios = likelihood.estimate(points, rng)[0].sum(axis=1) + log_prior(points) - proposal.logpdf(points)
        at_proposals = np.append(at_proposals, ratios)
        estimate = bridge_estimate(at_draws[~np.isnan(at_draws)].reshape(CHAINS, -1), at_proposals)
        # An error from few draws is itself uncertain, and a lucky low one must not end the work.
        lacking = (estimate.se * (1 + 2 / np.sqrt(len(at_proposals))) / goal.se) ** 2
        report(1 / max(lacking, 1), estimate.se)
        if lacking <= 1 or likelihood.spent > limit or not np.isfinite(lacking):
            break
        n = max(int(len(at_proposals) * min(1.15 * lacking - 1, 2)), _FIRST_BRIDGE_DRAWS // 2)
    if not estimate.converged:
        raise RouteError(f"the bridge's standard error stayed at {estimate.se:.2f}", scores)
    # Proposals that reach mass which the chains never visited raise their own estimate above the bridge.
    if log_mean(at_proposals) > estimate.log_evidence + _UNVISITED + 3 * estimate.se:
        raise RouteError("proposals found mass that the chains never visited")
    return Evidence(estimate.log_evidence, estimate.se, "bridge")


def with_log_likelihood(
    likelihood: StudyLikelihood, posterior: Posterior, rng: np.random.Generator
) -> Posterior:
    """Integrate each subject at every draw. No product is taken, so the fewest points will do."""
    scores = likelihood.space.scores(posterior.values)
    return replace(posterior, log_likelihood=likelihood.coarse().estimate(scores, rng, posterior.effects)[0])
