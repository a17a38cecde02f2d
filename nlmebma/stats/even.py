"""Samples that are spread more evenly than chance spreads them, so that fewer give the same error."""

from functools import cache

import numpy as np
from scipy.special import ndtri

from nlmebma.arrays import Floats, Ints

_GOLDEN = (5**0.5 - 1) / 2
_STARTS = 2**16  # places at which a run of noise may begin
_MOST_HANDS = 8  # more balance a run little better, and take longer to deal
_INSIDE = 1e-12  # keeps a share from 0 and 1, whose quantiles are infinite


@cache
def _lattice(n: int, d: int) -> Floats:
    """(d, n) points in the unit cube. Each coordinate's step is the best for those before it."""
    steps = np.flatnonzero(np.gcd(np.arange(n), n) == 1)
    options = np.outer(steps, np.arange(n)) % n / n
    kernels, so_far, chosen = 1 + options**2 - options + 1 / 6, np.ones(n), []
    for _ in range(d):
        chosen.append(np.argmin((kernels @ so_far).round(9)))
        so_far *= kernels[chosen[-1]]
    return options[chosen]


def lattice_points(n: int, shifts: Floats) -> Floats:
    """A lattice of n points, (d, n, ...), for each uniform (d, ...) shift. Each point alone is uniform."""
    points = _lattice(n, len(shifts)).reshape(len(shifts), n, *[1] * (shifts.ndim - 1)) + shifts[:, None]
    points -= points >= 1
    return points.clip(_INSIDE, 1 - _INSIDE, out=points)


@cache
def _golden_noise(length: int) -> Floats:
    return np.asarray(ndtri((np.arange(1, length + 1) * _GOLDEN) % 1))


def even_noise(n: int, rng: np.random.Generator) -> Floats:
    """Standard normal numbers of which every run is evenly spread. Two such series are not independent."""
    start = rng.integers(_STARTS)
    return _golden_noise(_STARTS * (2 + n // _STARTS))[start : start + n]


def balanced_sample(features: Floats, runs: int, length: int, rng: np.random.Generator) -> Ints:
    """Ascending rows of `features`, one from each of runs × length stretches, with typical means in each run.

    A stretch's rows are dealt to several hands, each taking the one that best cancels its drift so far.
    A run then keeps one hand at random, so no row is favoured, as the best hand would favour central ones.
    """
    count, each = runs * length, np.arange(runs)
    hands = int(np.clip(len(features) // count, 1, _MOST_HANDS))
    rows = (np.arange(count * hands) * len(features) // (count * hands)).reshape(runs, length, hands)
    options = features[rows] - features[rows].mean(axis=2, keepdims=True)
    drift, dealt = np.zeros((runs, hands, features.shape[1])), np.empty_like(rows)
    for step in range(length):
        costs = drift @ options[:, step].mT
        for hand in np.roll(np.arange(hands), step * (hands // 2 + 1)):
            best = costs[:, hand].argmin(axis=1)
            costs[each, :, best], dealt[:, step, hand] = np.inf, best
        drift += options[each[:, None], step, dealt[:, step]]
    return np.take_along_axis(rows, dealt, axis=2)[each, :, rng.integers(hands, size=runs)].ravel()
