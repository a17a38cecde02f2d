"""A family's evidence and inclusion probabilities with the priors of all its effects changed together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nlmebma.arrays import Floats
from nlmebma.inference.goals import Goal
from nlmebma.inference.importance import Adaptation
from nlmebma.inference.likelihood import StudyLikelihood
from nlmebma.inference.results import COEFFICIENTS_ENTRY, INCLUSION_ENTRY
from nlmebma.inference.stages import Report
from nlmebma.inference.subsets.locating import MOST_REHEARSALS
from nlmebma.inference.subsets.proposal import FamilyProposal
from nlmebma.inference.subsets.sampling import FamilyDraws, FamilySampler, Tilt
from nlmebma.inference.subsets.space import FamilySpace
from nlmebma.inference.weighted import Sample

#: Under another prior, an inclusion probability may have this many times the error.
_LOOSER = 3.0
_FACTORS = (0.5, 2.0)


@dataclass(frozen=True, eq=False)
class OtherPriors:
    """Reweights a fit's draws. Changes to many effects add up, so where that fails it draws afresh."""

    likelihood: StudyLikelihood
    proposal: FamilyProposal
    draws: FamilyDraws
    goal: Goal

    def tables(self, rng: np.random.Generator, report: Report) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The evidences, and the inclusion probabilities after those under the priors as written."""
        own = self.proposal.space
        evidences: list[tuple[str, float, float, float, str]] = []
        inclusion = [self.draws.inclusion(own).assign(entry="", spread=1.0)]
        changes = list(self._changes())

        def report_one(share: float, _se: float | None) -> None:
            report((len(evidences) + min(share, 1)) / (len(changes) + 1), None)  # single priors follow

        for entry, spread, (space, tilt) in changes:
            sample, found, method = self.draws.tilted(tilt), self.draws.inclusion(own, tilt), "reweighted"
            if (doubt := self._doubt(sample, found)) > 1:
                fresh = self._afresh(space, rng, report_one)
                # The budget may have ended before the new sample was any better than the old.
                if self._doubt(fresh.weighted, table := fresh.inclusion(space)) < doubt:
                    sample, found, method = fresh.weighted, table, "refitted"
            evidences.append((entry, spread, sample.log_evidence, sample.se, method))
            inclusion.append(found.assign(entry=entry, spread=spread))
        table = pd.DataFrame(evidences, columns=["entry", "spread", "log_evidence", "se", "method"])
        return table, pd.concat(inclusion, ignore_index=True)

    def _changes(self) -> Iterator[tuple[str, float, tuple[FamilySpace, Tilt]]]:
        space = self.proposal.space
        yield from ((INCLUSION_ENTRY, factor, _with_odds(space, factor)) for factor in _FACTORS)
        for factor in _FACTORS:
            if changed := _with_spreads(space, factor):
                yield COEFFICIENTS_ENTRY, factor, changed

    def _shortfall(self, sample: Sample) -> float:
        return (sample.se / self.goal.variant_se) ** 2

    def _doubt(self, sample: Sample, inclusion: pd.DataFrame) -> float:
        return max(self._shortfall(sample), (inclusion["se"].max() / (_LOOSER * self.goal.inclusion_se)) ** 2)

    def _afresh(self, space: FamilySpace, rng: np.random.Generator, report: Report) -> FamilyDraws:
        likelihood = StudyLikelihood(self.likelihood.model, space, self.likelihood.cores)
        likelihood.guide = self.likelihood.guide
        proposal = FamilyProposal(space, self.proposal.surface, self.proposal.learnt)
        proposal.rehearse(MOST_REHEARSALS, rng)
        sampler = FamilySampler(likelihood, proposal, self._shortfall, _LOOSER * self.goal.inclusion_se, rng)
        adaptation = Adaptation(likelihood, proposal, rng, is_tuned=True)
        budget = self.goal.variant_budget(likelihood.model)
        return sampler.draws(adaptation.sample(sampler.lacking, budget, report))


def _with_odds(space: FamilySpace, factor: float) -> tuple[FamilySpace, Tilt]:
    subsets = space.subsets.with_odds(factor)

    def tilt(scores: Floats) -> Floats:
        included = space.included(scores)
        return subsets.log_probability(included) - space.subsets.log_probability(included)

    return FamilySpace(replace(space.candidate, optional=subsets)), tilt


def _with_spreads(space: FamilySpace, factor: float) -> tuple[FamilySpace, Tilt] | None:
    """None if no coefficient has a prior that can be so changed."""
    new = {int(k): prior for k in space.coefficients if (prior := space.priors[k].with_spread(factor))}
    if not new:
        return None
    rows = list(space.candidate.parameters)
    for k, prior in new.items():
        rows[space.slots[k]] = replace(rows[space.slots[k]], prior=prior)
    changed = FamilySpace(replace(space.candidate, parameters=tuple(rows)))
    return changed, lambda scores: space.log_prior_ratios([new], scores)[:, 0]
