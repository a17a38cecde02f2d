"""How the evidence moves for neighbouring posteriors: without each subject, or under other priors.

Reweighting the posterior's draws serves most. The rest share one new sample, from a proposal that adapts
to all of them and to the posterior together (an umbrella), so that their errors largely cancel.
"""

from copy import copy
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from nlmebma.arrays import Flags, Floats
from nlmebma.inference.goals import Goal
from nlmebma.inference.importance import Adaptation, Tilts
from nlmebma.inference.likelihood import StudyLikelihood
from nlmebma.inference.proposal import MixtureProposal, Proposal
from nlmebma.inference.results import LOSO_COLUMNS, SENSITIVITY_COLUMNS, Evidence
from nlmebma.inference.search import REAL_MASS, Regions
from nlmebma.inference.stages import Report
from nlmebma.inference.weighted import Sample
from nlmebma.stats.proposals import StudentMixture
from nlmebma.stats.psis import (
    LARGEST_PARETO_K,
    effective_size,
    enlarged_error,
    log_mean,
    normalise,
    pareto_k,
    temper,
)

_MOST_UNDER_UMBRELLA = 24  # the worst; any others keep their larger error
#: A wider prior may put real mass where no draw has been if it raises some draw's weight this much, in logs.
_REACHING = 2.0
#: A variant that keeps less of the effective draws lies mostly beyond them, however light its tail looks.
_FAR_OFF = 0.2
_REVIVED = 0.02  # the share of the mass from which a region that had next to none needs draws of its own


class Shifts(NamedTuple):
    """For each variant, its log evidence less the posterior's."""

    amount: Floats
    se: Floats
    pareto_k: Floats
    influence: Floats  # (variants, draws): a sum of amounts has the error that is the length of their sum

    @classmethod
    def of(cls, sample: Sample, tilts: Floats) -> "Shifts":
        changed = sample.log_weights + tilts.T
        influence = normalise(changed) - normalise(sample.log_weights)
        influence *= np.sqrt(max(len(sample.scores) / sample.drawn, 1))  # chains are worth fewer draws
        shapes = np.array([pareto_k(each) for each in changed])
        se = np.array([*map(enlarged_error, np.linalg.norm(influence, axis=1), changed, shapes)])
        return cls(log_mean(changed) - log_mean(sample.log_weights), se, shapes, influence)

    def total_se(self, chosen: Flags | slice = slice(None)) -> float:
        """Of the sum of some amounts. What heavy tails add to their errors is taken as independent."""
        added = np.sum(self.se[chosen] ** 2) - np.sum(self.influence[chosen] ** 2)
        return float(np.sqrt(np.sum(self.influence[chosen].sum(axis=0) ** 2) + max(added, 0)))


