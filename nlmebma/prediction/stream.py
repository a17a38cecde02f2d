"""Every candidate's draws of the predicted rows, a few subjects at a time, so that memory stays flat."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nlmebma.arrays import Floats, Ints
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.model.model import Model
from nlmebma.prediction.blocks import Block, CandidateDraws
from nlmebma.prediction.conditioning import Conditioner
from nlmebma.prediction.effects import Effects, draw_effects, each_conditioned, new_effects
from nlmebma.prediction.groups import Group, each_candidate
from nlmebma.prediction.job import Job
from nlmebma.prediction.means import population_means
from nlmebma.prediction.population import Population, refuse_failures, spread_over
from nlmebma.prediction.residuals import with_residuals
from nlmebma.prediction.weighing import Support, weigh
from nlmebma.records.records import Records
from nlmebma.stats.components import Target
from nlmebma.stats.explained import variance_explained
from nlmebma.subjects.prefixes import Prefixes

#: A forecast's pool, as a share of its draws, where evenly spread residual error makes up for the rest.
_POOL_UNDER_NOISE = 0.5


class _Simulation(NamedTuple):
    """One candidate's draws of a group's rows, before residual error."""

    parts: list[Floats]  # prediction, location, scale and log density, each (draws, rows)
    population_draw: Ints  # (draws, 1) or (draws, rows)
    supports: list[Support]  # one for all rows, or one for each
    surprise: Floats
    parameters: Floats | None = None


def stream_draws(
    ensemble: Ensemble,
    records: Records,
    *,
    level: str = "new",
    residual: bool = True,
    weights: str = "bma",
    draws: int = 4000,
) -> Iterator[Block]:
    """Yield the draws of the EVID 0 and 2 rows in file order, with all that scoring them needs."""
    return blocks(
        Job(ensemble, records, level=level, weights=weights, draws=draws),
        records,
        residual=residual,
        scoring=True,
    )


def blocks(
    job: Job, records: Records, *, residual: bool, scoring: bool = False, parameters: bool = False
) -> Iterator[Block]:
    """Predict `records`: the job's, perhaps with rows added. Only what is asked for is kept."""
    residual = residual and job.level != "mean"
    predicted = records.is_predicted
    widths = np.add.reduceat(predicted.astype(np.int64), records.starts[:-1])
    training_data = {name: fit.data_hash for name, fit in job.ensemble.fits.items()}
    quantity = f"{job.level} subject, {'with' if residual else 'without'} residual error"

    def rows_of(subjects: Ints) -> Ints:
        first, last = records.starts[[subjects[0], subjects[-1] + 1]]
        return first + np.flatnonzero(predicted[first:last])

    def work(group: Group, population: Population) -> tuple[CandidateDraws, list[Support], Floats]:
        model = Model(population.candidate, group.records)
        simulation = _simulate(job, population, group.subjects, model, parameters, residual)
        target = Target(
            quantity, tuple(rows_of(group.subjects)), "DV", training_data[population.candidate.name]
        )
        draws = _finished(job, population, model, simulation, residual, target)
        return draws if scoring else _without_scoring(draws), simulation.supports, simulation.surprise

    groups = (
        Group(own, records.select(own)) for own in job.groups(widths, together=True) if widths[own].any()
    )
    for (subjects, *_), done in each_candidate(job, work, groups):
        draws, supports, surprises = map(list, zip(*done.values(), strict=True))
        rows = rows_of(subjects)
        weighing = weigh(job, subjects, supports, surprises, len(rows), subjects.repeat(widths[subjects]))
        yield Block(subjects, rows, dict(zip(done, draws, strict=True)), weighing)


def _simulate(
    job: Job, population: Population, subjects: Ints, model: Model, parameters: bool, residual: bool
) -> _Simulation:
    if job.level == "mean":
        return _mean(job, population, model)
    if not job.samples_used[subjects].any():
        return _whole(population, model, draw_effects(job, population, subjects, model), parameters)
    if job.level == "forecast":
        return _forecast(job, population, model, int(job.draws * (_POOL_UNDER_NOISE if residual else 1)))
    each = [
        _whole(population, *own, parameters) for own in each_conditioned(job, population, subjects, model)
    ]
    widths = np.bincount(model.row_subject, minlength=len(subjects))
    return _Simulation(
        [np.hstack(parts) for parts in zip(*(one.parts for one in each), strict=True)],
        np.hstack([one.population_draw for one in each]).repeat(widths, axis=1),
        [each[i].supports[0] for i in model.row_subject],
        np.concatenate([one.surprise for one in each]),
        np.hstack([one.parameters for one in each if one.parameters is not None]) if parameters else None,
    )


