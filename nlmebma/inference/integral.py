"""The subject integral: each subject's likelihood at population parameters, with their effects removed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nlmebma.arrays import Floats, Ints
from nlmebma.inference.inner import Ellipsoid, choose, log_mean, sample_effects
from nlmebma.inference.modes import Modes, find_modes
from nlmebma.inference.pilot import Pilot
from nlmebma.inference.space import Space
from nlmebma.inference.threads import chunks, in_chunks
from nlmebma.model.model import Model
from nlmebma.stats.proposals import StudentMixture

#: Points come in blocks of 16: 14 around the mode, and 2 from the population as a defence.
#: A subject with an adapted mixture has blocks of 32, of which that mixture's 6 components get 24.
BLOCK = 16
ADAPTED_COMPONENTS = 6
#: Stands for the log of a zero likelihood, so that leaving a subject out is still a subtraction.
LOG_ZERO = -1e7
_POINTS_PER_CHUNK = 40_000


@dataclass(frozen=True, eq=False)
class Tier:
    """Subjects who get the same number and kind of points."""

    subjects: Ints
    model: Model
    points: int
    adapted: Sequence[StudentMixture]  # per subject, over their parameters themselves; or none

    def sample(
        self, values: Floats, modes: Modes, rng: np.random.Generator, own: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Points and log weights, given the whole study's modes and own effects."""
        d, blocks = self.model.n_effects, self.points // (2 * BLOCK if self.adapted else BLOCK)
        whiten = np.linalg.cholesky(modes.precision[:, self.subjects, :d, :d])
        around_mode = (3 if self.adapted else 7) * blocks
        parts = [
            Ellipsoid(
                modes.z[:, self.subjects, :d], whiten, np.linalg.inv(whiten), _log_det(whiten), around_mode
            ),
            Ellipsoid(np.zeros(d), np.eye(d), np.eye(d), np.zeros(()), blocks),
        ]
        if self.adapted:
            centre, law = self.model.law(values)
            law, inverse = law[:, None], np.linalg.inv(law)[:, None]
            for c in range(ADAPTED_COMPONENTS):
                mean = np.array([mixture.means[c, :d] for mixture in self.adapted])
                root = 1.1 * np.array([mixture.roots[c, :d, :d] for mixture in self.adapted])
                parts.append(
                    Ellipsoid(
                        (inverse @ (mean - centre)[..., None])[..., 0],
                        (np.linalg.inv(root) @ law).mT,
                        (inverse @ root).mT,
                        _log_det(law) - _log_det(root),
                        2 * blocks,
                    )
                )
        own = None if own is None else own[:, self.subjects, :d]
        return sample_effects(self.model, values, parts, rng, own)


def _log_det(triangular: Floats) -> Floats:
    return np.log(np.diagonal(triangular, axis1=-2, axis2=-1)).sum(axis=-1)


class Integral:
    """An unbiased, noisy estimate of each subject's integrated likelihood.

    Each subject's mode is found anew for each population draw, from that of the nearest pilot.
    """

    def __init__(
        self,
        model: Model,
        space: Space,
        pilots: Sequence[Pilot],
        points: Ints,
        adapted: Mapping[int, StudentMixture],
        cores: int = 1,
    ) -> None:
        self.model, self.space, self.pilots, self.cores = model, space, pilots, cores
        self.points, self.adapted = points, adapted
        is_adapted = np.isin(np.arange(model.n_subjects), list(adapted))
        self.tiers = []
        for count, kind in sorted(set(zip(points.tolist(), is_adapted.tolist(), strict=True))):
            subjects = np.flatnonzero((points == count) & (is_adapted == kind))
            part = model if len(subjects) == model.n_subjects else model.subset(subjects)
            self.tiers.append(
                Tier(subjects, part, count, [adapted[i] for i in subjects.tolist()] if kind else [])
            )

    def with_points(self, points: Ints, adapted: Mapping[int, StudentMixture]) -> "Integral":
        return Integral(self.model, self.space, self.pilots, points, adapted, self.cores)

    def modes(self, scores: Floats, values: Floats, cores: int = 1) -> Modes:
        distances = [np.sum((scores - pilot.scores) ** 2, axis=1) for pilot in self.pilots]
        start = np.array([pilot.z for pilot in self.pilots])[np.argmin(distances, axis=0)]
        return find_modes(self.model, values, start, steps=6, tolerance=0.7, cores=cores)

    def __call__(
        self, scores: Floats, rng: np.random.Generator, own: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return log likelihoods (S, N), and effects (S, N, d) drawn from each subject's weighted points.

        `own` holds the effects that belong to each of `scores`, where those are posterior draws.
        """
        n, d = self.model.n_subjects, self.model.n_effects
        values = self.space.values(scores)
        log_likelihood = np.empty((len(scores), n))
        effects = rng.standard_normal((len(scores), n, d), dtype=np.float32)  # for occasions never had
        parts = chunks(len(scores), int(self.points.sum()), _POINTS_PER_CHUNK)

        def fill(job: tuple[slice, np.random.Generator]) -> None:
            chunk, stream = job
            modes = self.modes(scores[chunk], values[chunk])
            log_likelihood[chunk] = modes.log_peak
            for tier in self.tiers if d else ():
                z, weights = tier.sample(values[chunk], modes, stream, None if own is None else own[chunk])
                log_likelihood[chunk, tier.subjects] = log_mean(weights)
                chosen = np.take_along_axis(z, choose(weights, stream)[..., None, None], axis=2)
                effects[chunk, tier.subjects, : z.shape[-1]] = chosen[:, :, 0].clip(-1e30, 1e30)

        in_chunks(fill, list(zip(parts, rng.spawn(len(parts)), strict=True)), self.cores)
        return np.maximum(log_likelihood, LOG_ZERO), effects
