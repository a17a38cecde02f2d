"""The pilot as the data of Stan's change of variables, in stan_models/functions/whitening.stan."""

from typing import Any

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.inference.modes import find_modes
from nlmebma.inference.pilot import Pilot
from nlmebma.inference.space import Space
from nlmebma.model.model import Model


def _unconstrained(space: Space, scores: Floats) -> Floats:
    """The inverse of Stan's `constrain_value`."""
    values = space.values(scores)[..., space.slots]
    lower, upper = np.array([(prior.lower, prior.upper) for prior in space.priors]).T
    above = np.log(np.where(np.isfinite(lower), values - lower, 1.0))
    below = np.log(np.where(np.isfinite(upper), upper - values, 1.0))
    bounded = np.where(np.isfinite(lower), above - below, below)
    return np.where(np.isfinite(lower) | np.isfinite(upper), bounded, values)


def whitening_data(model: Model, space: Space, pilot: Pilot) -> dict[str, Any]:
    """Describe how subjects' modes and curvature follow the population parameters near the pilot."""
    root = np.linalg.cholesky(pilot.covariance)
    sd = np.sqrt(np.diag(pilot.covariance))
    low, centre, high = _unconstrained(space, pilot.scores + np.outer([-1, 0, 1], sd))
    # Where the map from scores runs backwards, so must the Cholesky factor's column.
    sign = np.sign(high - low)
    root = root * sign
    values = space.values(pilot.scores + np.vstack([np.zeros(space.size), root.T, -root.T]))
    modes = find_modes(model, values, pilot.z, steps=8)

    law = model.law(values)[1][:, None]
    inverse = np.linalg.inv(law)
    prior = inverse.mT @ inverse
    curvature = inverse.mT @ (modes.precision - np.eye(model.n_effects)) @ inverse
    informed = np.einsum("nii->", np.linalg.solve(curvature[0] + prior[0], curvature[0]))
    volume = np.linalg.slogdet(curvature + prior[0])[1].sum(axis=1)
    log_sharpness = (volume - volume[0]) / max(informed, 1.0)
    precision = curvature[0] + prior * np.exp(-log_sharpness)[:, None, None, None]
    pull = (precision @ law @ modes.z[..., None])[..., 0]
    pull = pull[:, np.arange(model.n_effects) < model.subject_effects[:, None]]

    def slope(at: Floats) -> Floats:
        return (at[1 : 1 + space.size] - at[1 + space.size :]).T / 2

    return {
        "pilot_centre": centre,
        "pilot_root": ((high - low) / (2 * sd))[:, None] * root,
        "curvature": curvature[0] if model.n_effects else [],
        "pull": pull[0],
        "pull_slope": slope(pull),
        "sharpness_slope": slope(log_sharpness),
    }
