"""Scores of predictive mixtures whose components are equally weighted (draws, rows) arrays."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from nlmebma.arrays import Flags, Floats, Ints
from nlmebma.stats.batches import batch_size, cached_rows
from nlmebma.stats.censoring import Observed
from nlmebma.stats.weights import log_weights

#: The probabilities whose quantiles `is_multimodal` takes.
MODE_PROBABILITIES = np.linspace(0.01, 0.99, 29)
_NO_SAY = 1e-9  # a weight that cannot move a score
_DIP = 2.0  # between two modes, the density falls to less than the lower one over this


def log_score(log_densities: Floats, batches: int | Ints = 0) -> tuple[Floats, Floats]:
    """Each row's log predictive density and its Monte Carlo error, from the draws' log densities.

    Dependent draws need a number of `batches`.
    """
    top = np.maximum(log_densities.max(axis=0), -1e300)
    densities = np.exp(log_densities - top)
    mean = densities.mean(axis=0)
    size = (
        np.nan_to_num(batch_size(densities, batches), nan=len(densities))
        if np.any(batches)
        else len(densities)
    )
    return top + log_weights(mean), densities.std(axis=0) / np.sqrt(size) / np.maximum(mean, 1e-300)


def mixed_log_score(scores: Floats, errors: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The same for a mixture, from (components, rows) arrays.

    The components' errors are added as if they moved together, since they may share random numbers.
    """
    terms = scores + log_weights(weights)
    total = logsumexp(terms, axis=0)
    return total, (np.exp(terms - np.maximum(total, -1e300)) * errors).sum(axis=0)


def crps(components: Sequence[Floats], weights: Floats, observed: Observed) -> Floats:
    """The continuous ranked probability score of each row; `weights` is (components, rows).

    Prediction and observation are both held at the assay's limits, which keeps the score proper.
    """
    present = np.flatnonzero(weights.max(axis=1) > _NO_SAY).tolist()
    size, found = len(components[0]), np.empty(len(observed.value))
    mark = 2 ** len(present).bit_length() - 1
    for rows in cached_rows(len(found), size * len(present)):
        seen = observed[rows]
        errors = np.stack([components[k].T[rows] for k in present], axis=1)
        errors.clip(seen.floor[:, None, None], seen.ceiling[:, None, None], out=errors)
        errors -= seen.value[:, None, None]
        # Each error's last bits name its component, since sorting is many times quicker than ranking.
        bits = errors.view(np.int64)
        bits &= ~mark
        bits |= np.arange(len(present))[:, None]
        errors = np.sort(errors.reshape(len(errors), -1), axis=1)
        if len(present) == 1:
            found[rows] = 2 * (errors.clip(0).sum(axis=1) - errors @ ((np.arange(size) + 0.5) / size)) / size
            continue
        owner = (errors.view(np.int64) & mark) + len(present) * np.arange(len(errors))[:, None]
        mass = (weights[present, rows].T / size).take(owner)
        found[rows] = 2 * np.einsum(
            "ri,ri,ri->r", mass, errors, (errors > 0) - mass.cumsum(axis=1) + mass / 2
        )
    return found


def pit(draws: Floats, observed: Observed, uniform: Floats) -> Floats:
    """The probability integral transform, placed by `uniform` within a censored row's interval."""
    low, high = (draws < observed.low).mean(axis=0), (draws <= observed.high).mean(axis=0)
    return low + uniform * (high - low)


def is_multimodal(quantiles: Floats, draws: Floats | int) -> Flags:
    """Whether each row's density has a deep dip, from its quantiles at `MODE_PROBABILITIES`.

    The gap between neighbouring quantiles is inverse to the density, so no bandwidth is needed. The
    fewer the effective `draws`, the deeper a dip must be to stand out from their noise.
    """
    gaps = np.diff(quantiles, axis=0)
    left, right = np.minimum.accumulate(gaps), np.minimum.accumulate(gaps[::-1])[::-1]
    noise = np.sqrt(2 / (draws * np.diff(MODE_PROBABILITIES)[0]))  # in the log ratio of two gaps
    dip = np.maximum(_DIP, np.exp(5 * noise))
    return np.asarray((gaps > dip * np.maximum(left, right)).any(axis=0))
