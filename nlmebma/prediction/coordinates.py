"""Between one subject's standardised effects and their parameters, under every population draw."""

import numpy as np

from nlmebma.arrays import Floats, Ints
from nlmebma.model.model import Model
from nlmebma.prediction.population import Population


class Coordinates:
    """`index` picks each point's population draw."""

    def __init__(self, population: Population, model: Model) -> None:
        self.scores = population.scores
        d = model.n_effects
        self._varies = not population.is_fixed and d > 0
        if self._varies:
            centre, cholesky = model.law(population.values)
        else:
            centre, cholesky = (
                np.zeros((len(self.scores), 1, d)),
                np.tile(np.eye(d), (len(self.scores), 1, 1)),
            )
        self._centre = centre[:, 0]
        self.cholesky = cholesky + 1e-6 * np.eye(d)  # invertible even when a variance is fixed at zero
        self._inverse = np.linalg.inv(self.cholesky)

    def parameters(self, index: Ints, z: Floats) -> Floats:
        """The subject's parameters, on their own scales."""
        return self._centre[index] + np.einsum("nij,nj->ni", self.cholesky[index], z)

    def effects(self, index: Ints, parameters: Floats) -> Floats:
        """The inverse of `parameters`."""
        return np.einsum("nij,nj->ni", self._inverse[index], parameters - self._centre[index])

    def features(self, index: Ints, z: Floats, weights: Floats) -> Floats:
        """Per population draw: its scores, and the effects that would keep the subject where they are.

        Rich samples pin the subject's parameters and sparse ones leave the effects alone; a regression
        on these features finds the blend.
        """
        if not self._varies:
            return self.scores
        holding = self.effects(np.arange(len(self.scores)), weights @ self.parameters(index, z))
        return np.hstack([self.scores, np.clip(holding - weights @ z, -6, 6)])
