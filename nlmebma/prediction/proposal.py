"""An importance sampling proposal for one subject's population draw and random effects together."""

import numpy as np

from nlmebma.arrays import Floats, Ints
from nlmebma.prediction.coordinates import Coordinates
from nlmebma.prediction.rivals import Rivals
from nlmebma.stats.proposals import StudentMixture
from nlmebma.stats.psis import normalise, resample

_FROM_POPULATION = 0.05  # shares of the draws that guard against a mode that the fit has missed
_FROM_WIDE = 0.07
_FROM_RIVALS = 0.25
_WIDENING = 2.5
_UNTILTED = 0.15
_FEW_DRAWS = 10


class Proposal:
    """Population draws tilted towards some weighted points, then a Student-t mixture for the effects."""

    def __init__(
        self,
        coordinates: Coordinates,
        index: Ints,
        z: Floats,
        weights: Floats,
        components: int,
        rng: np.random.Generator,
    ) -> None:
        matter = weights > 1e-3 / len(weights)
        index, z, weights = index[matter], z[matter], weights[matter] / weights[matter].sum()
        scores = coordinates.scores
        tilt = weights @ scores[index]
        tilt *= max(1 - len(tilt) * (weights @ weights) / (tilt @ tilt + 1e-12), 0)  # less what is noise
        held = np.bincount(index, weights, len(scores))
        few = min(_FEW_DRAWS * float(held @ held), 1)  # no smooth tilt can single out a few draws
        chances = (1 - few) * normalise(scores @ tilt) + few * held
        self._chances = (1 - _UNTILTED) * chances + _UNTILTED / len(scores)

        features = coordinates.features(index, z, weights)
        features = features - weights @ features[index]
        weighted = features[index].T * weights
        ridge = 1e-4 * np.eye(features.shape[1])
        self._offsets = features @ np.linalg.solve(weighted @ features[index] + ridge, weighted @ z)
        self._mixture = _fit(z - self._offsets[index], weights, components, rng) if z.shape[1] else None

    def sample(self, n: int, rng: np.random.Generator, rivals: Rivals | None) -> tuple[Ints, Floats, Floats]:
        """Return the population draws' indices, the effects, and log population law - log proposal."""
        index = resample(self._chances, n, rng)
        log_ratio = -np.log(len(self._chances) * self._chances[index])
        offsets = self._offsets[index]
        if self._mixture is None:
            return index, offsets, log_ratio
        plain, apart = round(_FROM_POPULATION * n), 0 if rivals is None else round(_FROM_RIVALS * n)
        z = offsets + self._mixture.draw(n, rng)
        z[:plain] = rng.standard_normal((plain, z.shape[1]))
        if rivals is not None:
            z[-apart:] = rivals.draw(index[-apart:], rng)
        log_law = -0.5 * (np.einsum("ni,ni->n", z, z) + z.shape[1] * np.log(2 * np.pi))
        terms = [np.log(plain) + log_law, np.log(n - plain - apart) + self._mixture.logpdf(z - offsets)]
        if rivals is not None:
            terms.append(np.log(apart) + rivals.logpdf(index, z))
        return index, z, log_ratio + log_law - np.logaddexp.reduce(terms) + np.log(n)


def _fit(points: Floats, weights: Floats, components: int, rng: np.random.Generator) -> StudentMixture:
    whole = fitted = StudentMixture.around(points, weights)
    if components > 1:
        # Start each component far from the others, as k-means++ does, so that small modes get one.
        standard = points @ np.linalg.inv(whole.roots[0]).T
        seeds, distance = [], np.full(len(points), 1e6)
        for _ in range(components):
            seeds.append(resample(normalise(np.log(weights * (distance + 1e-12))), 1, rng)[0])
            distance = np.minimum(distance, ((standard - standard[seeds[-1]]) ** 2).sum(axis=1))
        shapes = np.repeat(whole.shapes / 2, components, axis=0)
        fitted = StudentMixture(np.full(components, 1 / components), points[seeds], shapes)
        fitted = fitted.refit(points, weights, steps=10).with_floor(0.03)
    wide = StudentMixture(whole.shares, whole.means, _WIDENING**2 * whole.shapes)
    return StudentMixture.blend([fitted, wide], [1 - _FROM_WIDE, _FROM_WIDE])
