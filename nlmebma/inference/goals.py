"""How precise a candidate's results must be, and how much may be spent on them."""

from dataclasses import dataclass

import numpy as np

from nlmebma.model.model import Model

#: A standard error of 0.05 in a log evidence moves a weight by 0.02 at most, far less than the priors do.
DEFAULT_SE = 0.05
#: The cost of a given error grows with the square of the study, so between these sizes it may double.
_LARGE_STUDIES = (400, 1200)
#: Evaluations of the study that one effective draw may cost. The hardest known posteriors take about that.
_PRICE_OF_A_DRAW = 4500
#: The variants' share of that is this many records over the study's, within limits: a few seconds' work.
_RECORDS_IN_VARIANTS, _VARIANTS_SHARE = 18, (1 / 90, 1 / 16)
_PRICE_OF_A_SOLVER = 10  # for each record, against a closed form
#: This takes 10,000 effective draws, each of which keeps every subject's effects.
_FINEST_INCLUSION = 0.005
#: Past the budget of a study with this many records, about a minute's work, an inclusion probability may have
#: this many times the error. That more than halves the work.
_RECORDS_IN_INCLUSION, _DEAR_INCLUSION = 400, 1.5


@dataclass(frozen=True)
class Goal:
    """Errors are Monte Carlo standard errors on the log scale."""

    name: str
    se: float  # of the evidence
    ess: float
    rhat: float
    variant_se: float  # of a subject's leave-one-out score, and of the evidence under another prior
    loso_total_se: float

    @classmethod
    def full(cls, n_subjects: int, precision: float | None = None) -> "Goal":
        """For a candidate that carries weight."""
        se = precision or float(np.interp(n_subjects, _LARGE_STUDIES, (DEFAULT_SE, 2 * DEFAULT_SE)))
        return cls("full", se, ess=400, rhat=1.01, variant_se=2 * se, loso_total_se=4 * se)

    @classmethod
    def light(cls) -> "Goal":
        """For one that must only be shown to carry none."""
        return cls("light", se=0.25, ess=100, rhat=1.05, variant_se=0.35, loso_total_se=np.inf)

    @property
    def inclusion_se(self) -> float:
        """Of the probability that a family's effect is in: 0.01 by default, as for a weight."""
        return max(self.se / 5, _FINEST_INCLUSION)

    @property
    def budget(self) -> float:
        """Evaluations of the study for the posterior and evidence. Counting them keeps results exact."""
        return _PRICE_OF_A_DRAW * max(self.ess, self.se**-2)

    def variant_budget(self, model: Model) -> float:
        """The same for leave-one-out, and for sensitivity: less where evaluations are dear, as they only
        qualify the weights."""
        return self.budget * float(np.clip(_RECORDS_IN_VARIANTS / _price(model), *_VARIANTS_SHARE))

    def inclusion_se_after(self, spent: float, model: Model) -> float:
        """What will do for an inclusion probability, once this many evaluations have been spent."""
        is_dear = spent * _price(model) > _RECORDS_IN_INCLUSION * self.budget
        return self.inclusion_se * (_DEAR_INCLUSION if is_dear else 1)


def _price(model: Model) -> int:
    """Of one evaluation of the study, in records."""
    return len(model.records.events) * (1 if model.candidate.structure.has_gradients else _PRICE_OF_A_SOLVER)
