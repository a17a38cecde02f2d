"""Importance sampling of subjects' effects, from a stratified mixture of normals in antithetic pairs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.model.model import Model
from nlmebma.stats.psis import normalise


@dataclass(frozen=True, eq=False)
class Normal:
    """A normal for each table and subject: z = mean + noise @ colour, and noise = (z - mean) @ whiten."""

    mean: Floats  # (S, N, d), or anything that broadcasts to it
    whiten: Floats  # (S, N, d, d), likewise
    colour: Floats
    log_peak: Floats | float  # the log determinant of `whiten`
    strata: tuple[tuple[float, int], ...]  # each: a factor on the SDs, and its number of pairs


def _log_terms(normals: Sequence[Normal], z: Floats) -> Floats:
    """For points (S, N, K, d), each stratum's log density times its pairs, less the constant in 2 pi."""
    terms = []
    for normal in normals:
        noise = (z - normal.mean[..., None, :]) @ normal.whiten
        distance = np.einsum("...i,...i->...", noise, noise)
        for factor, pairs in normal.strata:
            peak = np.asarray(normal.log_peak) + np.log(pairs) - z.shape[-1] * np.log(factor)
            terms.append(peak[..., None] - 0.5 / factor**2 * distance)
    return np.array(terms)


def choose(log_weights: Floats, rng: np.random.Generator) -> np.ndarray:
    """One index along the last axis, with probability in proportion to the weights."""
    cumulative = np.cumsum(normalise(log_weights), axis=-1)[..., :-1]
    return np.sum(cumulative < rng.random((*log_weights.shape[:-1], 1)), axis=-1)


def log_mean(log_weights: Floats) -> Floats:
    """The log of the mean weight along the last axis."""
    top = np.maximum(log_weights.max(axis=-1), -1e300)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(log_weights - top[..., None]).mean(axis=-1))


def sample_effects(
    model: Model, values: Floats, normals: Sequence[Normal], rng: np.random.Generator, own: Floats | None
) -> tuple[Floats, Floats]:
    """Return points (S, N, K, d) and log weights (S, N, K), whose mean is unbiased for the likelihood.

    Averages over posterior draws are biased unless each draw's `own` effects are among its points, and
    the others are drawn given them. So `own` joins a stratum as it would have come from one, and its
    reflection in that stratum completes the pair.
    """
    shape = (len(values), model.n_subjects)
    if own is not None:
        home = choose(np.moveaxis(_log_terms(normals, own[:, :, None])[..., 0], 0, -1), rng)
    points, stratum = [], 0
    for normal in normals:
        for factor, pairs in normal.strata:
            offsets = rng.standard_normal((*shape, pairs, model.n_effects)) @ (factor * normal.colour)
            if own is not None:
                offsets[home == stratum, 0] = (own - normal.mean)[home == stratum]
            points += [normal.mean[..., None, :] + offsets, normal.mean[..., None, :] - offsets]
            stratum += 1
    z = np.concatenate(points, axis=2)
    log_proposal = log_mean(np.moveaxis(_log_terms(normals, z), 0, -1)) + np.log(2 * stratum / z.shape[2])
    log_likelihood = model.log_likelihood(values, z.transpose(0, 2, 1, 3)).transpose(0, 2, 1)
    return z, log_likelihood - 0.5 * np.einsum("...i,...i->...", z, z) - log_proposal
