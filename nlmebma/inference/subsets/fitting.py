"""A family's stages: screen, search, posterior and evidence, leave-one-out, sensitivity."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from nlmebma.inference.diagnostics import ran_out_note, sample_shortfall
from nlmebma.inference.goals import Goal
from nlmebma.inference.importance import Adaptation
from nlmebma.inference.likelihood import Guide, StudyLikelihood
from nlmebma.inference.results import SENSITIVITY_COLUMNS, Evidence, Fit
from nlmebma.inference.screen import Screen, estimates_table, rough_weights
from nlmebma.inference.search import Regions
from nlmebma.inference.stages import Stages
from nlmebma.inference.subsets.locating import all_regions, core_of, first_proposal, first_regions
from nlmebma.inference.subsets.other_priors import OtherPriors
from nlmebma.inference.subsets.patches import Learnt
from nlmebma.inference.subsets.proposal import FamilyProposal
from nlmebma.inference.subsets.sampling import FamilyDraws, FamilySampler
from nlmebma.inference.subsets.sharing import Shared
from nlmebma.inference.subsets.space import FamilySpace
from nlmebma.inference.subsets.surface import Surface
from nlmebma.inference.variants import Variants
from nlmebma.inference.weighted import Sample
from nlmebma.stats.psis import log_mean, resample, temper

_SCREEN_DRAWS = 256


class FamilyFitting:
    """The work on one family and seed."""

    def __init__(self, all_in: StudyLikelihood, stages: Stages) -> None:
        self.space, self.stages = FamilySpace(all_in.model.candidate), stages
        self.likelihood = StudyLikelihood(all_in.model, self.space, all_in.cores)

    @cached_property
    def surface(self) -> Surface:
        return Surface(self.likelihood)

    def screen(self) -> Screen:
        return self.stages.run("screen", "screen", "screening", self._screen)

    def search(self) -> Regions:
        first = self.screen().regions
        return self.stages.run(
            "search", "search", "searching for modes", lambda _: all_regions(self.space, self.surface, first)
        )

    def share(self, rng: np.random.Generator) -> Shared:
        """A light fit, as its subsets need it."""
        _, guide, learnt = self._sample(self.search(), Goal.light(), rng)
        patches = tuple(patch for patch in learnt.patches if patch.power == 1)
        return Shared(patches, self.surface.owner, guide.allotment)

    def fit(self, goal: Goal) -> Fit:
        space, likelihood, stages, regions = self.space, self.likelihood, self.stages, self.search()
        draws, guide, learnt = stages.run(
            f"{goal.name}-importance", "fit", "sampling subsets", lambda rng: self._sample(regions, goal, rng)
        )
        stages.count("evidence", np.zeros(2))  # it came with the posterior
        sample, posterior = draws.weighted, draws.posterior(space)
        evidence = Evidence(sample.log_evidence, sample.se, "importance")
        proposal = FamilyProposal(space, self.surface, learnt)
        variants = Variants(likelihood, self._with_nothing_in(regions), sample, proposal, goal, stages.report)
        likelihood.guide = guide
        loso, loso_se = stages.run(
            f"{goal.name}-loso", "loso", "leaving out each subject", variants.leave_one_out
        )

        def vary(rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
            likelihood.guide = guide
            together, inclusion = OtherPriors(likelihood, proposal, draws, goal).tables(rng, stages.report)
            singly = variants.prior_sensitivity(evidence, rng)
            tables = [table[SENSITIVITY_COLUMNS] for table in (together, singly) if len(table)]
            return pd.concat(tables, ignore_index=True), inclusion

        sensitivity, inclusion = stages.run(
            f"{goal.name}-sensitivity", "sensitivity", "varying the priors", vary
        )
        notes = ran_out_note(posterior, evidence, goal)
        worst = draws.inclusion(space)["se"].max()
        if not notes and worst > goal.inclusion_se_after(np.inf, likelihood.model):
            notes = (f"Its budget ran out at a standard error of {worst:.3f} in an inclusion probability.",)
        data_hash, timings = likelihood.model.records.content_hash, stages.table()
        return Fit(
            posterior, evidence, data_hash, loso, sensitivity, timings, notes, loso_se, bool(notes), inclusion
        )

    def _screen(self, rng: np.random.Generator) -> Screen:
        space, family = self.space, self.space.candidate
        proposal = self._start(regions := first_regions(space, self.surface, rng), rng)
        scores, log_ratio = proposal.draw(_SCREEN_DRAWS, rng)
        log_weights = rough_weights(self.likelihood, scores, log_ratio, rng)
        values = space.values(scores[resample(temper(log_weights, _SCREEN_DRAWS / 8), len(scores), rng)])
        estimates = estimates_table(family, np.quantile(values, [0.5, 0.025, 0.975], axis=0))
        core = estimates[~estimates.index.isin(family.optional_rows)]
        rehearsed, chances = proposal.rehearse(1, rng)
        names = pd.Index(space.subsets.names, name="effect")
        inclusion = pd.DataFrame({"approximate_probability": chances @ space.included(rehearsed)}, names)
        acting = inclusion[names.isin([effect.name for effect in family.effects])]
        return Screen(float(log_mean(log_weights)), core, regions, inclusion=acting)

    def _start(self, regions: Regions, rng: np.random.Generator) -> FamilyProposal:
        anchors = self._with_nothing_in(regions)
        self.likelihood.anchor_at(anchors.scores, anchors.memos)
        return first_proposal(self.space, self.surface, regions, rng)

    def _with_nothing_in(self, regions: Regions) -> Regions:
        """The regions at the family's own scores, where only their cores tell them apart."""
        space, peaks = self.space, [core_of(peak, self.space) for peak in regions.peaks]
        nothing = np.zeros((len(peaks), len(space.subsets.names)), dtype=bool)
        scores = space.join(np.array([peak.scores for peak in peaks]), np.zeros(1), nothing)
        return Regions(tuple(replace(peak, scores=own) for peak, own in zip(peaks, scores, strict=True)))

    def _sample(
        self, regions: Regions, goal: Goal, rng: np.random.Generator
    ) -> tuple[FamilyDraws, Guide, Learnt]:
        likelihood, before, proposal = self.likelihood, self.likelihood.spent, self._start(regions, rng)
        sampler = FamilySampler(
            likelihood, proposal, partial(sample_shortfall, goal=goal), goal.inclusion_se, rng
        )

        def shortfall(sample: Sample) -> float:
            sampler.se = goal.inclusion_se_after(likelihood.spent - before, likelihood.model)
            return sampler.lacking(sample)

        sample = Adaptation(likelihood, proposal, rng).sample(shortfall, goal.budget, self.stages.report)
        return sampler.draws(sample), likelihood.guide, proposal.learnt
