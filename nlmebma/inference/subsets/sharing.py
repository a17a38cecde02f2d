"""Subsets that are candidates of their own start from one rough fit of their whole family."""

from dataclasses import dataclass

import numpy as np

from nlmebma.arrays import Ints
from nlmebma.inference.climbing import Peak
from nlmebma.inference.likelihood import StudyLikelihood
from nlmebma.inference.prior_scores import log_prior
from nlmebma.inference.search import Regions
from nlmebma.inference.subsets.given_subset import GivenSubsets
from nlmebma.inference.subsets.patches import Patch
from nlmebma.inference.subsets.space import FamilySpace
from nlmebma.subjects.integral import Allotment


@dataclass(frozen=True, eq=False)
class Shared:
    """What a family has found out: where the modes are, and how each subject is best integrated."""

    patches: tuple[Patch, ...]
    feature_owner: Ints
    allotment: Allotment
    seconds: tuple[float, float] = (0.0, 0.0)  # CPU and wall, for each subset

    def regions(self, subset: StudyLikelihood) -> Regions:
        """Where the family expects one subset's posterior."""
        candidate = subset.model.candidate
        assert candidate.family is not None
        space = FamilySpace(candidate.family)
        included = np.isin(space.subsets.names, [effect.name for effect in candidate.effects])
        order = [space.names[k] for k in (*space.core, *space.coefficients)]
        own, peaks = [order.index(name) for name in subset.space.names], []
        for patch in self.patches:
            quadratic, line, has_feature = patch.quadratic, patch.line, included[self.feature_owner]
            has_score = included[space.owner]
            given = GivenSubsets(
                quadratic.pull, quadratic.precision, line, has_feature[None], has_score[None]
            )
            middle, slope = given.means()[0], line.slope * has_score
            shift = quadratic.shift(has_feature * line.offset + slope @ middle)
            follows = np.vstack([quadratic.shear @ slope, np.eye(len(middle))])
            spread = follows @ np.linalg.solve(
                np.eye(len(middle)) + slope.T @ quadratic.precision @ slope, follows.T
            )
            for mean, shape in zip(patch.fitted.means, patch.fitted.shapes, strict=True):
                scores = np.append(mean + shift, middle)[own]
                covariance = (spread + np.pad(shape, (0, len(middle))))[np.ix_(own, own)]
                terms, memos = subset.settle(scores[None], quadratic.memo[None])
                height = float(terms.sum() + log_prior(scores))
                peaks.append(Peak(scores, covariance, height, memos[0], np.full(len(own), np.nan)))
        return Regions(tuple(sorted(peaks, key=lambda peak: -peak.height)))
