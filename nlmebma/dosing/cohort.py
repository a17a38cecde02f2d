"""Subjects who are drawn once, given their samples, and can then be given any doses."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from nlmebma.arrays import Floats, Ints
from nlmebma.dosing.windows import window_metrics
from nlmebma.inference.threads import in_chunks
from nlmebma.model.model import Model, Rows
from nlmebma.model.stan_data import subject_occasions
from nlmebma.prediction.effects import Effects, draw_effects
from nlmebma.prediction.job import Job
from nlmebma.prediction.population import refuse_failures, stratified_normal
from nlmebma.prediction.weighing import Weighing, weigh
from nlmebma.records.records import Records
from nlmebma.stats.mixture import Mixture

_NEXT = "next occasion"


class Cohort:
    """One of a job's groups under every candidate. Regimens share the draws, so differences are not noise."""

    def __init__(self, job: Job, subjects: Ints) -> None:
        self.job, self.subjects = job, subjects
        self.records = job.records.select(subjects)
        self.populations = list(job.populations(subjects).values())
        self.effects = in_chunks(
            lambda p: draw_effects(job, p, subjects, Model(p.candidate, self.records)),
            self.populations,
            job.ensemble.cores,
        )
        self._with_occasion: dict[tuple[int, str], Floats] = {}

    def weighing(self, rows: int) -> Weighing:
        """The candidates' weights, repeated for so many rows."""
        supports, surprises = [[e.support] for e in self.effects], [e.surprise for e in self.effects]
        return weigh(self.job, self.subjects, supports, surprises, rows)

    @cached_property
    def weights(self) -> Floats:
        """The weight of each candidate."""
        return self.weighing(1).weights[:, 0]

    def mean(self, values: np.ndarray) -> float:
        """The average of one patient's (candidates, draws) values."""
        return float(self.weights @ values.mean(axis=1))

    def quantiles(self, values: Floats, *shares: float) -> list[float]:
        """Their quantiles."""
        mixture = Mixture(list(values), self.weights)
        return [float(mixture.quantile(share)) for share in shares]

    def exposure(
        self,
        k: int,
        future: Records,
        window: Ints,
        threshold: float = np.inf,
        draws: Ints | slice = slice(None),
    ) -> Floats:
        """Candidate k's (draws, subjects, exposure metrics) between (subjects, 2) rows of a course."""
        model = Model(self.populations[k].candidate, future, (window[:, 0], window[:, 1]))
        return self._exposure_in(k, model, threshold, draws)

    def probed(self, k: int, future: Records, marks: Ints) -> tuple[Floats, Floats]:
        """One patient's `exposure` between the first two marks, and the predictions at the rest."""
        model = Model(self.populations[k].candidate, future, (marks[:, 0], marks[:, 1])).only(marks[0, 2:])
        return self._exposure_in(k, model, np.inf, slice(None)), self._rows_in(k, model, _NEXT).prediction

    def _exposure_in(self, k: int, model: Model, threshold: float, draws: Ints | slice) -> Floats:
        effects = self._effects_in(k, model, _NEXT)
        chosen = replace(effects, index=effects.index[draws], z=effects.z[draws])
        return window_metrics(self.populations[k], model, chosen, threshold, self.job.endpoint)

    def rows(self, k: int, future: Records, marks: Ints, occasion: str = _NEXT) -> tuple[Rows, Model]:
        """Candidate k's (draws, marks) predictions, with the model whose rows those are.

        New occasions have the same effects only if they are given the same name.
        """
        if len(future.endpoints) > 1:
            future = future.overwritten(marks, endpoint=self.job.endpoint)
        model = Model(self.populations[k].candidate, future).only(marks)
        return self._rows_in(k, model, occasion), model

    def _rows_in(self, k: int, model: Model, occasion: str) -> Rows:
        effects = self._effects_in(k, model, occasion)
        rows = Rows(*self.populations[k].evaluate(model.simulate, effects.index, effects.z, len(model.rows)))
        refuse_failures(model, model.rows[~np.isfinite(rows.prediction).all(axis=0)])
        return rows

    def concentrations(self, future: Records, marks: Ints) -> Floats:
        """The (candidates, draws, marks) predictions, without residual error."""
        return np.array([self.rows(k, future, marks)[0].prediction for k in range(len(self.effects))])

    def _effects_in(self, k: int, model: Model, occasion: str) -> Effects:
        """The drawn effects, with those of one more occasion if the model has it."""
        population, effects = self.populations[k], self.effects[k]
        if model.n_effects == effects.z.shape[2]:
            return effects
        if (k, occasion) not in self._with_occasion:
            own, each = len(population.candidate.random), len(population.candidate.iov)
            z = np.pad(effects.z, ((0, 0), (0, 0), (0, each)))
            for i, known in enumerate(own + each * subject_occasions(self.records)):
                rng = population.generator(self.records.ids[i], occasion)
                z[:, i, known : known + each] = stratified_normal(len(z), each, rng) * (
                    self.job.level != "typical"
                )
            self._with_occasion[k, occasion] = z
        return replace(effects, z=self._with_occasion[k, occasion])
