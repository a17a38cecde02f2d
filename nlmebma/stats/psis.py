"""What a set of importance weights is worth."""

import warnings
from dataclasses import dataclass

import numpy as np

from nlmebma.arrays import Floats, Ints

#: Above this tail shape, an importance sampling estimate and its error converge too slowly to believe.
LARGEST_PARETO_K = 0.7


@dataclass(frozen=True)
class Tail:
    """The diagnostic of Pareto-smoothed importance sampling (Vehtari et al. 2024)."""

    pareto_k: float
    largest: float  # the largest weight over the mean weight

    @property
    def is_heavy(self) -> bool:
        """False if the weights are so even that the shape of their tail is moot."""
        return self.largest >= 20

    @property
    def is_safe(self) -> bool:
        return self.pareto_k <= LARGEST_PARETO_K or not self.is_heavy


def normalise(log_weights: Floats) -> Floats:
    """Weights that sum to 1 along the last axis; equal where all are impossible."""
    log_weights = np.maximum(log_weights, -1e300)
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def effective_size(log_weights: Floats) -> float:
    """Kish's effective sample size."""
    return float(1 / np.sum(normalise(log_weights) ** 2))


def weight_tail(log_weights: Floats) -> Tail:
    """Fit a generalised Pareto distribution to the largest weights."""
    from arviz_stats.base import array_stats  # slow to import, and predicting never needs it

    relative = np.maximum(log_weights - log_weights.max(), -600.0)
    largest = float(1 / np.exp(relative).mean())
    try:
        with warnings.catch_warnings(action="ignore"):
            smoothed, shape = array_stats.psislw(-relative)  # it negates its input
    except ValueError:  # the tail is constant
        return Tail(0.0, largest)
    # A few weights that stand alone leave nothing to fit, and are the worst tail of all.
    return Tail(float(shape) if np.isfinite(smoothed + shape).all() else np.inf, largest)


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
