"""Effects for a large pool: independent lanes of tables, each with its points on a lattice."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from nlmebma.arrays import Floats
from nlmebma.model.model import Model
from nlmebma.stats.even import lattice_points
from nlmebma.stats.psis import log_mean, normalise
from nlmebma.subjects.bending import bend
from nlmebma.subjects.ellipsoids import Ellipsoid, Radius
from nlmebma.subjects.matrices import inverse, squared_length, times, transposed

LANE = 13  # tables, so that a usual pool has about as many lanes as its errors have batches
_CORRECTED_VARIANCE = (0.3, 1e6)  # relative to the mode's own; a few heavy draws look tighter than they are

Generators = Sequence[np.random.Generator]  # one for each subject, so that none affects another


def propose_lanes(
    model: Model, values: Floats, parts: list[Ellipsoid], rngs: Generators, *, is_bent: bool
) -> tuple[Floats, Floats]:
    """Effects (S, K, N, d) in opposite pairs, and the log of their density over the proposal's, (S, K, N)."""
    if not parts:
        return np.empty((len(values), 1, len(rngs), 0)), np.zeros((len(values), 1, len(rngs)))

    def bent(part: Ellipsoid, z: Floats, sign: int) -> Floats:
        return z + sign * bend(model, values, part, z) if is_bent else z

    shape = len(parts), model.n_effects + 1, len(values) // LANE
    shifts = np.stack([rng.random(shape) for rng in rngs], axis=-1)
    z = np.hstack([bent(part, _points(part, own), 1) for part, own in zip(parts, shifts, strict=True)])
    log_proposal = log_mean(np.array([part.log_share(bent(part, z, -1)) for part in parts]), axis=0)
    log_ratio = np.log(z.shape[1] / (2 * len(parts))) - 0.5 * squared_length(z) - log_proposal
    return z.transpose(2, 1, 3, 0).copy(), log_ratio.swapaxes(0, 1)


def _points(part: Ellipsoid, shifts: Floats) -> Floats:
    """Points (d, K, S, N), from uniform shifts (d + 1, lanes, N). A lattice gives lengths and directions."""
    d, n = len(shifts) - 1, shifts.shape[-1]
    shares = lattice_points(LANE * part.pairs, shifts).reshape(d + 1, LANE, part.pairs, -1, n)
    shares = shares.transpose(0, 2, 3, 1, 4).reshape(d + 1, part.pairs, -1, n)
    noise = ndtri(shares[1:])
    noise *= Radius.of(d).length(shares[0]) / np.sqrt(squared_length(noise))
    offsets = times(transposed(inverse(part.root))[:, :, None], noise)
    return part.mean[:, None] + np.hstack([offsets, -offsets])


def corrections(main: Ellipsoid, z: Floats, log_weights: Floats) -> list[Floats]:
    """A pool's moments in an ellipsoid's noise: as they are, and stressing the places that it neglected."""
    noise = main.noise(z.transpose(3, 1, 0, 2)).transpose(3, 0, 2, 1).reshape(*z.shape[2:], -1)
    weights = normalise(np.stack([log_weights, 2 * log_weights]))[:, :, None]
    mean = noise @ weights.mT
    variances, axes = np.linalg.eigh(((noise - mean) * weights) @ (noise - mean).mT)
    root = np.linalg.cholesky(axes / variances.clip(*_CORRECTED_VARIANCE)[..., None, :] @ axes.mT)
    return list(np.concatenate([root, mean], axis=-1).transpose(0, 2, 3, 1))
