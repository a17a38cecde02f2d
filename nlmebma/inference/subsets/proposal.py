"""A family's proposal: a subset, then a patch of the posterior, then coefficients, then the core scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from nlmebma.arrays import Flags, Floats
from nlmebma.inference.proposal import regrown
from nlmebma.inference.subsets.chooser import Chooser
from nlmebma.inference.subsets.given_subset import GivenSubsets
from nlmebma.inference.subsets.patches import DEFENCE_SHARE, Learnt, Patch
from nlmebma.inference.subsets.space import FamilySpace
from nlmebma.inference.subsets.surface import Surface
from nlmebma.stats.psis import effective_size, log_mean, normalise, temper
from nlmebma.subjects.ellipsoids import choose

_CHUNK = 1000  # subsets whose matrices are held at once
_REHEARSED = (1200, 25)  # subsets in a rehearsal, and more for each effect
_WELL_REHEARSED = 0.4  # the effective share of them at which the chooser is good enough
SMALLEST_SHARE = 0.025
_FEWEST_TO_MOVE = 30  # effective draws, for a patch's quadratic to be made anew at their mean
_TRUST = 8.0  # the precision with which an effect's log odds keep to the quadratic's


class FamilyProposal:
    """Draws are independent, and their density is exact, however poor the quadratics are."""

    def __init__(self, space: FamilySpace, surface: Surface, learnt: Learnt) -> None:
        self.space, self.surface, self.learnt = space, surface, learnt
        self.pieces = 1
        self.size = len(space.core) + int(np.sqrt(len(space.subsets.names)))

    @classmethod
    def at(
        cls, space: FamilySpace, surface: Surface, patches: Sequence[Patch], shares: Floats
    ) -> "FamilyProposal":
        """One that has yet to be rehearsed."""
        prior = space.subsets
        chooser = Chooser.independent(prior.inclusion.clip(0.1, 0.5), prior.rivals)
        return cls(space, surface, Learnt(tuple(patches), shares, chooser, np.zeros(len(prior.names))))

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        space, learnt, parts = self.space, self.learnt, []
        for included in _chunks(learnt.chooser.draw(n, rng)):
            given, count = self._given(included), len(included)
            chosen = choose(self._log_shares(given), rng), np.arange(count)
            coefficients = np.array([each.draw(rng) for each in given])[chosen]
            scores = space.join(np.zeros(len(space.core)), coefficients, included)
            features = self.surface.features(space, scores)
            cores = [
                patch.core.draw(count, rng) + patch.quadratic.shift(features) for patch in learnt.patches
            ]
            scores[:, space.core] = np.array(cores)[chosen]
            parts.append((scores, self._log_ratio(scores, features, given)))
        scores, log_ratio = map(np.concatenate, zip(*parts, strict=True))
        return scores, log_ratio

    def alternatives(
        self, scores: Floats, patch: int, count: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """Each of a patch's draws, and then other subsets and coefficients with the same core less its shift.

        Returns (S, count) scores, the changes in their features, and log ratios of prior to proposal.
        """
        space, shape = self.space, (len(scores), count)
        included = self.learnt.chooser.draw(len(scores) * count, rng)
        included[::count] = space.included(scores)
        given = self._given(included)
        others = space.join(scores[:, space.core].repeat(count, axis=0), given[patch].draw(rng), included)
        others[::count] = scores
        features = self.surface.features(space, others)
        changes = features - features[::count].repeat(count, axis=0)
        others[:, space.core] += changes @ self.learnt.patches[patch].quadratic.shear.T
        log_ratio = self._log_ratio(others, features, given) + self._log_shares(given)[patch]
        return others.reshape(*shape, -1), changes.reshape(*shape, -1), log_ratio.reshape(shape)

    def rehearse(self, most: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Fit the chooser and the lines to the quadratics, which costs no evaluations.

        Returns the quadratics' own posterior: weighted scores, whose coefficients are the first patch's
        means and whose core is zero.
        """
        space, prior, before = self.space, self.space.subsets, 0.0
        n = _REHEARSED[0] + _REHEARSED[1] * len(prior.names)
        for step in range(most):
            learnt = self.learnt
            included = learnt.chooser.draw(n, rng)
            parts = [[(g.log_evidence, g.means()) for g in self._given(each)] for each in _chunks(included)]
            evidence, means = (
                np.concatenate([[p[k] for p in part] for part in parts], axis=1) for k in (0, 1)
            )
            evidence += prior.log_probability(included) + included @ learnt.lean
            evidence -= learnt.chooser.log_probability(included)
            totals = log_mean(evidence)
            log_weights = logsumexp(evidence + (np.log(learnt.shares) - totals)[:, None], axis=0)
            weights, worth = temper(log_weights, n / 5), effective_size(log_weights) / n
            patches = [replace(p, log_total=total) for p, total in zip(learnt.patches, totals, strict=True)]
            is_last = step == most - 1 or (step > 1 and (worth > _WELL_REHEARSED or before > worth > 0.1))
            if not is_last:
                patches = [self._relined(*each, included) for each in zip(patches, means, strict=True)]
            self.learnt = replace(
                learnt, patches=tuple(patches), chooser=learnt.chooser.refit(included, weights)
            )
            if is_last:
                break
            before = worth
        return space.join(np.zeros(len(space.core)), means[0], included), weights

    def learn(self, scores: Floats, weights: Floats, outsized: Floats, rng: np.random.Generator) -> None:
        matter = weights > 1e-2 / len(weights)
        scores, weights = scores[matter], weights[matter] / weights[matter].sum()
        owned = weights * normalise(self.log_responsibilities(scores), axis=0)
        claims = self.log_responsibilities(outsized).argmax(axis=0)
        patches = [
            self._moved(patch, scores, own, outsized[claims == k], rng, 1 / np.sum(weights**2))
            for k, (patch, own) in enumerate(zip(self.learnt.patches, owned, strict=True))
        ]
        shares = np.maximum(
            owned.sum(axis=1), [SMALLEST_SHARE if p.power == 1 else DEFENCE_SHARE for p in patches]
        )
        self.learnt = replace(self.learnt, patches=tuple(patches), shares=shares / shares.sum())
        rehearsed, chances = self.rehearse(2, rng)
        expected, found = chances @ self.space.included(rehearsed), weights @ self.space.included(scores)
        worth, lean = 1 / (np.sum(weights**2) + np.sum(chances**2)), self.learnt.lean
        variance = np.maximum(expected * (1 - expected), found * (1 - found))
        lean = lean + (worth * (found - expected) - _TRUST * lean) / (worth * variance + _TRUST)
        self.learnt = replace(self.learnt, lean=lean)
        self.rehearse(1, rng)

    def _moved(
        self,
        patch: Patch,
        scores: Floats,
        owned: Floats,
        outsized: Floats,
        rng: np.random.Generator,
        ess: float,
    ) -> Patch:
        """Refitted to the draws that it owns, of which all the patches have `ess` effective ones."""
        space, owned = self.space, owned + 1e-100
        weights = owned / owned.sum()
        if (worth := min(1 / np.sum(weights**2), 4 * ess * owned.sum())) < 3:
            return patch
        features, quadratic = self.surface.features(space, scores), patch.quadratic
        if worth > _FEWEST_TO_MOVE and patch.power == 1:
            quadratic = self.surface.expand(
                weights @ scores[:, space.core], weights @ features, quadratic.memo
            )
        step = patch.quadratic.shift(quadratic.centre)
        first, fitted = (replace(each, means=each.means + step) for each in (patch.first, patch.fitted))
        if len(space.core):
            beyond = outsized[:, space.core] - quadratic.shift(self.surface.features(space, outsized))
            fitted = regrown(fitted, scores[:, space.core] - quadratic.shift(features), weights, beyond, rng)
        return replace(patch, quadratic=quadratic, first=first, fitted=fitted)

    def _relined(self, patch: Patch, means: Floats, included: Flags) -> Patch:
        """With its line through where each coefficient lies when it is in. It moves one prior SD at most."""
        old, times_in = patch.line.middle, included[:, self.space.owner].sum(axis=0)
        middle = old + np.clip((means.sum(axis=0) - times_in * old) / (times_in + 1), -1, 1)
        return replace(patch, line=self.surface.line(self.space, middle, patch.quadratic, patch.line))

    def _given(self, included: Flags) -> list[GivenSubsets]:
        has = included[:, self.surface.owner], included[:, self.space.owner]
        return [
            GivenSubsets(p.power * p.quadratic.pull, p.power * p.quadratic.precision, p.line, *has)
            for p in self.learnt.patches
        ]

    def _log_shares(self, given: list[GivenSubsets]) -> Floats:
        """Each patch's log probability given each subset, (patches, S)."""
        totals = np.log(self.learnt.shares) - [patch.log_total for patch in self.learnt.patches]
        joint = np.array([each.log_evidence for each in given]) + totals[:, None]
        return joint - logsumexp(joint, axis=0)

    def _log_densities(self, scores: Floats, features: Floats, given: list[GivenSubsets]) -> Floats:
        """Of each patch and the scores together, given the subset."""
        core, coefficients = scores[:, self.space.core], scores[:, self.space.coefficients]
        return self._log_shares(given) + [
            each.logpdf(coefficients) + patch.core.logpdf(core - patch.quadratic.shift(features))
            for patch, each in zip(self.learnt.patches, given, strict=True)
        ]

    def _log_ratio(self, scores: Floats, features: Floats, given: list[GivenSubsets]) -> Floats:
        density = logsumexp(self._log_densities(scores, features, given), axis=0)
        subsets = self.learnt.chooser.log_probability(self.space.included(scores))
        return self.space.log_prior(scores) - density - subsets

    def log_responsibilities(self, scores: Floats) -> Floats:
        """The chance that each patch made each draw, (patches, S), not normalised."""
        space = self.space
        parts = [
            self._log_densities(part, self.surface.features(space, part), self._given(space.included(part)))
            for part in _chunks(scores)
        ]
        return np.hstack(parts)


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) // _CHUNK + 1)
