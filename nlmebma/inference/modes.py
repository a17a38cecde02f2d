"""Each subject's most probable standardised effects, and the curvature there, by Gauss-Newton."""

from typing import NamedTuple

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.inference.threads import chunks, in_chunks
from nlmebma.model.model import Model

_DIFFERENCE = 1e-4
_POINTS_PER_CHUNK = 12_000
_LONGEST_STEP = 2.0  # in population SDs


class Modes(NamedTuple):
    """For S parameter tables and N subjects with d effects."""

    z: Floats  # (S, N, d)
    precision: Floats  # (S, N, d, d): the identity, plus what the subject's data add
    log_peak: Floats  # (S, N): log likelihood - z'z / 2 at the mode; -inf where none was found

    @property
    def laplace(self) -> Floats:
        """The Laplace approximation to each subject's log likelihood with the effects integrated out."""
        return self.log_peak - 0.5 * np.linalg.slogdet(self.precision)[1]


def find_modes(
    model: Model,
    values: Floats,
    start: Floats | None = None,
    *,
    steps: int = 20,
    tolerance: float = 0.01,
    cores: int = 1,
) -> Modes:
    """Climb from `start`, (S, N, d) or (N, d), or else from the population's centre.

    A table is finished when its subjects' next steps, as squared lengths in their posterior SDs, exceed
    `tolerance` by no more than that in total. Its result never depends on the other tables.
    """
    shape = (len(values), model.n_subjects, model.n_effects)
    z = np.zeros(shape) if start is None else np.array(np.broadcast_to(start, shape))
    parts = in_chunks(
        lambda chunk: _climb(model, values[chunk], z[chunk], steps, tolerance),
        chunks(len(values), (model.n_effects + 1) * model.n_subjects, _POINTS_PER_CHUNK),
        cores,
    )
    return Modes(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def _climb(model: Model, values: Floats, z: Floats, steps: int, tolerance: float) -> Modes:
    if not model.n_effects:
        return Modes(z, np.zeros((*z.shape, 0)), model.log_likelihood(values, z[:, None])[:, 0])
    height, precision, step, gain = _linearise(model, values, z)
    reach = np.ones(z.shape[:2])
    # Where the likelihood is zero, as with a lag beyond the first sample, there is no slope to follow.
    elsewhere = np.random.default_rng(0).standard_normal((steps, model.n_effects))
    for attempt in range(1, steps):
        remaining = np.where(np.isfinite(height), gain * reach**2, np.inf)
        active = np.flatnonzero(np.maximum(remaining - tolerance, 0).sum(axis=1) > tolerance)
        if not len(active):
            break
        trial = z[active] + reach[active, :, None] * step[active]
        trial[np.isinf(height[active])] = 1.5 * elsewhere[attempt]
        found = _linearise(model, values[active], trial)
        better = found[0] > height[active]
        tables, subjects = np.nonzero(better)
        for kept, new in zip((z, height, precision, step, gain), (trial, *found), strict=True):
            kept[active[tables], subjects] = new[better]
        reach[active] = np.where(better, np.minimum(2 * reach[active], 1), 0.3 * reach[active])
        reach[np.isinf(height)] = 1
    # The last step is not checked, so it is taken only as far as the quadratic can be trusted.
    reach = np.minimum(reach, 1 / np.sqrt(np.maximum(gain, 1)))
    return Modes(z + reach[..., None] * step, precision, height + gain * reach * (1 - reach / 2))


def _linearise(model: Model, values: Floats, z: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Height, precision, Newton step, and the slope along that step."""
    d = model.n_effects
    points = z[:, None] + _DIFFERENCE * np.eye(d + 1, d, -1)[:, None]
    log_likelihood, residuals = model.residuals(values, points)
    precision = np.zeros((*z.shape, d))
    first = np.flatnonzero(np.diff(model.observed_subject, prepend=-1))
    sampled = model.observed_subject[first]
    with np.errstate(invalid="ignore", over="ignore"):
        slope = (log_likelihood[:, 1:] - log_likelihood[:, :1]).transpose(0, 2, 1) / _DIFFERENCE - z
        jacobian = (residuals[:, 1:] - residuals[:, :1]) / _DIFFERENCE
        for a in range(d if len(first) else 0):
            sums = np.add.reduceat(jacobian[:, a : a + 1] * jacobian[:, a:], first, axis=-1).mT
            precision[:, :, a, a:][:, sampled] = precision[:, :, a:, a][:, sampled] = sums
        size = np.einsum("snii->sn", precision)
        unusable = ~(size + np.abs(slope).sum(axis=-1) < 1e200)
    precision[unusable], slope[unusable], size[unusable] = 0, 0, 0
    precision += (1 + 1e-11 * size)[..., None, None] * np.eye(d)  # stays positive definite when rounded
    step = np.linalg.solve(precision, slope[..., None])[..., 0]
    step /= np.maximum(np.sqrt(np.einsum("sni,sni->sn", step, step)) / _LONGEST_STEP, 1)[..., None]
    height = np.where(unusable, -np.inf, log_likelihood[:, 0] - 0.5 * np.einsum("sni,sni->sn", z, z))
    return height, precision, step, np.einsum("sni,sni->sn", step, slope)
