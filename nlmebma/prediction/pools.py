"""Importance draws of population parameters and random effects together, for subjects with samples."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nlmebma.arrays import Flags, Floats, Ints
from nlmebma.model.model import Model
from nlmebma.prediction.population import Population, refuse_failures, spread_over
from nlmebma.records.refusals import Place
from nlmebma.stats.psis import effective_size, log_mean, normalise, resample_in_order
from nlmebma.subjects.ellipsoids import Ellipsoid
from nlmebma.subjects.lanes import LANE, Generators, corrections, propose_lanes
from nlmebma.subjects.modes import CAREFUL, Modes, find_modes
from nlmebma.subjects.search import QUICK, THOROUGH, Search, separate_modes
from nlmebma.subjects.summaries import Law


class Effort(NamedTuple):
    """How hard to work on a pool. Sizes are multiples of the one that was asked for."""

    search: Search
    steps: int  # of a climb under each population draw, from the mode that the search implies there
    pairs: tuple[int, ...]  # at the first mode, its two corrections and each further mode, and a defence
    sizes: tuple[float, ...]  # of successive pools, each of which improves the next one's proposal
    tables: float = 0  # if any, a subject is taken alone, and favours those population draws that fit them


EFFORTS = (
    Effort(QUICK, 0, (3, 0, 0, 1), (1,)),
    Effort(QUICK, 2, (2, 1, 1, 1, 1), (0.3, 2)),
    Effort(QUICK, 1, (2, 1, 1, 1, 1), (0.3, 2, 6), tables=1),
    LAST := Effort(THOROUGH, CAREFUL.steps, (2, 1, 1, 1, 1, 1, 1), (2, 8, 32), tables=2),
)
ENOUGH = 1 / 3  # the effective size that a pool must reach
_DEFENCE = 0.3  # the likelihood's power in place of a second mode; its square in place of a third, and so on
_WIDER = 1.5  # the defence then outreaches the population too, which steadies the far quantiles
_THIN = 100.0  # samples that narrow an effect this many times may leave a curved ridge
_BENT_SHARE = 0.2  # of the usual sizes, since a point that follows a ridge costs some sixty evaluations
_OFF_THE_RIDGE, _MOST_LOST = 30.0, 0.02  # a fall in log weight, and the share of points that may have it
_UNTILTED = 0.15  # the share of a lone subject's pool that is spread evenly over the population draws
_NEGLIGIBLE = 1e-6  # the share of the population that may be impossible to evaluate


@dataclass(frozen=True, eq=False)
class Pool:
    """K points under each of S population draws, for N subjects."""

    index: Ints  # (S,) ascending
    z: Floats  # (S, K, N, d)
    log_weights: Floats  # (N, S × K); their mean is unbiased for the samples' probability
    n_tables: int  # how many different population draws it could have held
    is_tilted: bool  # toward those that fit its only subject
    is_whole: Flags  # (N,) no mode that was found is left out


def draw_pool(population: Population, model: Model, size: int, effort: Effort, rngs: Generators) -> Pool:
    """Around the modes of all the model's subjects at once."""
    most, points = len(effort.pairs) - 3, 2 * sum(effort.pairs) if model.n_effects else 1
    summaries, count = separate_modes(model, population.centre, most + 1, effort.search)
    ranks = np.arange(most + 1)[:, None]
    is_mode = ranks < np.minimum(count, most)  # otherwise a wider copy of the first takes its place
    summaries = np.where(is_mode[:, None, None], summaries, summaries[0])[is_mode.any(axis=1)]
    powers = np.where(is_mode, 1, _DEFENCE**ranks)
    moments: list[Floats] = []
    if effort.tables:
        tables = np.unique(spread_over(len(population.values), int(effort.tables * size)))
        found = _modes(model, population.values[tables], summaries, effort.steps)
        chances = normalise(log_mean(np.array([each.laplace[:, 0] for each in found]), axis=0))
    is_bent = effort is LAST and np.median(found[0].root.max(axis=(0, 1), initial=0)) > _THIN
    for multiple in effort.sizes:
        lanes = max(round(multiple * size * (_BENT_SHARE if is_bent else 1) / (points * LANE)), 2)
        if effort.tables:
            chances = (1 - _UNTILTED) * chances + _UNTILTED / len(chances)
            slots = resample_in_order(chances, lanes * LANE, rngs[0])
            index, modes = tables[slots], [Modes(*(part[..., slots, :] for part in each)) for each in found]
        else:
            index = tables = population.balanced(lanes, LANE)
            distinct = population.values if population.is_fixed else population.values[index]
            modes = _modes(model, distinct, summaries, effort.steps)
        values = population.values[index]
        parts = _ellipsoids(modes, moments, powers, effort.pairs) if model.n_effects else []
        z, log_ratio = propose_lanes(model, values, parts, rngs, is_bent=is_bent)
        log_weights = _weighed(model, values, z, log_ratio)
        if is_bent and _loses_the_ridge(log_weights.reshape(-1, points)[:, : 2 * effort.pairs[0]]):
            is_bent = False
            z, log_ratio = propose_lanes(model, values, parts, rngs, is_bent=False)
            log_weights = _weighed(model, values, z, log_ratio)
        if effort.tables:
            owner = slots.repeat(points)
            log_weights -= np.log(len(chances) * chances[owner])
            chances = (chances + np.bincount(owner, normalise(log_weights[0]), len(chances))) / 2
            if effective_size(log_weights[0]) >= ENOUGH * size:
                break
        if parts and not is_bent and multiple != effort.sizes[-1]:
            moments = corrections(parts[0], z, log_weights)
    if effort is LAST and np.isneginf(log_weights).all():
        _refuse_impossible(model, values, z)
    is_whole = (count <= most) | (effort is LAST)
    return Pool(index, z, log_weights, len(np.unique(tables)), bool(effort.tables), is_whole)


