"""A neighbouring posterior: without one subject, or under other priors."""

from dataclasses import dataclass, field

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.inference.space import Space
from nlmebma.spec.priors import Prior


@dataclass(frozen=True, eq=False)
class Change:
    """By default, no change. Scores stay those of the original priors."""

    without: int | None = None
    priors: dict[int, Prior] = field(default_factory=dict)  # by coordinate

    def log_prior_ratio(self, space: Space, scores: Floats) -> Floats:
        ratio = np.zeros(len(scores))
        for coordinate, new in self.priors.items():
            old = space.priors[coordinate]
            value = old.from_score(scores[:, coordinate])
            ratio += new.logpdf(value) - np.maximum(old.logpdf(value), -1e300)
        return ratio
