"""Importance sampling of subjects' effects, from a mixture of near-normal ellipsoids in antithetic pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from nlmebma.arrays import Floats
from nlmebma.model.model import Model
from nlmebma.stats.psis import normalise

_TAIL = 4.0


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
        return np.exp(np.minimum(self.power * (log_length - self.log_scale), 700))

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


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """For each table and subject: z = mean + noise @ colour, and noise = (z - mean) @ whiten."""

    mean: Floats  # (S, N, d), or anything that broadcasts to it
    whiten: Floats  # (S, N, d, d), likewise
    colour: Floats
    log_peak: Floats  # the log determinant of `whiten`
    pairs: int

    def log_length(self, z: Floats) -> Floats:
        """Of the noise behind points (S, N, K, d)."""
        noise = (z - self.mean[..., None, :]) @ self.whiten
        return 0.5 * np.log(np.einsum("...i,...i->...", noise, noise) + 1e-300)

    def log_share(self, z: Floats) -> Floats:
        """The log density at points, times the number of pairs."""
        density = Radius.of(z.shape[-1]).log_density(self.log_length(z))
        return density + (self.log_peak + np.log(self.pairs))[..., None]


def choose(log_weights: Floats, rng: np.random.Generator) -> np.ndarray:
    """One index along the last axis, with probability in proportion to the weights."""
    cumulative = np.cumsum(normalise(log_weights), axis=-1)[..., :-1]
    return np.sum(cumulative < rng.random((*log_weights.shape[:-1], 1)), axis=-1)


def log_mean(log_weights: Floats) -> Floats:
    """The log of the mean weight along the last axis."""
    top = np.maximum(log_weights.max(axis=-1), -1e300)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(log_weights - top[..., None]).mean(axis=-1))


def _log_shares(parts: Sequence[Ellipsoid], z: Floats) -> Floats:
    return np.moveaxis(np.array([part.log_share(z) for part in parts]), 0, -1)


def sample_effects(
    model: Model, values: Floats, parts: Sequence[Ellipsoid], rng: np.random.Generator, own: Floats | None
) -> tuple[Floats, Floats]:
    """Return points (S, N, K, d) and log weights (S, N, K), whose mean is unbiased for the likelihood.

    The ellipsoids divide each place among them by their squared shares (Veach's power heuristic), so one
    that is only a defence adds no noise where another fits.

    Averages over posterior draws are biased unless each draw's `own` effects are among its points, and
    the others are drawn given them. So `own` joins an ellipsoid as it would have come from one, takes the
    stratum that its length lies in, and is reflected there to complete the pair.
    """
    radius = Radius.of(model.n_effects)
    if own is not None:
        home = choose(2 * _log_shares(parts, own[:, :, None])[:, :, 0], rng)
    points = []
    for index, part in enumerate(parts):
        shape = (len(values), model.n_subjects, part.pairs)
        noise = rng.standard_normal((*shape, model.n_effects))
        length = radius.length((np.arange(1, part.pairs + 1) - rng.random(shape)) / part.pairs)
        noise *= (length / np.sqrt(np.einsum("...i,...i->...", noise, noise)))[..., None]
        offsets = noise @ part.colour
        if own is not None:
            here = home == index
            beyond = radius.beyond(part.log_length(own[:, :, None])[here, 0])
            offsets[here, np.minimum(beyond * part.pairs, part.pairs - 1).astype(int)] = (own - part.mean)[
                here
            ]
        points += [part.mean[..., None, :] + offsets, part.mean[..., None, :] - offsets]
    z = np.concatenate(points, axis=2)
    shares = _log_shares(parts, z)
    source = np.repeat(np.arange(len(parts)), [2 * part.pairs for part in parts])
    log_proposal = log_mean(2 * shares) - shares[:, :, np.arange(len(source)), source]
    log_proposal += np.log(2 * len(parts) / len(source))
    log_likelihood = model.log_likelihood(values, z.transpose(0, 2, 1, 3)).transpose(0, 2, 1)
    return z, log_likelihood - 0.5 * np.einsum("...i,...i->...", z, z) - log_proposal
