"""The log likelihood near one place, as a quadratic in the features. It costs F evaluations, not F²."""

from dataclasses import dataclass

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.inference.likelihood import LOG_ZERO, StudyLikelihood
from nlmebma.model.model import Model
from nlmebma.subjects.summaries import Law

_DIFFERENCE = 1e-3  # large enough to stand above a solver's error


@dataclass(frozen=True, eq=False)
class Quadratic:
    """pull'b - b'(precision)b / 2 in the features b, with the typical values following them."""

    centre: Floats  # (F,): the features at which it was made
    pull: Floats
    precision: Floats
    shear: Floats  # (C, F): how far the core scores follow each feature
    memo: Floats  # the subjects' summaries there
    tug: (
        Floats  # (d, N, F): what each feature, with its shear, adds to the slopes in the subjects' deviations
    )

    def shift(self, features: Floats) -> Floats:
        """How far the core scores lie from where they do at the centre."""
        return (features - self.centre) @ self.shear.T


def expand(probe: StudyLikelihood, core: Floats, features: Floats, memo: Floats) -> Quadratic:
    """Slopes are Laplace's, and curvature is Fisher's information. The variances are held still."""
    size, scores = len(core), np.append(core, features)
    points = scores + _DIFFERENCE * np.eye(len(scores) + 1, len(scores), -1)
    memos = probe.settle(scores[None], memo[None])[1]
    terms = probe.beside(points, memos, np.zeros(len(points), dtype=int))
    values = probe.space.values(points)
    z = probe.modes(values[:1], memos, np.zeros(1, dtype=int)).z[:, 0].T
    candidate = probe.model.candidate
    sigmas = {sigma for error in candidate.errors for sigma in error.sigmas}
    on_sigmas = [effect for effect in candidate.effects if sigmas & set(effect.on)]
    scaled = sigmas & {name for effect in on_sigmas for name in effect.on}
    coefficients = {name for effect in candidate.effects for name in effect.coefficients}
    information, across = _information(probe.model, values, z)
    if on_sigmas:
        acts = np.isin(probe.space.names, [*scaled, *(n for each in on_sigmas for n in each.coefficients)])
        information += _information_in_scale(probe.model, values, z) * np.outer(acts, acts)
    slope = (
        np.sum((terms[1:] - terms[0]) * (np.minimum(terms[1:], terms[0]) > LOG_ZERO), axis=1) / _DIFFERENCE
    )
    slope += _DIFFERENCE / 2 * np.diag(information)  # what a one-sided difference loses

    located = [*candidate.structure.parameters, *scaled, *coefficients]
    follow = np.flatnonzero(np.isin(probe.space.names[:size], located))
    shear = np.zeros((size, len(features)))
    own = information[np.ix_(follow, follow)] + np.eye(len(follow))
    shear[follow] = -np.linalg.solve(own, information[follow, size:])
    strengths, axes = np.linalg.eigh(information[size:, size:] + information[size:, :size] @ shear)
    precision = (axes * np.maximum(strengths, 0)) @ axes.T
    pull = slope[size:] + (slope[:size] - core) @ shear + precision @ features
    back = np.linalg.inv(Law.of(probe.model, values[:1]).cholesky[0])
    tug = -(back.T @ (across[..., size:] + across[..., :size] @ shear)).swapaxes(0, 1)
    return Quadratic(features, pull, precision, shear, memos[0], tug)


def _information(model: Model, values: Floats, z: Floats) -> tuple[Floats, Floats]:
    """Gauss-Newton's, less what each subject's effects (N, d) take up; and that between effects and scores.

    Later `values` each move one score.
    """
    d = model.n_effects
    everyone = np.zeros((*z.shape, len(values) - 1))
    by_score = _slopes(model.residuals(values, np.broadcast_to(z, (len(values), 1, *z.shape)))[1][:, 0])
    if not (d and len(model.observed)):
        return by_score @ by_score.T, everyone
    moved = z + _DIFFERENCE * np.eye(d + 1, d, -1)[:, None]
    by_effect = _slopes(model.residuals(values[:1], moved[None])[1][0]).T
    first = np.flatnonzero(np.diff(model.observed_subject, prepend=-1))
    within = np.add.reduceat(by_effect[:, :, None] * by_effect[:, None], first) + np.eye(d)
    across = np.add.reduceat(by_effect[:, :, None] * by_score.T[:, None], first)
    everyone[model.observed_subject[first]] = across
    taken_up = np.tensordot(across, np.linalg.solve(within, across), ([0, 1], [0, 1]))
    return by_score @ by_score.T - taken_up, everyone


def _information_in_scale(model: Model, values: Floats, z: Floats) -> Floats:
    """Residuals show only half of what samples say about their own SD. This is the other half."""
    scale = model.simulate(values, np.broadcast_to(z, (len(values), 1, *z.shape))).scale[:, 0]
    with np.errstate(divide="ignore"):
        by_score = _slopes(np.log(scale[:, np.isin(model.rows, model.observed)]))
    return by_score @ by_score.T


def _slopes(rows: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num((rows[1:] - rows[0]) / _DIFFERENCE, posinf=0, neginf=0)