@dataclass(frozen=True, eq=False)
class Variants:
    """A fit's weighted draws, and what is needed to draw more."""

    likelihood: StudyLikelihood
    regions: Regions
    sample: Sample
    proposal: StudentMixture | Proposal
    goal: Goal
    report: Report

    def leave_one_out(self, rng: np.random.Generator) -> tuple[pd.DataFrame, float]:
        """Each subject's log density given all the others, and the error of their total."""
        ids = self.likelihood.model.records.ids
        table, total_se = self._shifts(
            lambda _, terms: -terms, np.zeros(len(ids), bool), self.goal.loso_total_se, rng
        )
        return table.assign(ID=ids, elpd=-table["amount"])[LOSO_COLUMNS], total_se

    def prior_sensitivity(self, evidence: Evidence, rng: np.random.Generator) -> pd.DataFrame:
        """The log evidence with each prior of the analysis file at half and at twice its spread."""
        space = self.likelihood.space
        changes = {}
        for entry, spread in product(dict.fromkeys(space.entries), (0.5, 2.0)):
            asked = {
                k: p.with_spread(spread) for k, p in enumerate(space.priors) if space.entries[k] == entry
            }
            if len(changed := {k: prior for k, prior in asked.items() if prior is not None}) == len(asked):
                changes[entry, spread] = changed
        if not changes:
            return pd.DataFrame(columns=SENSITIVITY_COLUMNS)

        def tilts(scores: Floats, _terms: Floats | None = None) -> Floats:
            return space.log_prior_ratios(list(changes.values()), scores)

        at_draws, masses = tilts(self.sample.scores), self.regions.log_masses
        reach = at_draws.max(axis=0) - log_mean(at_draws.T + self.sample.log_weights)
        reaching = reach + log_mean(self.sample.log_weights) > _REACHING
        revived = normalise(masses + tilts(self.regions.scores).T) > _REVIVED
        revived &= normalise(masses) < np.exp(-REAL_MASS)
        entries, spreads = map(np.array, zip(*changes, strict=True))
        table, _ = self._shifts(tilts, (reaching & (spreads > 1)) | revived.any(axis=1), np.inf, rng)
        return table.assign(
            entry=entries,
            spread=spreads,
            log_evidence=evidence.log_evidence + table["amount"],
            se=np.hypot(table["se"], evidence.se),
        )[SENSITIVITY_COLUMNS]

    def _shifts(
        self, tilts: Tilts, suspect: Flags, total_se: float, rng: np.random.Generator
    ) -> tuple[pd.DataFrame, float]:
        wanted, at_draws = self.goal.variant_se, tilts(self.sample.scores, self.sample.log_likelihood)
        first = Shifts.of(self.sample, at_draws)
        table = pd.DataFrame(first[:3], index=first._fields[:3]).T.assign(method="reweighted")
        left = np.array([effective_size(self.sample.log_weights + tilt) for tilt in at_draws.T])
        suspect = suspect | (left < _FAR_OFF * self.sample.ess)
        # A tail that is too heavy hides a bias as large as a few of the stated errors.
        doubt = np.where(first.pareto_k > LARGEST_PARETO_K, 3, 1) * first.se / wanted + suspect
        lacking = (doubt > 1) & (doubt >= np.sort(doubt)[-_MOST_UNDER_UMBRELLA:][0])
        if not lacking.any():
            return table, first.total_se()

        def members(scores: Floats, terms: Floats) -> Floats:
            return np.column_stack([np.zeros(len(scores)), tilts(scores, terms)[:, lacking]])

        def shifts(sample: Sample) -> Shifts:
            return Shifts.of(sample, members(sample.scores, sample.log_likelihood)[:, 1:])

        def shortfall(sample: Sample) -> float:
            found = shifts(sample)
            return max(found.se.max() / wanted, found.total_se() / total_se) ** 2

        start = self._umbrella(members, first.amount[lacking])
        adaptation = Adaptation(self.likelihood, start, rng, members, is_tuned=True)
        budget = self.goal.variant_budget(self.likelihood.model)
        second = shifts(adaptation.sample(shortfall, budget, self.report))
        # The budget may have ended before the new sample was any better than the old.
        better = (second.se < wanted * doubt[lacking]) | suspect[lacking]
        lacking[lacking] = better
        table.loc[lacking, list(second._fields[:3])] = np.transpose(second[:3])[better]
        table.loc[lacking, "method"] = "refitted"
        return table, float(np.hypot(first.total_se(~lacking), second.total_se(better)))

    def _umbrella(self, members: Tilts, amounts: Floats) -> Proposal:
        """A first proposal for the posterior and the other `members`, whose shifts are about `amounts`."""
        if not isinstance(self.proposal, StudentMixture):
            return copy(self.proposal)
        at_regions = members(self.regions.scores, self.likelihood.approximate(self.regions.scores))
        at_draws = members(self.sample.scores, self.sample.log_likelihood)[:, 1:]
        moved = [self._around(self.sample.log_weights + tilt) for tilt in at_draws.T]
        raised = (at_regions - np.append(0, amounts)).max(axis=1)
        start = StudentMixture.blend(
            [self.proposal, self.regions.proposal(raised), *moved],
            [len(moved), len(moved) / 2, *[1] * len(moved)],
        )
        return MixtureProposal(start, is_fitted=True)

    def _around(self, log_weights: Floats) -> StudentMixture:
        return StudentMixture.around(self.sample.scores, temper(log_weights, 5 * self.likelihood.space.size))