def _whole(population: Population, model: Model, effects: Effects, parameters: bool) -> _Simulation:
    """Every row from the same draws."""
    own = None
    if parameters:
        [own] = population.evaluate(
            lambda *given: (model.subject_parameters(*given),), effects.index, effects.z, model.n_subjects
        )
    parts = _rows(population, model, effects.index, effects.z)
    return _Simulation(parts, effects.index[:, None], [effects.support], effects.surprise, own)


def _rows(population: Population, model: Model, index: Ints, z: Floats) -> list[Floats]:
    def evaluation(values: Floats, effects: Floats) -> tuple[Floats, ...]:
        rows = model.simulate(values, effects)
        return rows.prediction, rows.location, rows.scale, rows.log_density

    return population.evaluate(evaluation, index, z, len(model.rows))


def _mean(job: Job, population: Population, model: Model) -> _Simulation:
    def of(alone: Model) -> tuple[Floats, list[Support]]:
        return population_means(job, population, alone, lambda *given: alone.simulate(*given).prediction)

    each = [of(model.subset([i])) for i in np.unique(model.row_subject)]
    means, supports = np.vstack([own.T for own, _ in each]).T, [one for _, own in each for one in own]
    index = spread_over(len(population.values), job.draws)[:, None]
    nothing = np.zeros_like(means)
    return _Simulation([means, means, nothing, nothing], index, supports, np.empty(0))


def _forecast(job: Job, population: Population, model: Model, size: int) -> _Simulation:
    """Each row given the samples that are strictly earlier, from pools of `size` points."""
    prefixes = Prefixes(model)
    conditioner, given = Conditioner(population, prefixes, job.draws, size), prefixes.before_row
    parts, index = np.empty((4, len(given), job.draws)), np.empty((len(given), job.draws), dtype=np.int64)
    unseen = new_effects(job, population, model)
    supports, index[given < 0] = {-1: unseen.support}, unseen.index
    first = _rows(population, model.only(model.rows[given < 0]), unseen.index, unseen.z)
    for part, own in zip(parts, first, strict=True):
        part[given < 0] = own.T
    for stage in conditioner.stages(np.unique(given[given >= 0])):
        rows = slice(prefixes.end[stage.prefix], prefixes.reach[stage.prefix])
        supports[stage.prefix], index[rows] = stage.support, stage.index
        for part, own in zip(parts, stage.following, strict=True):
            own.take(stage.picks, axis=1, out=part[rows], mode="clip")  # the default mode copies
    return _Simulation(list(parts.mT), index.T, [supports[p] for p in given], conditioner.surprise())


def _finished(
    job: Job, population: Population, model: Model, simulation: _Simulation, residual: bool, target: Target
) -> CandidateDraws:
    prediction, location, scale, log_density = simulation.parts
    nu = model.nu(population.values)
    nu = None if nu is None else nu[simulation.population_draw, np.arange(len(model.rows))]
    failed = np.isnan(location if residual else prediction).any(axis=0) | np.isinf(prediction).any(axis=0)
    refuse_failures(model, model.rows[failed])
    if residual:
        apart = np.resize(
            [job.level == "forecast" and own.samples > 0 for own in simulation.supports], len(model.rows)
        )
        simulated, mean, variance, missing = with_residuals(population, model, location, scale, nu, apart)
    else:
        constant = (prediction[0] == prediction[-1]).all() and (prediction == prediction[0]).all()
        sample = prediction[:1] if constant else prediction  # so that rounding gives no spread
        simulated, mean, variance, missing = prediction, sample.mean(axis=0), sample.var(axis=0), ""
    return CandidateDraws(
        simulated, prediction, location, scale, log_density, nu, model.lognormal, mean, variance, missing,
        target, simulation.parameters, _between_subsets(population, simulation, mean, variance),
    )  # fmt: skip


def _between_subsets(
    population: Population, simulation: _Simulation, mean: Floats, variance: Floats
) -> Floats | float:
    included, index, prediction = (
        population.posterior.included,
        simulation.population_draw,
        simulation.parts[0],
    )
    if included is None or not included.size:
        return 0.0
    starts = np.flatnonzero((index[:, 1:] != index[:, :-1]).any(axis=0)) + 1  # of rows with the same draws
    runs = zip([0, *starts], np.split(prediction, starts, axis=1), strict=True)
    explained = np.concatenate([variance_explained(included[index[:, first]], own) for first, own in runs])
    plain = prediction.mean(axis=0)  # lognormal error raises every subset's mean by one factor
    return np.minimum(
        explained * np.divide(mean, plain, out=np.ones(len(plain)), where=plain != 0) ** 2, variance
    )


def _without_scoring(draws: CandidateDraws) -> CandidateDraws:
    none = np.empty((0, 0))
    return replace(draws, prediction=none, location=none, scale=none, log_density=none, nu=None)
