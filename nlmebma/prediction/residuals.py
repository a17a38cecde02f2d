"""Residual error around each draw's location, and the moments that it gives."""

import numpy as np

from nlmebma.arrays import Flags, Floats
from nlmebma.model.model import Model
from nlmebma.prediction.population import Population
from nlmebma.stats.batches import cached_rows
from nlmebma.stats.even import even_noise

_AS_GOOD_AS_NORMAL = 1e12  # degrees of freedom; NumPy takes no infinite ones


def with_residuals(
    population: Population, model: Model, location: Floats, scale: Floats, nu: Floats | None, apart: Flags
) -> tuple[Floats, Floats, Floats, str]:
    """Return (draws, rows) simulated DVs, each row's mean and variance, and why any moment is NaN.

    The moments integrate the noise exactly, so heavy tails do not make them erratic. Rows whose draws stand
    `apart` from their subject's other rows need no independence from them, so they get evenly spread noise.
    """
    simulated, logged = _noise(population, model, len(location), nu, apart), model.lognormal
    mean, variance = np.empty((2, len(logged)))
    for rows in cached_rows(*simulated.shape):
        means, spread, own = location.T[rows].copy(), scale.T[rows].copy(), simulated[rows]
        own *= spread
        own += means
        within = np.square(spread, out=spread)
        if len(at := np.flatnonzero(logged[rows])):
            with np.errstate(over="ignore"):  # a log-t draw can be infinite, and still has its rank
                own[at] = np.exp(own[at])
            means[at] = np.exp(means[at] + within[at] / 2)
            within[at] = means[at] ** 2 * np.expm1(within[at])
        if nu is not None:
            within /= np.where(nu.T[rows] > 2, 1 - 2 / nu.T[rows], np.nan)
        mean[rows], variance[rows] = means.mean(axis=1), means.var(axis=1) + within.mean(axis=1)
    if (stored := model.nu(population.values)) is None:
        return simulated.T, mean, variance, ""

    lowest = stored.min(axis=0)
    log_t = logged & np.isfinite(lowest)
    mean[log_t | (lowest <= 1)] = variance[log_t | (lowest <= 2)] = np.nan
    reasons = ["Student-t errors on the log scale have no mean or variance"] if log_t.any() else []
    if (least := lowest[~log_t].min(initial=np.inf)) <= 2:
        what = "variance" if least > 1 else "mean or variance"
        reasons.append(f"Student-t errors with nu as low as {least:.3g} have no {what}")
    return simulated.T, mean, variance, "; ".join(reasons)


def _noise(population: Population, model: Model, draws: int, nu: Floats | None, apart: Flags) -> Floats:
    """Standard noise, (rows, draws)."""
    noise = np.empty((len(apart), draws))
    generators = [population.generator(subject, "noise") for subject in model.records.ids]
    for row, subject in enumerate(model.row_subject.tolist()):
        rng = generators[subject]
        noise[row] = even_noise(draws, rng) if apart[row] else rng.standard_normal(draws)
        if nu is not None:
            freedom = np.minimum(nu[:, row], _AS_GOOD_AS_NORMAL)
            with np.errstate(divide="ignore"):
                noise[row] *= np.sqrt(freedom / rng.chisquare(freedom))
    return noise
