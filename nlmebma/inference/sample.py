"""Weighted population draws that keep each subject's likelihood, so that they can serve other targets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.inference.integral import Integral
from nlmebma.inference.space import Space, log_prior
from nlmebma.spec.priors import Prior
from nlmebma.stats.proposals import StudentMixture

#: The evidence is refined until its standard error is below this.
LARGEST_SE = 0.03


@dataclass(frozen=True, eq=False)
class Sample:
    """Draws of the scores from a known density."""

    scores: Floats  # (S, D)
    log_likelihood: Floats  # (S, N)
    effects: Floats  # (S, N, d)
    log_proposal: Floats  # (S,)

    @classmethod
    def draw(cls, integral: Integral, proposal: StudentMixture, n: int, rng: np.random.Generator) -> "Sample":
        scores = proposal.draw(n, rng)
        return cls(scores, *integral(scores, rng), proposal.logpdf(scores))

    @classmethod
    def join(cls, samples: Sequence["Sample"]) -> "Sample":
        return cls(*(np.concatenate([getattr(s, part.name) for s in samples]) for part in fields(cls)))

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def log_weights(self) -> Floats:
        """Posterior over proposal. Their mean estimates the evidence."""
        return log_prior(self.scores) + self.log_likelihood.sum(axis=1) - self.log_proposal


@dataclass(frozen=True, eq=False)
class Change:
    """A neighbouring posterior: without one subject, or under other priors. By default, no change."""

    without: int | None = None
    priors: dict[int, Prior] = field(default_factory=dict)  # by coordinate

    def log_prior_ratio(self, space: Space, scores: Floats) -> Floats:
        ratio = np.zeros(len(scores))
        for coordinate, new in self.priors.items():
            old = space.priors[coordinate]
            value = old.from_score(scores[:, coordinate])
            ratio += new.logpdf(value) - np.maximum(old.logpdf(value), -1e300)
        return ratio

    def log_ratio(self, space: Space, sample: Sample) -> Floats:
        """What the change adds to each draw's log weight."""
        ratio = self.log_prior_ratio(space, sample.scores)
        return ratio if self.without is None else ratio - sample.log_likelihood[:, self.without]
