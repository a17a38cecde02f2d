"""Weighted population draws that keep each subject's likelihood, so that they can serve other targets."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.inference.change import Change
from nlmebma.inference.integral import Integral
from nlmebma.inference.space import Space, log_prior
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

    def log_weights_under(self, change: Change, space: Space) -> Floats:
        """The same, for a neighbouring posterior."""
        weights = self.log_weights + change.log_prior_ratio(space, self.scores)
        return weights if change.without is None else weights - self.log_likelihood[:, change.without]
