"""Gives each subject the proposal and the number of points that their integral needs."""

from collections.abc import Mapping

import numpy as np

from nlmebma.arrays import Flags, Floats, Ints
from nlmebma.inference.inner import log_mean
from nlmebma.inference.integral import ADAPTED_COMPONENTS, BLOCK, Integral, Tier
from nlmebma.inference.modes import Modes, find_modes
from nlmebma.stats.proposals import StudentMixture
from nlmebma.stats.psis import normalise, resample, temper

#: Population draws that tuning looks at.
TUNING_DRAWS = 32
_MOST_POINTS = 1024
#: The relative variance of one point, above which a subject gets an adapted mixture.
_POOR = 4.0


def tune(integral: Integral, scores: Floats, rng: np.random.Generator) -> Integral:
    """Return the integral tuned at `scores`, which should be spread over the posterior."""
    model = integral.model
    if not model.n_effects:
        return integral
    values = integral.space.values(scores)
    modes = integral.modes(scores, values, integral.cores)
    rivals = find_modes(
        model, values, 1.5 * rng.standard_normal(modes.z.shape), steps=12, tolerance=0.1, cores=integral.cores
    )
    several = _has_other_modes(modes, rivals)
    adapted = dict(integral.adapted)
    variance = _point_variance(integral, adapted, values, modes, rng)
    hard = np.flatnonzero(several | (variance > _POOR))
    if len(hard):
        trial = adapted | _adapt(integral, hard, values, [modes, rivals], rng)
        reached = _point_variance(integral, trial, values, modes, rng)
        for i in hard[(several | (reached < 0.7 * variance))[hard]]:
            adapted[i], variance[i] = trial[i], reached[i]
    return integral.with_points(allocate(variance, list(adapted), model.n_effects), adapted)


def _has_other_modes(modes: Modes, rivals: Modes) -> Flags:
    """Whether climbs from random starts keep ending at another peak that holds mass."""
    apart = rivals.z - modes.z
    distance = np.minimum(
        *(np.einsum("sni,snij,snj->sn", apart, m.precision, apart) for m in (modes, rivals))
    )
    with np.errstate(invalid="ignore"):
        share = np.exp(np.minimum(rivals.laplace - modes.laplace, 0))
    return np.where(distance > 9, np.nan_to_num(share), 0).mean(axis=0) > 0.004


def _point_variance(
    integral: Integral,
    adapted: Mapping[int, StudentMixture],
    values: Floats,
    modes: Modes,
    rng: np.random.Generator,
) -> Floats:
    """Each subject's variance of the log likelihood, times the number of points."""
    variance = np.empty(integral.model.n_subjects)
    for tier in integral.with_points(np.full(len(variance), 2 * BLOCK), adapted).tiers:
        repeats = np.array([log_mean(tier.sample(values, modes, rng)[1]) for _ in range(3)])
        relative = 3 * normalise(repeats.T)
        variance[tier.subjects] = tier.points * relative.var(axis=-1, ddof=1).mean(axis=-1)
    return variance


def allocate(variance: Floats, adapted: list[int], n_effects: int) -> Ints:
    """Points in proportion to each subject's SD, which costs least for a given total variance.

    Noise adds up over subjects, and a variance v in the study's log likelihood divides the effective
    number of population draws by exp(v). Measured variances miss rare large errors, so they count thrice.
    """
    spread = np.sqrt(variance)
    least = np.where(np.isin(np.arange(len(spread)), adapted), 2 * BLOCK, BLOCK)
    overhead = 4 * (n_effects + 1) * len(spread)  # finding the modes, in points
    options = [
        np.clip(2 ** np.round(np.log2(1e-9 + spread * level)), least, _MOST_POINTS)
        for level in np.geomspace(4, 4000, 40)
    ]
    return min(
        options, key=lambda points: np.log(overhead + points.sum()) + 3 * np.sum(variance / points)
    ).astype(int)


def _adapt(
    integral: Integral, subjects: Ints, values: Floats, starts: list[Modes], rng: np.random.Generator
) -> dict[int, StudentMixture]:
    """Fit each subject's mixture to their parameters' posterior, pooled over the population draws."""
    model = integral.model.subset(subjects)
    centre, law = model.law(values)
    mixtures: list[StudentMixture] = []
    for _ in range(3):
        tier = Tier(subjects, model, 4 * BLOCK, mixtures)
        samples = [tier.sample(values, modes, rng) for modes in starts]
        z, log_weights = (np.concatenate(parts, axis=2) for parts in zip(*samples, strict=True))
        own = centre[:, :, None] + z @ law.mT[:, None]
        log_weights = np.log(normalise(log_weights) + 1e-300)
        mixtures = [
            _fit(own[:, i].reshape(-1, model.n_effects), temper(log_weights[:, i].ravel(), 100), rng)
            for i in range(len(subjects))
        ]
    return {
        i: _padded(mixture, integral.model.n_effects) for i, mixture in zip(subjects, mixtures, strict=True)
    }


def _fit(points: Floats, weights: Floats, rng: np.random.Generator) -> StudentMixture:
    """Equal components seeded far apart, so that a small mode gets one; and a wide one over them all."""
    whole = StudentMixture.around(points, weights)
    sample = points[resample(weights, 600, rng)]
    whitened = np.linalg.solve(whole.roots[0], sample.T).T
    seeds, nearest = [0], np.full(len(sample), np.inf)
    while len(seeds) < ADAPTED_COMPONENTS - 1:
        nearest = np.minimum(nearest, np.sum((whitened - whitened[seeds[-1]]) ** 2, axis=1) + 1e-12)
        seeds.append(rng.choice(len(sample), p=nearest / nearest.sum()))
    parts = StudentMixture(
        np.full(len(seeds), 1 / len(seeds)), sample[seeds], np.repeat(0.5 * whole.shapes, len(seeds), axis=0)
    )
    parts = parts.refit(sample, np.full(len(sample), 1 / len(sample)), equal_shares=True)
    wide = StudentMixture(whole.shares, whole.means, 2 * whole.shapes)
    return StudentMixture.blend([parts, wide], [len(seeds), 1])


def _padded(mixture: StudentMixture, size: int) -> StudentMixture:
    """The mixture with room for the occasions that only other subjects have."""
    own = mixture.means.shape[1]
    shapes = np.tile(0.1 * np.eye(size), (len(mixture.shares), 1, 1))
    shapes[:, :own, :own] = mixture.shapes
    return StudentMixture(mixture.shares, np.pad(mixture.means, ((0, 0), (0, size - own))), shapes)
