"""Residual error around each draw's location, and the moments that it gives."""

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.model.model import Model
from nlmebma.prediction.population import Population


def with_residuals(
    population: Population, model: Model, location: Floats, scale: Floats, nu: Floats | None
) -> tuple[Floats, Floats, Floats, str]:
    """Return (draws, rows) simulated DVs, each row's mean and variance, and why any moment is NaN.

    The moments integrate the noise exactly, so heavy tails do not make them erratic.
    """
    noise = np.empty(location.shape[::-1])
    ends = np.searchsorted(model.row_subject, np.arange(model.n_subjects + 1))
    for subject, first, last in zip(model.records.ids, ends[:-1], ends[1:], strict=True):
        rng = population.generator(subject, "noise")
        if nu is None:
            rng.standard_normal(out=noise[first:last])
        else:
            noise[first:last] = rng.standard_t(nu.T[first:last])
    simulated = scale * noise.T
    simulated += location
    absent = np.full(len(noise), np.nan)

    if population.candidate.error == "lognormal":
        with np.errstate(over="ignore"):  # a log-t draw can be infinite, and still has its rank
            np.exp(simulated, out=simulated)
        if nu is not None:
            return simulated, absent, absent, "Student-t errors on the log scale have no mean or variance"
        means = np.exp(location + scale**2 / 2)
        within = np.mean(means**2 * np.expm1(scale**2), axis=0)
        return simulated, means.mean(axis=0), means.var(axis=0) + within, ""

    if population.nu is not None and (lowest := population.nu.min()) <= 2:
        mean, what = (location.mean(axis=0), "variance") if lowest > 1 else (absent, "mean or variance")
        return simulated, mean, absent, f"Student-t errors with nu as low as {lowest:.3g} have no {what}"
    within = np.einsum("dr,dr->r", scale, scale if nu is None else scale * nu / (nu - 2)) / len(scale)
    return simulated, location.mean(axis=0), location.var(axis=0) + within, ""
