"""The first route: whitened NUTS for the posterior, then bridge sampling for the evidence."""

import logging
from dataclasses import replace

import numpy as np

from nlmebma.arrays import Ints
from nlmebma.inference.diagnostics import LARGEST_DIVERGENT_SHARE, as_posterior, shortfall
from nlmebma.inference.inner import log_mean
from nlmebma.inference.integral import Integral
from nlmebma.inference.pilot import Pilot
from nlmebma.inference.results import Evidence, Posterior
from nlmebma.inference.sample import LARGEST_SE, Sample
from nlmebma.inference.space import Space
from nlmebma.inference.whitening import whitening_data
from nlmebma.model.model import Model
from nlmebma.model.sampler import CHAINS, NoStartError, Sampler, Settings
from nlmebma.stats.bridge import bridge_estimate
from nlmebma.stats.proposals import StudentMixture

log = logging.getLogger(__name__)

_FIRST = Settings(warmup=75, draws=1000, acceptance=0.8, adapt_metric=False, max_depth=6)
_SECOND = Settings(warmup=300, draws=1500, acceptance=0.9, adapt_metric=True, max_depth=7)
#: A study with more observations than this halves its draws, which are then costly and still ample.
_LARGE = 5000
#: The cost of a given error grows with the square of the study, so past this the error may up to double.
_MANY_SUBJECTS = 400
_MOST_LENGTHS = 2
_MOST_PROPOSALS = 12_000


class RouteError(Exception):
    """The first route gave no trustworthy result. The message says why."""


def run_chains(model: Model, space: Space, pilot: Pilot, rng: np.random.Generator, cores: int) -> Posterior:
    """Sample. Chains that are only too short are extended; a near miss is whitened anew by its own draws."""
    for settings in (_FIRST, _SECOND):
        settings = replace(settings, draws=settings.draws // (2 if len(model.observed) > _LARGE else 1))
        sampler, chains = Sampler(model, whitening_data(model, space, pilot, cores)), None
        for _ in range(_MOST_LENGTHS):
            try:
                chains = sampler.sample(settings, rng, cores, after=chains)
            except NoStartError:
                raise RouteError("the chains found no starting point") from None
            posterior = as_posterior(
                model.candidate, "nuts", chains.values, chains.effects, divergences=chains.divergences
            )
            if not (problem := shortfall(posterior)):
                return posterior
            log.debug("%s: %s", model.candidate.name, problem)
            efficiency = posterior.diagnostics["ess_bulk"].min(skipna=False) / len(chains.values)
            diverging = chains.divergences / len(chains.values) / LARGEST_DIVERGENT_SHARE
            if diverging > 1.2 or not efficiency > 0.08:
                break
        # Divergences seldom go away, and with few parameters the second route is the cheaper cure.
        if diverging > (2 if space.size <= 16 else 5) or not efficiency > 0.03:
            break
        moments = StudentMixture.around(space.scores(posterior.values))
        pilot = replace(pilot, scores=moments.means[0], covariance=moments.shapes[0])
    raise RouteError(problem)


def bridge(integral: Integral, posterior: Posterior, rng: np.random.Generator) -> tuple[Evidence, Sample]:
    """Bridge between the chains' second halves and a proposal fitted to their first.

    The sample that is returned pools both kinds of draw, as draws from their mixture.
    """
    scores = integral.space.scores(posterior.values)
    first, second = np.split(np.arange(len(scores)).reshape(CHAINS, -1), 2, axis=1)
    fitting = scores[first.ravel()]
    proposal = StudentMixture.around(fitting).refit(fitting, np.full(len(fitting), 1 / len(fitting)), steps=2)
    # Every fourth draw first, then those between, so that early rounds are nearly independent.
    waiting = [second[:, offset::4] for offset in (0, 2, 1, 3)]
    wanted = LARGEST_SE * np.clip(np.sqrt(integral.model.n_subjects / _MANY_SUBJECTS), 1, 2)
    used: list[Ints] = []
    at_posterior: list[Sample] = []
    at_proposal: list[Sample] = []
    while True:
        if waiting:
            used.append(waiting.pop(0))
            chosen = used[-1].ravel()
            likelihood = integral(scores[chosen], rng, posterior.effects[chosen])
            at_posterior.append(Sample(scores[chosen], *likelihood, proposal.logpdf(scores[chosen])))
        size = used[0].size if waiting else sum(map(len, at_proposal))
        at_proposal.append(Sample.draw(integral, proposal, size, rng))
        held, proposed = Sample.join(at_posterior), Sample.join(at_proposal)
        in_order = held.log_weights[np.argsort(np.concatenate(used, axis=None))].reshape(CHAINS, -1)
        estimate = bridge_estimate(in_order, proposed.log_weights)
        # Stopping a little below the limit keeps a lucky low estimate of the error from ending it.
        last = len(proposed) >= _MOST_PROPOSALS
        if estimate.converged and estimate.se < (1 if last else 0.85) * wanted:
            break
        if last or not estimate.converged:
            raise RouteError(f"the bridge's standard error stayed at {estimate.se:.2f}")
    # Proposals that reach mass which the chains never visited raise their own estimate above the bridge.
    if log_mean(proposed.log_weights) > estimate.log_evidence + 0.3:
        raise RouteError("proposals found mass that the chains never visited")
    both = Sample.join([held, proposed])
    from_posterior = np.log(len(held)) + both.log_weights - estimate.log_evidence
    mixture = both.log_proposal + np.logaddexp(from_posterior, np.log(len(proposed))) - np.log(len(both))
    return Evidence(estimate.log_evidence, estimate.se, "bridge"), replace(both, log_proposal=mixture)
