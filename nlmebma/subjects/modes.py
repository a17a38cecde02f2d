"""Each subject's most probable standardised effects, and the curvature there, by Gauss-Newton."""

from typing import NamedTuple

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.model.model import Model
from nlmebma.subjects.matrices import log_determinant, root_with_identity, solve, squared_length

#: Of the effects, for slopes. A solver's must stand above its error. A closed form's can be fine enough for
#: samples that have almost no noise.
_SOLVER_DIFFERENCE, _EXACT_DIFFERENCE = 1e-4, 1e-6
_LONGEST_STEP = 2.0  # in population SDs
_RETREAT = 0.3  # the share of a failed step that is tried next
#: Where the likelihood is zero, as with a lag beyond the first sample, starts are scattered this widely.
SCATTER = 1.5
_OVERFLOW = 1e200
_CLEARLY = 0.3  # in log mass; a smaller lead may be the same mode, less closely climbed


class Modes(NamedTuple):
    """For S parameter tables and N subjects with d effects."""

    z: Floats  # (d, S, N)
    root: Floats  # (d, d, S, N): the Cholesky factor of the precision
    log_peak: Floats  # (S, N): log likelihood - z'z / 2 at the mode; -inf where none was found

    @property
    def laplace(self) -> Floats:
        """The Laplace approximation to each subject's log likelihood with the effects integrated out."""
        return self.log_peak - log_determinant(self.root)


def ranked(first: Modes, second: Modes) -> tuple[Modes, Modes]:
    """Of two climbs' ends, each subject's mode that holds more mass, and the one that holds less."""
    swap = second.laplace > first.laplace + _CLEARLY
    pairs = list(zip(first, second, strict=True))
    return Modes(*(np.where(swap, b, a) for a, b in pairs)), Modes(*(np.where(swap, a, b) for a, b in pairs))


class Patience(NamedTuple):
    """When to stop climbing. A gain is a next step's squared length in the subject's posterior SDs."""

    steps: int
    gain: float  # a subject with less has arrived, and moves no further
    slack: float = 0.0  # what a table's other subjects may have left in all; at 0 none affects another


CAREFUL = Patience(steps=25, gain=0.003)


def find_modes(
    model: Model, values: Floats, start: Floats | None = None, patience: Patience = CAREFUL
) -> Modes:
    """Climb from `start`, (d, S, N), or from the population's centre. No table affects another."""
    d, shape = model.n_effects, (len(values), model.n_subjects)
    if not d:
        height = model.log_likelihood(values, np.empty((len(values), 1, model.n_subjects, 0)))[:, 0]
        return Modes(np.empty((0, *shape)), np.empty((0, 0, *shape)), height)
    z = np.zeros((d, *shape)) if start is None else start.copy()
    height, root, step, gain = _linearise(model, values, z)
    reach = np.ones(shape)
    for attempt in range(1, patience.steps):
        lost = np.isinf(height)
        remaining = np.where(lost, np.inf, gain * reach**2)
        moving = remaining > patience.gain
        active = np.flatnonzero(np.where(moving, remaining, 0).sum(axis=1) > patience.slack)
        if not len(active):
            break
        trial = z[:, active] + reach[active] * step[:, active]
        if lost.any():
            trial[:, lost[active]] = SCATTER * np.random.default_rng(attempt).standard_normal((d, 1))
        found = _linearise(model, values[active], trial)
        better = moving[active] & (found[0] > height[active])
        for kept, new in zip((z, height, root, step, gain), (trial, *found), strict=True):
            kept[..., active, :] = np.where(better, new, kept[..., active, :])
        factor = np.where(better, 2, np.where((moving & ~lost)[active], _RETREAT, 1))
        reach[active] = np.minimum(factor * reach[active], 1)
    # The last step is not checked, so it is taken only as far as the quadratic can be trusted.
    reach = np.minimum(reach, 1 / np.sqrt(np.maximum(gain, 1)))
    return Modes(z + reach * step, root, height + gain * reach * (1 - reach / 2))


def difference_for(model: Model) -> float:
    """The step in the effects over which to take slopes."""
    return _EXACT_DIFFERENCE if model.candidate.structure.has_gradients else _SOLVER_DIFFERENCE


def _linearise(model: Model, values: Floats, z: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Height, the precision's root, the Newton step, and the slope along that step."""
    d = model.n_effects
    difference = difference_for(model)
    # Differences would magnify the last bits of z, and those depend on who else is in the batch.
    points = z.round(10).transpose(1, 2, 0)[:, None] + difference * np.eye(d + 1, d, -1)[:, None]
    log_likelihood, residuals = (part.swapaxes(0, 1) for part in model.residuals(values, points))
    curvature = np.zeros((d, *z.shape))
    first = np.flatnonzero(np.diff(model.observed_subject, prepend=-1))
    sampled = model.observed_subject[first] if len(first) < model.n_subjects else slice(None)
    with np.errstate(invalid="ignore", over="ignore"):
        slope = (log_likelihood[1:] - log_likelihood[0]) / difference - z
        jacobian = residuals[1:] - residuals[0]
        for a in range(d if len(first) else 0):
            curvature[a:, a][..., sampled] = np.add.reduceat(jacobian[a] * jacobian[a:], first, axis=-1)
        curvature /= difference**2
        # A forward difference is the slope half a step on, which is many SDs if the samples are exact.
        slope += difference / 2 * np.einsum("ii...->i...", curvature)
        unusable = ~(np.trace(curvature) + squared_length(slope) < _OVERFLOW)
    if unusable.any():
        curvature[..., unusable], slope[:, unusable] = 0, 0
    root = root_with_identity(curvature)
    step = solve(root, slope)
    step /= np.maximum(np.sqrt(squared_length(step)) / _LONGEST_STEP, 1)
    height = np.where(unusable, -np.inf, log_likelihood[0] - 0.5 * squared_length(z))
    return height, root, step, np.einsum("i...,i...->...", step, slope)
