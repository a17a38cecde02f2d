"""Finds where a family's posterior lies: ordinary climbs of the core, with the effects held at their mean.

A family's `Regions` are over the probe's scores. Each peak's covariance is the core's, given the features.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from nlmebma.arrays import Floats
from nlmebma.inference.climbing import Peak, climb, measure
from nlmebma.inference.hopeless import refuse_impossible
from nlmebma.inference.prior_scores import log_prior
from nlmebma.inference.search import REAL_MASS, Regions, first_peaks, search
from nlmebma.inference.subsets.patches import Patch
from nlmebma.inference.subsets.proposal import SMALLEST_SHARE, FamilyProposal
from nlmebma.inference.subsets.space import FamilySpace
from nlmebma.inference.subsets.surface import Surface
from nlmebma.stats.proposals import StudentMixture

_MOST_MOVES = 8
MOST_REHEARSALS = 25
_STEPS = np.array([1, 0.5, 0.25, 0.1, 0])
#: The mean is not the peak, so a step towards it may lose this much log density.
_TOLERATED_LOSS = 3.0
_ARRIVED = 2.0  # the squared length of a step, in posterior SDs
_MOST_PATCHES = 8
_MOST_FAINT = 2  # modes with next to no mass, which another prior may revive
#: The main region has a second patch, with the likelihood to this power, and this share of its draws.
_DEFENCE = (0.6, 0.2)


def first_regions(space: FamilySpace, surface: Surface, rng: np.random.Generator) -> Regions:
    """From each peak of the model with no optional effect, follow the effects in."""
    likelihood = surface.held_at(nothing := np.zeros(len(surface.owner)))
    bare = first_peaks(likelihood)
    refuse_impossible(likelihood, bare)
    found = [_followed(space, surface, peak, nothing, rng) for peak in bare.peaks]
    return Regions(tuple(sorted(found, key=lambda peak: -peak.log_mass)))


def all_regions(space: FamilySpace, surface: Surface, first: Regions) -> Regions:
    """With the ridges and further modes around each first peak that has real mass, at its own features."""
    if not len(space.core):
        return first
    peaks = []
    for origin in first.peaks:
        features, found = origin.scores[len(space.core) :], Regions((core_of(origin, space),))
        if origin.log_mass > first.main.log_mass - REAL_MASS:
            found = search(surface.held_at(features), found)
        peaks += [_with_features(peak, features) for peak in found.peaks]
    return Regions(tuple(peaks))


def first_proposal(
    space: FamilySpace, surface: Surface, regions: Regions, rng: np.random.Generator
) -> FamilyProposal:
    """A patch for each of the largest regions. Any other that is worth visiting joins the nearest."""
    size, visited = len(space.core), regions.proposal()
    peaks = [min(regions.peaks, key=lambda peak: peak.distance(mean)) for mean in visited.means]
    centres = [peaks[k] for k in np.argsort(-visited.shares, kind="stable")[:_MOST_PATCHES]]
    nearest = np.argmin([[centre.distance(mean) for mean in visited.means] for centre in centres], axis=0)
    patches, shares = [], []
    for k in np.unique(nearest):
        patch, own = (
            _patch(space, surface, core_of(centres[k], space), centres[k].scores[size:]),
            nearest == k,
        )
        shares.append(visited.shares[own].sum())
        means = visited.means[own, :size] - patch.quadratic.shift(visited.means[own, size:])
        core = StudentMixture(visited.shares[own] / shares[-1], means, visited.shapes[own, :size, :size])
        patches.append(replace(patch, first=core, fitted=core))
    faint = [peak for peak in regions.peaks if peak.is_free and peak not in peaks][:_MOST_FAINT]
    patches += [_patch(space, surface, core_of(peak, space), peak.scores[size:]) for peak in faint]
    patches.append(replace(patches[0], power=_DEFENCE[0], fitted=patches[0].fitted.scaled(1 / _DEFENCE[0])))
    weights = np.r_[shares, [SMALLEST_SHARE] * len(faint), _DEFENCE[1] * shares[0]]
    proposal = FamilyProposal.at(space, surface, patches, weights / weights.sum())
    proposal.rehearse(MOST_REHEARSALS, rng)
    return proposal


def core_of(peak: Peak, space: FamilySpace) -> Peak:
    """The same peak, over the core scores alone."""
    own = slice(len(space.core))
    return replace(
        peak, scores=peak.scores[own], covariance=peak.covariance[own, own], tether=peak.tether[own]
    )


def _with_features(peak: Peak, features: Floats) -> Peak:
    return replace(
        peak,
        scores=np.append(peak.scores, features),
        covariance=block_diag(peak.covariance, np.eye(len(features))),
        tether=np.append(peak.tether, np.full(len(features), np.nan)),
    )


def _patch(space: FamilySpace, surface: Surface, peak: Peak, features: Floats) -> Patch:
    core = StudentMixture(np.ones(1), peak.scores[None], peak.covariance[None])
    line = surface.line(space, np.zeros(len(space.coefficients)))
    return Patch(surface.expand(peak.scores, features, peak.memo), 1.0, core, core, line)


def _followed(
    space: FamilySpace, surface: Surface, peak: Peak, features: Floats, rng: np.random.Generator
) -> Peak:
    """Move the features to their mean under the quadratic and climb the core, in turn."""
    proposal = FamilyProposal.at(space, surface, [_patch(space, surface, peak, features)], np.ones(1))
    for _ in range(_MOST_MOVES):
        scores, weights = proposal.rehearse(MOST_REHEARSALS, rng)
        (patch,) = proposal.learnt.patches
        step = weights @ surface.features(space, scores) - features
        tried = features + np.outer(_STEPS, step)
        cores = peak.scores + patch.quadratic.shift(tried)
        terms, memos = surface.probe.settle(
            np.hstack([cores, tried]), np.repeat(peak.memo[None], len(tried), 0)
        )
        heights = terms.sum(axis=1) + log_prior(cores)
        best = np.argmax(heights > heights.max() - _TOLERATED_LOSS)
        features, peak = tried[best], replace(peak, height=heights[best], memo=memos[best])
        if len(space.core):
            (peak,) = climb(surface.held_at(features), cores[[best]], memos[[best]])
        if _STEPS[best] ** 2 * step @ patch.quadratic.precision @ step < _ARRIVED:
            break
        patch = replace(patch, quadratic=surface.expand(peak.scores, features, peak.memo))
        proposal.learnt = replace(proposal.learnt, patches=(patch,))
    return _with_features(measure(surface.held_at(features), peak) if len(space.core) else peak, features)
