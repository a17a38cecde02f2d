"""Evidence without each subject, and under other priors: by reweighting, or a refit where that fails."""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from nlmebma.errors import UntrustworthyError
from nlmebma.inference.adaptive import Adaptation
from nlmebma.inference.change import Change
from nlmebma.inference.inner import log_mean
from nlmebma.inference.integral import Integral
from nlmebma.inference.pilot import Surface
from nlmebma.inference.results import LOSO_COLUMNS, SENSITIVITY_COLUMNS, Evidence
from nlmebma.inference.sample import Sample
from nlmebma.inference.search import Regions, search
from nlmebma.inference.space import Space
from nlmebma.model.model import Model
from nlmebma.spec.priors import Prior
from nlmebma.stats.proposals import StudentMixture
from nlmebma.stats.psis import normalise, temper, weight_tail

_PRIOR_SE = 0.07
_SUBJECT_SE = 0.05
_SUBJECT_SE_IF_HARD = 0.12  # under a posterior with several regions, whose refits cost ten times as much
_TOTAL_SE = 0.1  # of the subjects' sum, above which a wider sample is drawn for all of them
_WIDER_DRAWS = 4000
#: A posterior SD, in scores, from which a wider prior puts real mass where no draw has been.
_WEAKLY_INFORMED = 0.45
_BUDGET = 30_000  # population draws for one refit


class Shift(NamedTuple):
    """How far a change moves the log evidence."""

    amount: float
    se: float
    pareto_k: float
    method: str


@dataclass(frozen=True, eq=False)
class Neighbours:
    """A finished fit's weighted draws, and what is needed to draw more."""

    integral: Integral
    regions: Regions
    sample: Sample
    evidence: Evidence

    def leave_one_out(self, rng: np.random.Generator) -> pd.DataFrame:
        """Each subject's log density given all the others."""
        model = self.integral.model
        hard = len(self.regions.beyond_main()) > 1
        wanted, sample = (_SUBJECT_SE_IF_HARD if hard else _SUBJECT_SE), self.sample
        errors = normalise(sample.log_weights - sample.log_likelihood.T) - normalise(sample.log_weights)
        if self.evidence.method == "bridge" and np.linalg.norm(errors) > _TOTAL_SE:
            around = StudentMixture.around(sample.scores, normalise(sample.log_weights))
            sample = Sample.draw(self.integral, around.widened(), _WIDER_DRAWS, rng)
        rows = []
        for i, (name, stream) in enumerate(zip(model.records.ids, rng.spawn(model.n_subjects), strict=True)):
            shift = self._shift(Change(without=i), sample, wanted, stream)
            if np.isnan(shift.amount):
                raise UntrustworthyError(
                    f"{model.candidate.name}: the fit without subject {name} did not settle, so that subject "
                    "has no leave-one-out score. Check their records, or give narrower priors to the "
                    "parameters that they alone inform."
                )
            rows.append((name, -shift.amount, shift.se, shift.pareto_k, shift.method))
        return pd.DataFrame(rows, columns=LOSO_COLUMNS)

    def prior_sensitivity(self, rng: np.random.Generator) -> pd.DataFrame:
        """The log evidence with each prior of the analysis file at half and at twice its spread."""
        entries = [parameter.entry for parameter in self.integral.model.candidate.estimated]
        moments = StudentMixture.around(self.sample.scores, normalise(self.sample.log_weights))
        weak = moments.shapes[0].diagonal() > _WEAKLY_INFORMED**2
        rows = []
        for entry, spread in product(dict.fromkeys(entries), (0.5, 2.0)):
            asked = [(k, p.with_spread(spread)) for k, p in enumerate(self.integral.space.priors)]
            changed = {k: prior for k, prior in asked if entries[k] == entry and prior is not None}
            if len(changed) < entries.count(entry):
                continue
            if spread > 1 and weak[list(changed)].any():
                shift = self._afresh(changed, rng.spawn(1)[0])
            else:
                shift = self._shift(Change(priors=changed), self.sample, _PRIOR_SE, rng.spawn(1)[0])
            se = np.hypot(shift.se, self.evidence.se if shift.method == "reweighted" else 0)
            rows.append((entry, spread, self.evidence.log_evidence + shift.amount, se, shift.method))
        return pd.DataFrame(rows, columns=SENSITIVITY_COLUMNS)

    def _shift(self, change: Change, sample: Sample, wanted: float, rng: np.random.Generator) -> Shift:
        integral, space = self.integral, self.integral.space
        log_weights = sample.log_weights
        changed = sample.log_weights_under(change, space)
        tail = weight_tail(changed)
        se = float(np.linalg.norm(normalise(changed) - normalise(log_weights)))
        tilt = change.log_prior_ratio(space, np.array([pilot.scores for pilot in self.regions.pilots]))
        if se <= wanted and tail.is_safe and not self.regions.raises_a_region(tilt):
            return Shift(float(log_mean(changed) - log_mean(log_weights)), se, tail.pareto_k, "reweighted")

        # Every region moves with the change, and the draws alone would show that only for the largest.
        regions = self.regions.moved(Surface(integral.model, space, integral.cores, change=change))
        around = StudentMixture.around(sample.scores, temper(changed, 100))
        start = StudentMixture.blend([regions.proposal(), around], [2, 1])
        return self._refitted(Adaptation(integral, change, start, _BUDGET, rng), wanted)

    def _afresh(self, priors: dict[int, Prior], rng: np.random.Generator) -> Shift:
        """Search anew under these priors, which may open regions far beyond any that is known."""
        old = self.integral
        table = list(old.model.candidate.parameters)
        for coordinate, prior in priors.items():
            table[old.space.slots[coordinate]] = replace(table[old.space.slots[coordinate]], prior=prior)
        candidate = replace(old.model.candidate, parameters=tuple(table))
        model, space = Model(candidate, old.model.records), Space(candidate)
        regions = search(model, space, old.cores)
        integral = Integral(model, space, regions.pilots, old.points, old.adapted, old.cores)
        return self._refitted(Adaptation(integral, Change(), regions.proposal(), _BUDGET, rng), _PRIOR_SE)

    def _refitted(self, adaptation: Adaptation, wanted: float) -> Shift:
        adaptation.explore(10 * self.integral.space.size)
        estimate = adaptation.estimate(wanted**-2)
        settled = estimate.is_settled((2 * wanted) ** -2)
        return Shift(
            estimate.log_evidence - self.evidence.log_evidence if settled else np.nan,
            float(np.hypot(estimate.se, self.evidence.se)),
            estimate.tail.pareto_k,
            "refitted",
        )
