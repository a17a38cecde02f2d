"""Importance sampling of subjects' effects, from a mixture of near-normal ellipsoids in antithetic pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from nlmebma.arrays import Floats, Ints
from nlmebma.model.model import Model
from nlmebma.stats.psis import normalise
from nlmebma.subjects.matrices import (
    inverse,
    log_determinant,
    root_with_identity,
    solve,
    squared_length,
    times,
    transposed,
)

_TAIL = 4.0  # the Burr's second shape, which gives about the tail of a Student-t with 8 degrees of freedom
_TINY = 1e-300


@dataclass(frozen=True)
class Radius:
    """A Burr distribution for the length of noise in d dimensions.

    It is close to a standard normal's, with a Student-t's tail, and its quantiles are closed forms.
    So lengths can be stratified, which removes nearly all the variance that a heavy tail would cost.
    """

    d: int
    power: float
    log_scale: float

    @staticmethod
    @cache
    def of(d: int) -> "Radius":
        power = min(d, 2 * np.sqrt((polygamma(1, 1) + polygamma(1, _TAIL)) / polygamma(1, d / 2)))
        mean_log = (np.log(2) + digamma(d / 2)) / 2
        return Radius(d, float(power), float(mean_log - (digamma(1) - digamma(_TAIL)) / power))

    def _odds(self, log_length: Floats) -> Floats:
        return np.exp(np.minimum(self.power * (log_length - self.log_scale), -np.log(_TINY)))

    def beyond(self, log_length: Floats) -> Floats:
        """The probability of longer noise."""
        return (1 + self._odds(log_length)) ** -_TAIL

    def length(self, beyond: Floats) -> Floats:
        return np.exp(self.log_scale) * (beyond ** (-1 / _TAIL) - 1) ** (1 / self.power)

    def log_density(self, log_length: Floats) -> Floats:
        """Of the noise itself, relative to a standard normal's peak."""
        half = self.d / 2
        constant = (
            np.log(self.power * _TAIL) - self.power * self.log_scale + gammaln(half) + (half - 1) * np.log(2)
        )
        return constant + (self.power - self.d) * log_length - (_TAIL + 1) * np.log1p(self._odds(log_length))


class Ellipsoid(NamedTuple):
    """For each table and subject, points z whose noise is root' (z - mean)."""

    mean: Floats  # (d, S, N), or anything that broadcasts to it
    root: Floats  # (d, d, S, N), likewise
    pairs: int

    def tempered(self, power: float | Floats, pairs: int) -> "Ellipsoid":
        """Where this posterior would lie with its likelihood raised to a power."""
        precision = np.einsum("ik...,jk...->ij...", self.root, self.root)
        root = root_with_identity(power * (precision - np.eye(len(precision))[..., None, None]))
        return Ellipsoid(solve(root, power * times(precision, self.mean)), root, pairs)

    def corrected(self, correction: Floats) -> "Ellipsoid":
        """Moved and reshaped, so that its old noise has the mean m and the precision's root T of [T | m]."""
        shift = times(transposed(inverse(self.root)), correction[:, -1, None])
        root = np.einsum("ik...,kj...->ij...", self.root, correction[:, :-1, None])
        return Ellipsoid(self.mean + shift, root, self.pairs)

    def noise(self, z: Floats) -> Floats:
        """What lies behind points (d, K, S, N)."""
        return times(transposed(self.root)[:, :, None], z - self.mean[:, None])

    def log_length(self, z: Floats) -> Floats:
        return 0.5 * np.log(squared_length(self.noise(z)) + _TINY)

    def log_share(self, z: Floats) -> Floats:
        """The log density at points, times the number of pairs."""
        density = Radius.of(len(z)).log_density(self.log_length(z))
        return density + (log_determinant(self.root) + np.log(self.pairs))


class Points(NamedTuple):
    """Importance draws of every subject's effects under every table."""

    z: Floats  # (d, K, S, N)
    log_weights: Floats  # (K, S, N); their mean is unbiased for the subject's likelihood
    log_target: Floats  # log likelihood - z'z / 2


def choose(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """One index along the first axis, with probability in proportion to the weights."""
    cumulative = np.cumsum(normalise(log_weights, axis=0), axis=0)[:-1]
    return np.sum(cumulative < rng.random(log_weights.shape[1:]), axis=0)


def sample_effects(
    model: Model, values: Floats, parts: Sequence[Ellipsoid], rng: np.random.Generator, own: Floats | None
) -> Points:
    """Propose effects under every table, and weigh them."""
    return weighed(model, values, *propose(parts, (len(values), model.n_subjects), rng, own))


def weighed(model: Model, values: Floats, z: Floats, log_proposal: Floats) -> Points:
    log_likelihood = model.log_likelihood(values, z.transpose(2, 1, 3, 0)).swapaxes(0, 1)
    log_target = log_likelihood - 0.5 * squared_length(z)
    return Points(z, log_target - log_proposal, log_target)


def propose(
    parts: Sequence[Ellipsoid], size: tuple[int, int], rng: np.random.Generator, own: Floats | None
) -> tuple[Floats, Floats]:
    """Draw each ellipsoid's pairs for (S, N) tables and subjects. Returns z and the log proposal density.

    The ellipsoids divide each place among them by their squared shares (Veach's power heuristic), so one
    that is only a defence adds no noise where another fits.

    Averages over posterior draws are biased unless each draw's `own` effects are among its points, and
    the others are drawn given them. So `own` joins an ellipsoid as it would have come from one, takes the
    stratum that its length lies in, and is reflected there to complete the pair.
    """
    d = len(parts[0].mean)
    radius = Radius.of(d)
    if own is not None:
        home = choose(np.array([2 * part.log_share(own[:, None])[0] for part in parts]), rng)
    points = []
    for index, part in enumerate(parts):
        shape = (part.pairs, *size)
        strata = np.arange(part.pairs)[:, None, None]
        noise = rng.standard_normal((d, *shape))
        noise *= radius.length((strata + 1 - rng.random(shape)) / part.pairs) / np.sqrt(squared_length(noise))
        offsets = times(transposed(inverse(part.root))[:, :, None], noise)
        if own is not None:
            beyond = radius.beyond(part.log_length(own[:, None]))
            taken = (home == index) & (strata == np.minimum(beyond * part.pairs, part.pairs - 1).astype(int))
            offsets = np.where(taken, (own - part.mean)[:, None], offsets)
        points += [part.mean[:, None] + offsets, part.mean[:, None] - offsets]
    z = np.concatenate(points, axis=1)
    shares = np.array([part.log_share(z) for part in parts])
    source = np.repeat(np.arange(len(parts)), [2 * part.pairs for part in parts])
    shares -= (source_share := shares[source, np.arange(len(source))])
    with np.errstate(over="ignore"):  # a place that belongs wholly to another ellipsoid gets no weight
        log_proposal = source_share + np.log(np.exp(2 * shares).sum(axis=0) * (2 / len(source)))
    return z, log_proposal
