"""A change of variables that follows a thin, curved ridge in a subject's posterior.

Samples with almost no noise, but too few to pin down every effect, leave such a ridge. No ellipsoid can
cover it. So each point is moved across the ridge by as much as the ridge has bent at that place along it.
The move depends on nothing that it changes, and so keeps volumes: the integral stays exact.
"""

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.model.model import Model
from nlmebma.subjects.ellipsoids import Ellipsoid
from nlmebma.subjects.matrices import squared_length, times
from nlmebma.subjects.modes import difference_for

_ACROSS = 100.0  # the precision from which a direction lies across the ridge; the population's is 1
#: Newton steps with the mode's own slopes. Those are wrong far along the ridge, so the secant stretches them.
_STEPS, _STRETCH = 8, (0.05, 20.0)


def bend(model: Model, values: Floats, main: Ellipsoid, z: Floats) -> Floats:
    """What to add to points (d, K, S, N) that were drawn as if the ridge through `main` were straight."""
    d, step = model.n_effects, difference_for(model)
    precisions, axes = np.linalg.eigh(np.einsum("iksn,jksn->snij", main.root, main.root))
    across = precisions > _ACROSS
    project, solve = (
        np.einsum("snik,snk,snjk->ijsn", axes, scale, axes)[:, :, None]
        for scale in (across, across / precisions)
    )

    def residuals(points: Floats) -> Floats:
        return model.residuals(values, points.transpose(2, 1, 3, 0))[1].swapaxes(0, 1)

    mode, owners = main.mean[:, None], np.equal.outer(model.observed_subject, np.arange(model.n_subjects))
    near = residuals(mode + step * np.eye(d, d + 1, 1)[..., None, None])
    on_line, (moved, before, taken) = z - times(project, z - mode), np.zeros((3, *z.shape))
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        slopes = (near[1:] - near[0])[:, None] / step
        for _ in range(_STEPS):
            newton = -times(solve, np.nan_to_num(slopes * (residuals(on_line + moved) - near[0])) @ owners)
            change = before - newton
            secant = np.nan_to_num(np.sum(taken * change, axis=0) / squared_length(change), nan=1)
            before, taken = newton, newton * np.where(secant > 0, secant, 1).clip(*_STRETCH)
            moved += taken
    return np.where((np.abs(moved) < _ACROSS).all(axis=0), moved, 0)  # far out, the steps may run away
