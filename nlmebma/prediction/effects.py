"""The prediction levels, as ways of choosing population draws and random effects."""

from dataclasses import dataclass, field

import numpy as np

from nlmebma.arrays import Floats, Ints
from nlmebma.model.model import Model
from nlmebma.prediction.conditioning import Conditioner
from nlmebma.prediction.job import Job
from nlmebma.prediction.population import Population, spread_over, stratified_normal
from nlmebma.prediction.weighing import Support
from nlmebma.records.records import Records
from nlmebma.records.refusals import labels
from nlmebma.subjects.prefixes import Prefixes


@dataclass(frozen=True, eq=False)
class Effects:
    """Equally weighted draws of a group of subjects."""

    index: Ints  # (draws,) the population draw
    z: Floats  # (draws, subjects, effects)
    support: Support
    surprise: Floats = field(default_factory=lambda: np.empty(0))  # of each conditioning sample


def draw_effects(job: Job, population: Population, subjects: Ints, model: Model) -> Effects:
    """Draw one of the job's groups at its level; `model` holds those subjects, perhaps with rows added.

    A forecast gives the subject after their last sample.
    """
    if job.level == "typical":
        z = np.zeros((job.draws, model.n_subjects, model.n_effects))
        index = spread_over(len(population.values), job.draws)
        return Effects(index, z, Support(min(job.draws, population.ess)))
    if job.level == "fitted":
        return _fitted(job, population, model)
    if not job.samples_used[subjects].any():
        return new_effects(job, population, model)
    return each_conditioned(job, population, subjects, model)[0][1]


def new_effects(job: Job, population: Population, model: Model) -> Effects:
    """Unseen subjects."""
    z = np.zeros((job.draws, model.n_subjects, model.n_effects))
    for i, (subject, own) in enumerate(zip(model.records.ids, model.subject_effects, strict=True)):
        z[:, i, :own] = stratified_normal(job.draws, own, population.generator(subject, "effects"))
    return Effects(spread_over(len(population.values), job.draws), z, Support(job.draws))


def each_conditioned(
    job: Job, population: Population, subjects: Ints, model: Model
) -> list[tuple[Model, Effects]]:
    """Each of a group's subjects alone, given all their samples, if they have any.

    They are conditioned on the file's own rows, so that rows added for output cost and change nothing.
    """
    first, last = job.records.starts[[subjects[0], subjects[-1] + 1]]
    alone = [model] if len(subjects) == 1 else [model.subset([i]) for i in range(len(subjects))]
    if len(model.records.events) != last - first:
        model = Model(population.candidate, job.records.select(subjects))
    prefixes = Prefixes(model.only(np.flatnonzero(job.conditioning[first:last])))
    conditioner = Conditioner(population, prefixes, job.draws, job.draws)
    surprise, effects = conditioner.surprise(), {}
    for stage in conditioner.stages(np.flatnonzero(np.diff(prefixes.subject, append=-1))):
        i = int(prefixes.subject[stage.prefix])
        own = surprise[prefixes.model.observed_subject == i]
        effects[i] = Effects(stage.index, stage.z[:, None], stage.support, own)
    return [(own, effects.get(i) or new_effects(job, population, own)) for i, own in enumerate(alone)]


def _fitted(job: Job, population: Population, model: Model) -> Effects:
    """Training subjects. An occasion that the training data lack is a new one."""
    train, stored = job.ensemble.train, population.posterior.effects
    assert train is not None
    own, per_occasion = len(population.candidate.random), len(population.candidate.iov)
    kept = spread_over(len(stored), job.draws)
    z = new_effects(job, population, model).z
    for i, subject in enumerate(model.records.ids):
        known = train.ids.index(subject)
        draws = stored[kept, known]
        z[:, i, :own] = draws[:, :own]
        if per_occasion:
            seen = _occasions(train, known)
            for at, occasion in enumerate(_occasions(model.records, i)):
                if occasion in seen:
                    columns = own + np.arange(per_occasion)
                    z[:, i, columns + at * per_occasion] = draws[
                        :, columns + seen.index(occasion) * per_occasion
                    ]
    index = np.zeros_like(kept) if population.is_fixed else kept
    return Effects(index, z, Support(min(job.draws, len(stored), population.ess)))


def _occasions(records: Records, subject: int) -> list[str]:
    """A subject's occasions as their file labels them, in order of first appearance."""
    if records.occasions is None:
        return [""]
    return list(dict.fromkeys(labels(records.occasions.iloc[slice(*records.starts[subject : subject + 2])])))
