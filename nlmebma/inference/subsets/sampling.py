"""A family's draws: weighted ones for its evidence, and those redrawn from them for its subsets."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nlmebma.arrays import Floats
from nlmebma.inference.diagnostics import as_posterior
from nlmebma.inference.likelihood import StudyLikelihood
from nlmebma.inference.results import Posterior
from nlmebma.inference.subsets.proposal import FamilyProposal
from nlmebma.inference.subsets.redrawing import Redrawn, redraw
from nlmebma.inference.subsets.space import FamilySpace
from nlmebma.inference.weighted import Sample
from nlmebma.stats.psis import effective_size, enlarged_error, normalise, pareto_k

#: A sample that has to grow does so by this much more, since every attempt is redrawn whole.
_MARGIN = 1.1

#: From scores, the log of another prior over the family's own.
Tilt = Callable[[Floats], Floats]


def as_written(scores: Floats) -> Floats:
    return np.zeros(len(scores))


@dataclass(frozen=True, eq=False)
class FamilyDraws:
    """Two samples of one posterior."""

    weighted: Sample
    redrawn: Redrawn

    def tilted(self, tilt: Tilt) -> Sample:
        return replace(self.weighted, log_weights=self.weighted.log_weights + tilt(self.weighted.scores))

    def inclusion(self, space: FamilySpace, tilt: Tilt = as_written) -> pd.DataFrame:
        """Each effect's probability and its error, which is never less than one effective draw's worth."""
        sample, scores = self.tilted(tilt), self.redrawn.scores
        weights, included = normalise(tilt(scores)), space.included(scores)
        probability = np.clip(weights @ included, 0, 1)
        first = np.flatnonzero(np.diff(self.redrawn.origin, prepend=-1))
        plain = np.linalg.norm(np.add.reduceat(weights[:, None] * (included - probability), first), axis=0)
        shape = pareto_k(sample.log_weights)
        se = np.clip([enlarged_error(each, sample.log_weights, shape) for each in plain], 1 / sample.ess, 0.5)
        return pd.DataFrame({"effect": space.subsets.names, "probability": probability, "se": se})

    def posterior(self, space: FamilySpace) -> Posterior:
        """Its ESS is that of the origins, which the effects' coefficients exceed."""
        draws = self.redrawn
        ess = min(self.weighted.ess, effective_size(np.log(np.unique_counts(draws.origin).counts)))
        posterior = as_posterior(
            space.candidate, "importance", 1, space.values(draws.scores), draws.effects, ess
        )
        return replace(posterior, log_likelihood=draws.log_likelihood, included=space.included(draws.scores))


@dataclass(eq=False)
class FamilySampler:
    """Draws until `shortfall` is met, and the inclusion probabilities have an error of `se`."""

    likelihood: StudyLikelihood
    proposal: FamilyProposal
    shortfall: Callable[[Sample], float]
    se: float
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._draws: FamilyDraws | None = None
        self._spread = (
            0.0  # the largest error, in those of a mean of unit variance, as the last redrawing showed
        )

    def lacking(self, sample: Sample) -> float:
        """The factor by which a sample must still grow. It is redrawn only when that may be enough."""
        unit = enlarged_error(sample.ess**-0.5, sample.log_weights, pareto_k(sample.log_weights))
        if (factor := max(self.shortfall(sample), _MARGIN * (self._spread * unit / self.se) ** 2)) > 1:
            return factor
        worst = self.draws(sample).inclusion(self.proposal.space)["se"].max()
        self._spread = worst / unit
        return (worst / self.se) ** 2 * (1 if worst <= self.se else _MARGIN)

    def draws(self, sample: Sample) -> FamilyDraws:
        if self._draws is None or self._draws.weighted is not sample:
            redrawn = redraw(self.likelihood, self.proposal, sample, self.se**-2, self.rng)
            self._draws = FamilyDraws(sample, redrawn)
        return self._draws
