"""The population mean of a quantity: its integral over the random effects, for each population draw.

Each of three levels corrects the next. A few draws are integrated finely, more draws on coarse points, and
all draws on a handful. Draws share the points of the last two, so integration adds no spread of its own.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from nlmebma.arrays import Floats, Ints
from nlmebma.model.model import Model
from nlmebma.prediction.job import Job
from nlmebma.prediction.population import Population, generator, spread_over
from nlmebma.prediction.weighing import Support
from nlmebma.stats.psis import normalise

#: (S, P) values and (S, K, 1, d) effects give (S, K, columns).
Quantity = Callable[[Floats, Floats], Floats]

_SCRAMBLES = 8
_FINE_SIZES = (256, 1024, 4096, 16384)  # per scramble
_COARSE_SIZES = (32, 64, 128, 256, 512)
_WIDER = 0.5  # over the root of the effects' number, so that weights stay even however many there are
_TOLERANCE = 1e-3  # of the mean, relative
_SHARED_ERROR = 0.02  # of the SD between population draws: about what their own number leaves
_COARSE_ERROR = 0.05  # likewise for what coarse points miss, which may stretch an interval by as much
_OWN_ERROR = 0.15  # likewise for the regression's residual, which shortens an interval by 1%
_DRAWS_PER_TERM = 4  # of the regression
_FEWEST_DRAWS = 500
_POINTS_AT_ONCE, _FEWEST_AT_ONCE = 4096, 4  # in all, and for each population draw


class Rule(NamedTuple):
    """Integrates over standard normal effects: one rule for all population draws, or one for each."""

    points: Floats  # (1 or S, K, d)
    weights: Floats  # (1 or S, K)


def population_means(
    job: Job, population: Population, model: Model, quantity: Quantity
) -> tuple[Floats, list[Support]]:
    """Return the (draws, columns) means for the only subject of `model`, and each column's support."""

    def integrate(values: Floats, rule: Rule) -> Floats:
        z = np.broadcast_to(rule.points[:, :, None], (len(values), rule.weights.shape[1], 1, model.n_effects))
        step = max(_POINTS_AT_ONCE // len(values), _FEWEST_AT_ONCE)
        cuts = (np.s_[:, at : at + step] for at in range(0, z.shape[1], step))
        return sum((rule.weights[cut][:, None] @ quantity(values, z[cut]) for cut in cuts), np.zeros(()))[
            :, 0
        ]

    few = population.values[spread_over(len(population.values), _SCRAMBLES)]
    for size in _FINE_SIZES:
        first, second = (
            integrate(few, _sobol(population.key, half, _SCRAMBLES, size, model.n_effects))
            for half in ("first", "second")
        )
        fine = (first + second) / 2
        error = np.sqrt(np.mean((first - second) ** 2, axis=0) / (4 * _SCRAMBLES))
        if not (
            error > np.maximum(_TOLERANCE * np.abs(fine).mean(axis=0), _SHARED_ERROR * fine.std(axis=0))
        ).any():
            break
    if population.is_fixed:
        return np.tile(fine.mean(axis=0), (job.draws, 1)), [Support(job.draws, mean_error=e) for e in error]

    for size in _COARSE_SIZES:
        rule = _sobol(population.key, "coarse", 1, size, model.n_effects)
        coarse = integrate(few, rule)
        positive = (coarse > 0).all(axis=0) & (fine > 0).all(axis=0)
        ratio = np.divide(fine.mean(axis=0), coarse.mean(axis=0), out=np.ones(len(error)), where=positive)
        shift, missed = (fine - ratio * coarse).mean(axis=0), (fine - ratio * coarse).std(axis=0)
        if not (missed > _COARSE_ERROR * fine.std(axis=0) + 5 * error + 1e-12).any():
            break
    means, unexplained = _on_coarse_points(
        integrate, population, min(job.draws, len(population.values)), rule
    )
    errors = np.sqrt(error**2 + missed**2 / _SCRAMBLES + unexplained**2)
    supports = [Support(min(len(means), population.ess), mean_error=error) for error in errors]
    return (ratio * means + shift)[spread_over(len(means), job.draws)], supports


def _on_coarse_points(
    integrate: Callable[[Floats, Rule], Floats], population: Population, count: int, rule: Rule
) -> tuple[Floats, Floats | float]:
    """Population draws' means under a rule, and an error that they share.

    What a handful of points misses is regressed on the population parameters and their squares. Where that
    predicts left-out draws poorly, all are integrated, and more points are paid for with fewer draws.
    """

    def on_all(used: Ints, rule: Rule) -> Floats:
        distinct, copy = np.unique(population.original[used], return_inverse=True)
        return integrate(population.values[distinct], rule)[copy]

    used, (size, effects) = spread_over(len(population.values), count), rule.points.shape[1:]
    terms = population.terms[used]
    known = spread_over(count, _DRAWS_PER_TERM * terms.shape[1])
    if 2 * len(known) < count:
        coarse, solver = integrate(population.values[used[known]], rule), np.linalg.pinv(terms[known])
        freedom = np.maximum(1 - np.einsum("ij,ji->i", terms[known], solver), 1e-6)[:, None]
        for handful in (Rule(np.zeros((1, 1, effects)), np.ones((1, 1))), _axes(effects)):
            rough = integrate(population.values[used[known]], handful)
            positive = (rough > 0).all(axis=0) & (coarse > 0).all(axis=0)
            gap = np.log(np.where(positive, coarse, 1) / np.where(positive, rough, 1))
            fitted = terms @ (solver @ np.where(positive, gap, coarse - rough))
            factor, shift = np.exp(fitted * positive), fitted * ~positive
            missed = (coarse - rough * factor[known] - shift[known]) / freedom
            left_out = np.sqrt(np.mean(missed**2, axis=0))
            if (left_out <= _OWN_ERROR * coarse.std(axis=0) + 1e-12 * np.abs(coarse[0])).all():
                rough = on_all(used, handful)
                if (rough[:, positive] > 0).all():
                    return rough * factor + shift, left_out / np.sqrt(len(known))
    fewer = min(count, max(count * _COARSE_SIZES[0] // size, _FEWEST_DRAWS))
    return on_all(spread_over(len(population.values), fewer), rule), 0.0


def _axes(effects: int) -> Rule:
    """The centre, and Gauss-Hermite's other two points along each axis."""
    arms = np.sqrt(3) * np.eye(effects)
    points = np.vstack([np.zeros(effects), arms, -arms])
    return Rule(points[None], np.append(1 - effects / 3, np.full(2 * effects, 1 / 6))[None])


@lru_cache(maxsize=64)
def _sobol(key: str, purpose: str, scrambles: int, size: int, effects: int) -> Rule:
    """Normal points in opposite pairs. They are drawn too wide and weighed back, which tames the tails."""
    from scipy.stats import qmc

    if effects == 0:
        return _axes(0)
    rng, width = generator(key, "mean", purpose, size), 1 + _WIDER / np.sqrt(effects)
    shares = np.array([qmc.Sobol(effects, seed=rng).random(size // 2) for _ in range(scrambles)])
    half = width * ndtri(shares.clip(1e-12))
    weights = normalise((width**-2 - 1) / 2 * np.sum(half**2, axis=-1))
    if size >= 4 * effects:  # an exact covariance removes most of what error is left
        half = half @ np.linalg.inv(np.linalg.cholesky(half.mT * weights[:, None] @ half)).mT
    return Rule(np.hstack([half, -half]), np.hstack([weights, weights]) / 2)
