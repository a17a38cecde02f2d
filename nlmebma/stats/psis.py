"""What a set of importance weights is worth."""

import warnings
from dataclasses import dataclass

import numpy as np

from nlmebma.arrays import Floats, Ints

#: Above this tail shape, an importance sampling estimate and its error converge too slowly to believe.
LARGEST_PARETO_K = 0.7


@dataclass(frozen=True)
class Smoothed:
    """Pareto-smoothed importance weights (Vehtari et al. 2024)."""

    weights: Floats  # summing to 1
    log_total: float  # of the weights before they were normalised
    pareto_k: float

    @property
    def ess(self) -> float:
        return float(1 / np.sum(self.weights**2))

    @property
    def tail_is_safe(self) -> bool:
        """Whether k is low, or the weights are so even that the shape of their tail is moot."""
        return self.pareto_k <= LARGEST_PARETO_K or self.weights.max() * len(self.weights) < 20


def normalise(log_weights: Floats) -> Floats:
    """Weights that sum to 1 along the last axis; equal where all are impossible."""
    log_weights = np.maximum(log_weights, -1e300)
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def effective_size(log_weights: Floats) -> float:
    """Kish's effective sample size."""
    return float(1 / np.sum(normalise(log_weights) ** 2))


def smooth(log_weights: Floats) -> Smoothed:
    """Replace the largest weights by the quantiles of a generalised Pareto fit to them."""
    from arviz_stats.base import array_stats  # slow to import, and predicting never needs it

    top = log_weights.max()
    relative = np.maximum(log_weights - top, -600.0)
    try:
        with warnings.catch_warnings(action="ignore"):
            smoothed, shape = array_stats.psislw(-relative)
    except ValueError:  # the tail is constant: all the weights are equal, or all but a few are nothing
        smoothed, shape = relative, (0.0 if np.median(relative) > -1 else np.inf)
    # Smoothing leaves the body alone, so the body tells what the library's normalising subtracted.
    shift = np.median(relative - smoothed)
    log_total = top + shift + np.log(np.exp(smoothed).sum())
    return Smoothed(normalise(smoothed), float(log_total), float(np.nan_to_num(shape, nan=np.inf)))


def temper(log_weights: Floats, size: float) -> Floats:
    """Normalised weights, raised to the largest power up to 1 that leaves this effective size."""
    log_weights = np.maximum(log_weights - log_weights.max(), -1e12)
    if effective_size(log_weights) >= size:
        return normalise(log_weights)

    low, high = -40.0, 0.0  # the log of the power, by bisection
    for _ in range(12):
        middle = (low + high) / 2
        enough = effective_size(np.exp(middle) * log_weights) >= min(size, len(log_weights) / 2)
        low, high = (middle, high) if enough else (low, middle)
    return normalise(np.exp(low) * log_weights)


def resample(weights: Floats, n: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling, in random order."""
    chosen = np.searchsorted(np.cumsum(weights), (np.arange(n) + rng.random()) / n)
    return rng.permutation(np.minimum(chosen, len(weights) - 1))
