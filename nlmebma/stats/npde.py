"""Normalised prediction distribution errors, which are standard normal under the true model."""

import numpy as np
from scipy.special import ndtri

from nlmebma.arrays import Floats
from nlmebma.stats.censoring import Observed

_DRAWS_PER_SAMPLE = 4  # with fewer, a subject's covariance is mostly noise


def normal_scores(shares: Floats, draws: int) -> Floats:
    """Φ⁻¹ of shares of some draws, kept half a draw away from 0 and 1."""
    return np.asarray(ndtri(np.clip(shares, 0.5 / draws, 1 - 0.5 / draws)))


def npde(simulated: Floats, observed: Observed, rng: np.random.Generator) -> Floats:
    """One subject's errors, decorrelated by the Cholesky factor of their (draws, samples) simulations.

    Censored values, observed and simulated alike, are first drawn from the prediction beyond the
    limit. The result is NaN when there are too few draws or the simulations have no finite spread.
    """
    draws, samples = simulated.shape
    values = np.vstack([_imputed(simulated, observed, rng), simulated])
    for limit, beyond in ((observed.floor, np.less), (observed.ceiling, np.greater)):
        for column in np.flatnonzero(np.isfinite(limit)):
            hidden = 1 + np.flatnonzero(beyond(simulated[:, column], limit[column]))
            values[hidden, column] = rng.permutation(values[hidden, column])
    with np.errstate(over="ignore", invalid="ignore"):
        values -= values[1:].mean(axis=0)
        covariance = values[1:].T @ values[1:] / draws
    spread = np.sqrt(np.diag(covariance))
    if draws < _DRAWS_PER_SAMPLE * samples or not ((spread > 0) & (spread < np.inf)).all():
        return np.full(samples, np.nan)
    cholesky = np.linalg.cholesky(covariance / spread / spread[:, None] + 1e-12 * np.eye(samples))
    whitened = (np.linalg.inv(cholesky) / spread) @ values.T
    return normal_scores((whitened[:, 1:] < whitened[:, :1]).mean(axis=1), draws)


def _imputed(simulated: Floats, observed: Observed, rng: np.random.Generator) -> Floats:
    values = observed.value.copy()
    for row in np.flatnonzero(observed.censored):
        column = simulated[:, row]
        possible = column[(column >= observed.low[row]) & (column <= observed.high[row])]
        if possible.size:
            values[row] = rng.choice(possible)
    return values