def _modes(model: Model, values: Floats, summaries: Floats, steps: int) -> list[Modes]:
    """Where each summary puts the subjects' modes under each table, after some steps of climbing."""
    if not model.n_effects:
        return [find_modes(model, values)]
    law = Law.of(model, values)
    implied = [law.predict(summary[None]) for summary in summaries]
    if not steps:
        return [Modes(z, root, np.zeros(z.shape[1:])) for z, root in implied]
    return [find_modes(model, values, z, CAREFUL._replace(steps=steps)) for z, _ in implied]


def _ellipsoids(
    modes: list[Modes], moments: list[Floats], powers: Floats, pairs: tuple[int, ...]
) -> list[Ellipsoid]:
    main, *rivals = (Ellipsoid(each.z, each.root, 0) for each in modes)
    further = zip(rivals + [main] * len(powers), powers[1:], strict=False)
    shapes = [main, *([main.corrected(each) for each in moments] or [main, main])]
    shapes += [shape.tempered(power, 0) for shape, power in further]
    shapes[-1] = shapes[-1]._replace(root=shapes[-1].root / _WIDER)
    return [shape._replace(pairs=own) for shape, own in zip(shapes, pairs, strict=True) if own]


def _weighed(model: Model, values: Floats, z: Floats, log_ratio: Floats) -> Floats:
    log_likelihood = model.log_likelihood(values, z)
    if np.isneginf(log_likelihood).any():
        failed = np.isnan(model.simulate(values, z).prediction) * np.exp(log_ratio)[..., model.row_subject]
        refuse_failures(model, model.rows[failed.mean(axis=(0, 1)) > _NEGLIGIBLE])
    return (log_ratio + log_likelihood).reshape(-1, model.n_subjects).T.copy()


def _loses_the_ridge(log_weights: Floats) -> bool:
    """Whether the first mode's points fall off it. The rest would then look sound, and miss part of it."""
    return bool(np.mean(log_weights < log_weights.max() - _OFF_THE_RIDGE) > _MOST_LOST)


def _refuse_impossible(model: Model, values: Floats, z: Floats) -> None:
    ruled_out = np.isneginf(model.simulate(values, z).log_density.cumsum(axis=2)).all(axis=(0, 1))
    raise Place(model.records.source).error(
        f"model {model.candidate.name} gives this sample no probability at all, as when it "
        "predicts exactly 0 and has no additive error. Check the sample and the doses before it, "
        "use combined error, or leave the sample out for every model (MDV 1).",
        [model.records.events["row"].iloc[model.rows[ruled_out.argmax()]]],
    )
