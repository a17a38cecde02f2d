"""One candidate's draws of the exposure within each subject's window."""

from typing import NamedTuple

import numpy as np

from nlmebma.arrays import Floats, Ints
from nlmebma.model.model import Model
from nlmebma.prediction.effects import Effects, draw_effects, each_conditioned
from nlmebma.prediction.job import Job
from nlmebma.prediction.means import population_means
from nlmebma.prediction.population import Population, refuse_failures, spread_over
from nlmebma.prediction.weighing import Support
from nlmebma.stats.explained import variance_explained


class Windows(NamedTuple):
    """A group's exposures. All but the first run through the subjects, and their metrics or samples."""

    values: Floats  # (draws, subjects, metrics)
    supports: list[Support]
    surprise: Floats  # of each sample
    between: Floats  # the variance that lies between a family's models


def window_metrics(
    population: Population, model: Model, effects: Effects, threshold: float = np.inf, endpoint: int = 0
) -> Floats:
    """The (draws, subjects, METRICS) of a model that has windows."""
    [values] = population.evaluate(
        lambda values, z: (model.exposure(values, z, threshold, endpoint),),
        effects.index,
        effects.z,
        8 * model.n_subjects,
    )
    refuse_failures(model, model.records.starts[:-1][~np.isfinite(values).all(axis=(0, 2))])
    return values


def draw_windows(
    job: Job, population: Population, subjects: Ints, model: Model, threshold: float | None
) -> Windows:
    """At the job's level. Time above a threshold is left out if there is none."""
    limit, kept = (np.inf, np.s_[..., :-1]) if threshold is None else (threshold, np.s_[..., :])

    def finished(values: Floats, index: Ints, supports: list[Support], surprise: Floats) -> Windows:
        included, flat = population.posterior.included, values.reshape(job.draws, -1)
        between = np.zeros(flat.shape[1]) if included is None else variance_explained(included[index], flat)
        return Windows(values, supports, surprise, between)

    def mean(alone: Model) -> Windows:
        means, supports = population_means(
            job,
            population,
            alone,
            lambda values, z: alone.exposure(values, z, limit, job.endpoint)[:, :, 0][kept],
        )
        refuse_failures(alone, np.flatnonzero([not np.isfinite(means).all()]))
        return finished(means[:, None], spread_over(len(population.values), job.draws), supports, np.empty(0))

    def drawn(own: Model, effects: Effects) -> Windows:
        values = window_metrics(population, own, effects, limit, job.endpoint)[kept]
        return finished(values, effects.index, [effects.support] * values[0].size, effects.surprise)

    if job.level == "mean":
        each = [mean(model.subset([i])) for i in range(len(subjects))]
    elif job.samples_used[subjects].any():
        each = [drawn(*own) for own in each_conditioned(job, population, subjects, model)]
    else:
        return drawn(model, draw_effects(job, population, subjects, model))
    values, supports, surprises, between = zip(*each, strict=True)
    return Windows(
        np.hstack(values), [one for own in supports for one in own], np.hstack(surprises), np.hstack(between)
    )
