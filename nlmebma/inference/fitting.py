"""One candidate's stages: screen, search, posterior and evidence, leave-one-out, sensitivity."""

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from nlmebma.arrays import Floats
from nlmebma.inference import nuts
from nlmebma.inference.diagnostics import (
    as_posterior,
    from_sample,
    ran_out_note,
    sample_shortfall,
    smallest_ess,
)
from nlmebma.inference.fixed import fixed_route
from nlmebma.inference.goals import Goal
from nlmebma.inference.hopeless import refuse_unbounded
from nlmebma.inference.importance import Adaptation
from nlmebma.inference.likelihood import Guide, StudyLikelihood
from nlmebma.inference.proposal import MixtureProposal
from nlmebma.inference.results import SENSITIVITY_COLUMNS, Evidence, Fit, Posterior
from nlmebma.inference.screen import Screen, screen
from nlmebma.inference.search import Regions, search
from nlmebma.inference.stages import Stages
from nlmebma.inference.subsets.sharing import Shared
from nlmebma.inference.variants import Variants
from nlmebma.inference.weighted import Sample
from nlmebma.stats.bridge import effective_draws
from nlmebma.stats.proposals import StudentMixture

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A posterior and its evidence, with all that the later stages start from."""

    posterior: Posterior
    evidence: Evidence
    guide: Guide
    sample: Sample | None = None  # the importance route's weighted draws, and their proposal
    proposal: StudentMixture | None = None


def screened(likelihood: StudyLikelihood, stages: Stages, shared: Shared | None) -> Screen:
    """The first stage, with its share of the time of any work that a family did for it."""
    stages.count("screen", np.array(shared.seconds if shared else (0, 0)))
    return stages.run("screen", "screen", "screening", lambda rng: screen(likelihood, rng, shared))


class Fitting:
    """The stages after the screen, by the route that suits the candidate."""

    def __init__(
        self, likelihood: StudyLikelihood, goal: Goal, stages: Stages, shared: Shared | None
    ) -> None:
        self.likelihood, self.goal, self.stages = likelihood, goal, stages
        self.candidate, self.records = likelihood.model.candidate, likelihood.model.records
        first_look = screened(likelihood, stages, shared)
        first, self.allotment = first_look.regions, first_look.allotment
        self.regions: Regions = stages.run(
            "search",
            "search",
            "searching for modes",
            lambda _: first if self.allotment else search(likelihood, first),
        )
        likelihood.anchor_at(self.regions.scores, self.regions.memos)
        self.notes: list[str] = []

    def fixed(self) -> Fit:
        work = partial(fixed_route, self.likelihood, self.goal, report=self.stages.report)
        effects, evidence, loso = self.stages.run("fixed", "evidence", "integrating", work)
        values = self.likelihood.space.values(np.empty((1, 0)))
        posterior = as_posterior(self.candidate, "fixed", 1, values, effects)
        return self._fit(posterior, evidence, loso, None, pd.DataFrame(columns=SENSITIVITY_COLUMNS))

    def estimated(self) -> Fit:
        likelihood, stages, name = self.likelihood, self.stages, self.goal.name
        try:
            found = self._by_nuts()
        except nuts.RouteError as reason:
            self.notes.append(f"Importance sampling was used instead of NUTS, because {reason}.")
            log.info("%s", self.notes[-1])
            likelihood.anchor_at(self.regions.scores, self.regions.memos)
            found = stages.run(
                f"{name}-importance",
                "fit",
                "importance sampling",
                partial(self._by_importance, reason.visited),
            )
            stages.count("evidence", np.zeros(2))  # it came with the posterior
        refuse_unbounded(likelihood, found.posterior.values)
        likelihood.guide, posterior, sample, proposal = (
            found.guide,
            found.posterior,
            found.sample,
            found.proposal,
        )
        if sample is None or proposal is None:
            posterior = stages.run(
                f"{name}-subjects",
                "loso",
                "scoring each subject",
                lambda rng: nuts.with_log_likelihood(likelihood, found.posterior, rng),
            )
            assert posterior.log_likelihood is not None
            scores = likelihood.space.scores(posterior.values)
            # NUTS moves means much faster than it does the likelihood, which is what reweighting needs.
            by_chain = posterior.log_likelihood.sum(axis=1).reshape(posterior.chains, -1)
            worth = min(smallest_ess(posterior).median(), effective_draws(by_chain))
            sample = Sample(scores, posterior.log_likelihood, posterior.effects, np.zeros(len(scores)), worth)
            proposal = StudentMixture.around(scores)
        variants = Variants(likelihood, self.regions, sample, proposal, self.goal, stages.report)
        loso, loso_se = stages.run(f"{name}-loso", "loso", "leaving out each subject", variants.leave_one_out)
        likelihood.guide = found.guide
        sensitivity = stages.run(
            f"{name}-sensitivity",
            "sensitivity",
            "varying the priors",
            lambda rng: variants.prior_sensitivity(found.evidence, rng),
        )
        return self._fit(posterior, found.evidence, loso, loso_se, sensitivity)

    def _by_nuts(self) -> Estimate:
        likelihood, goal, stages = self.likelihood, self.goal, self.stages
        if goal.name == Goal.light().name and self.records.n_subjects < nuts.MANY_SUBJECTS:
            raise nuts.RouteError("a candidate with next to no weight needs few draws")
        if self.allotment:
            raise nuts.RouteError("its family's fit had already found a good proposal")
        nuts.require_plain_geometry(likelihood, self.regions)
        posterior = stages.run(
            f"{goal.name}-chains",
            "fit",
            "sampling",
            lambda rng: nuts.run_chains(likelihood, self.regions.main, goal, rng, stages.report),
        )

        def bridged(rng: np.random.Generator) -> tuple[Evidence, Guide]:
            return nuts.bridge(likelihood, posterior, goal, rng, stages.report), likelihood.guide

        return Estimate(posterior, *stages.run(f"{goal.name}-bridge", "evidence", "bridge sampling", bridged))

    def _by_importance(self, visited: Floats | None, rng: np.random.Generator) -> Estimate:
        goal, likelihood = self.goal, self.likelihood
        start = self.regions.proposal()
        if visited is not None:
            start = StudentMixture.blend([start, StudentMixture.around(visited)], [1, 1])
        if self.allotment:
            likelihood.guide = replace(likelihood.guide, allotment=self.allotment)
        proposal = MixtureProposal(start)
        adaptation = Adaptation(likelihood, proposal, rng, is_tuned=bool(self.allotment))
        sample = adaptation.sample(partial(sample_shortfall, goal=goal), goal.budget, self.stages.report)
        posterior = from_sample(self.candidate, likelihood.space, sample, rng)
        evidence = Evidence(sample.log_evidence, sample.se, "importance")
        return Estimate(posterior, evidence, likelihood.guide, sample, proposal.fitted)

    def _fit(
        self,
        posterior: Posterior,
        evidence: Evidence,
        loso: pd.DataFrame,
        se: float | None,
        table: pd.DataFrame,
    ) -> Fit:
        ran_out = ran_out_note(posterior, evidence, self.goal)
        timings, notes = self.stages.table(), (*self.notes, *ran_out)
        return Fit(
            posterior, evidence, self.records.content_hash, loso, table, timings, notes, se, bool(ran_out)
        )
