"""A quick normal approximation to the population posterior, from each subject's Laplace approximation."""

from dataclasses import dataclass, field, replace

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.inference.change import Change
from nlmebma.inference.modes import find_modes
from nlmebma.inference.space import Space, log_prior
from nlmebma.model.model import Model

_DIFFERENCE = 1e-3
_MOST_STEPS = 120
_IMPOSSIBLE = -1e8  # stands for a subject's zero likelihood, so that fewer such subjects count as better


@dataclass(frozen=True)
class Tether:
    """Holds one score near a place, so that a pilot describes that region of a ridge."""

    coordinate: int
    place: float
    width: float = 0.4


@dataclass(frozen=True, eq=False)
class Pilot:
    """A peak of the posterior over scores, or the highest place near a tether."""

    scores: Floats
    covariance: Floats
    height: float  # log prior + approximate log likelihood at `scores`
    z: Floats  # (N, d): the subjects' modes there
    tether: Tether | None = None

    @property
    def log_mass(self) -> float:
        """A rough log evidence of the region around the pilot."""
        return self.height + 0.5 * float(np.linalg.slogdet(2 * np.pi * self.covariance)[1])

    def distance(self, scores: Floats) -> float:
        """The squared distance to a point, in the pilot's SDs."""
        return float((scores - self.scores) @ np.linalg.solve(self.covariance, scores - self.scores))


@dataclass(frozen=True, eq=False)
class Surface:
    """The approximate log posterior over scores."""

    model: Model
    space: Space
    cores: int = 1
    tether: Tether | None = None
    change: Change = field(default_factory=Change)

    def tethered(self, tether: Tether | None) -> "Surface":
        return replace(self, tether=tether)

    def _subjects(
        self, scores: Floats, z: Floats | None, steps: int, tolerance: float
    ) -> tuple[Floats, Floats]:
        values = self.space.values(scores)
        modes = find_modes(self.model, values, z, steps=steps, tolerance=tolerance, cores=self.cores)
        subjects = np.maximum(modes.laplace, _IMPOSSIBLE)
        if self.change.without is not None:
            subjects[:, self.change.without] = 0
        return subjects, modes.z

    def _tension(self, scores: Floats) -> Floats:
        if self.tether is None:
            return np.zeros(scores.shape[:-1])
        return 0.5 * ((scores[..., self.tether.coordinate] - self.tether.place) / self.tether.width) ** 2

    def _prior(self, scores: Floats) -> Floats:
        return log_prior(scores) + self.change.log_prior_ratio(self.space, scores) - self._tension(scores)

    def _at(self, scores: Floats, z: Floats | None) -> tuple[float, Floats]:
        subjects, modes = self._subjects(scores[None], z, 12, 0.003)
        return float(subjects.sum() + self._prior(scores[None])[0]), modes[0]

    def _slopes(self, scores: Floats, z: Floats) -> tuple[Floats, Floats]:
        """The gradient, and the curvature that the scatter of the subjects' own gradients suggests."""
        points = scores + _DIFFERENCE * np.eye(self.space.size + 1, self.space.size, -1)
        subjects, prior = self._subjects(points, z, 2, -1.0)[0], self._prior(points)
        own = (subjects[1:] - subjects[0]) / _DIFFERENCE
        own[:, subjects.min(axis=0) == _IMPOSSIBLE] = 0
        gradient = own.sum(axis=1) + (prior[1:] - prior[0]) / _DIFFERENCE
        own -= own.mean(axis=1, keepdims=True)
        curvature = own @ own.T
        curvature += np.diag(1 + 0.01 * np.diag(curvature))
        if self.tether is not None:
            curvature[self.tether.coordinate, self.tether.coordinate] += self.tether.width**-2
        return gradient, curvature

    def climb(self, scores: Floats, z: Floats | None = None, *, hopeless: float = -np.inf) -> Pilot:
        """Find a peak by BFGS. A climb that cannot hope to reach the height `hopeless` is given up."""
        height, z = self._at(scores, z)
        gradient, curvature = self._slopes(scores, z)
        heights, fresh = [height], True
        for _ in range(_MOST_STEPS):
            step = np.linalg.solve(curvature, gradient)
            if step @ gradient < 0.02 and fresh:
                break
            step /= max(1, np.abs(step).max())
            for _ in range(12):
                reached, modes = self._at(scores + step, z)
                if reached > height or step @ gradient < 0.005:
                    break
                step *= 0.3
            gained = reached - height
            if gained > 0:
                scores, z, height, before = scores + step, modes, reached, gradient
                heights.append(height)
                gradient, scatter = self._slopes(scores, z)
                bend, expected = before - gradient, curvature @ step
                if bend @ step > 0.2 * (expected @ step):
                    curvature = curvature + np.outer(bend, bend) / (bend @ step)
                    curvature -= np.outer(expected, expected) / (expected @ step)
                else:  # far flatter than was thought: lengthen the steps
                    curvature = curvature - 0.8 * np.outer(expected, expected) / (expected @ step)
            if gained < 0.01 and fresh:
                break
            # The curvature remembers the steep slopes of the start, so renew it now and then.
            fresh = gained < 0.01 or (gained > 5 + 0.2 * self.model.n_subjects)
            if fresh:
                curvature = scatter if gained > 0 else self._slopes(scores, z)[1]
            if len(heights) > 6 and height + 10 * (height - heights[-4]) < hopeless:
                break
        return Pilot(scores, np.linalg.inv(curvature), height + float(self._tension(scores)), z, self.tether)

    def measure(self, pilot: Pilot) -> Pilot:
        """Measure the covariance over one SD either way, which suits a skewed peak better than its tip."""
        size = self.space.size
        a, b = np.triu_indices(size, 1)
        directions = np.vstack([np.eye(size), (np.eye(size)[a] + np.eye(size)[b]) / np.sqrt(2)])
        for _ in range(3):
            root = np.linalg.cholesky(pilot.covariance)
            points = pilot.scores + np.vstack([np.zeros(size), directions, -directions]) @ root.T
            subjects, _ = self._subjects(points, pilot.z, 4, 0.1)
            heights = subjects.sum(axis=1) + self._prior(points)
            bends = np.minimum((heights[0] - heights[1:]).reshape(2, -1), 50).sum(axis=0)
            curvature = np.diag(bends[:size])
            curvature[a, b] = curvature[b, a] = bends[size:] - (bends[a] + bends[b]) / 2
            strengths, axes = np.linalg.eigh(curvature)
            covariance = root @ (axes / np.maximum(strengths, 0.1)) @ axes.T @ root.T
            variances, axes = np.linalg.eigh(covariance)
            pilot = replace(
                pilot,
                covariance=(axes * np.clip(variances, 1e-12, 4 if self.change.priors else 1.5)) @ axes.T,
            )
            if strengths[0] > 0.15 and strengths[-1] < 8:
                break
        return pilot
