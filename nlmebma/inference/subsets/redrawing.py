"""Gives each posterior draw other subsets, at one evaluation each: far less than a new draw costs.

A draw keeps its core scores and its subjects' effects, which only follow the features as their modes would.
That map has a Jacobian of 1, so choosing by weight among a draw and its alternatives leaves the posterior
as it is.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from nlmebma.arrays import Floats, Ints
from nlmebma.inference.likelihood import LOG_ZERO, StudyLikelihood
from nlmebma.inference.subsets.proposal import FamilyProposal
from nlmebma.inference.subsets.quadratic import Quadratic
from nlmebma.inference.threads import chunks, in_chunks
from nlmebma.inference.weighted import Sample
from nlmebma.model.model import Model
from nlmebma.stats.psis import normalise, resample, resample_in_order
from nlmebma.subjects.ellipsoids import choose
from nlmebma.subjects.matrices import solve, squared_length
from nlmebma.subjects.summaries import Law

_STARTS = 4  # for each effective draw
#: Subsets for each start. Three times as many gain a third, since what is left lies between the cores.
_OFFERED = 16
_OFFERED_PER_CHUNK = 1000


@dataclass(frozen=True, eq=False)
class Redrawn:
    """Equally weighted draws. Those of one origin are adjacent, and not independent."""

    scores: Floats
    log_likelihood: Floats
    effects: Floats
    origin: Ints  # among the weighted draws


def redraw(
    likelihood: StudyLikelihood,
    proposal: FamilyProposal,
    sample: Sample,
    size: float,
    rng: np.random.Generator,
) -> Redrawn:
    """About `size` draws, or more if the sample is worth many."""
    origins = resample_in_order(normalise(sample.log_weights), int(_STARTS * sample.ess), rng)
    patches = choose(proposal.log_responsibilities(sample.scores[origins]), rng)
    by_patch = {int(k): origins[patches == k] for k in np.unique(patches)}
    jobs = [
        (k, own[part])
        for k, own in by_patch.items()
        for part in chunks(len(own), _OFFERED, _OFFERED_PER_CHUNK)
    ]
    work = partial(_redrawn, likelihood, proposal, sample, int(np.clip(size / len(origins), 1, _OFFERED / 2)))
    parts = in_chunks(work, list(zip(jobs, rng.spawn(len(jobs)), strict=True)), likelihood.cores)
    likelihood.spent += len(origins) * _OFFERED
    arrays = [np.concatenate(each) for each in zip(*parts, strict=True)]
    order = np.argsort(arrays[-1], kind="stable")
    return Redrawn(*(each[order] for each in arrays))


def _redrawn(
    likelihood: StudyLikelihood,
    proposal: FamilyProposal,
    sample: Sample,
    kept: int,
    job: tuple[tuple[int, Ints], np.random.Generator],
) -> tuple[Floats, Floats, Floats, Ints]:
    """The fields of `Redrawn`, for some starts in one patch. The first of each one's offers is itself."""
    (patch, starts), rng = job
    model, quadratic = likelihood.model, proposal.learnt.patches[patch].quadratic
    scores, changes, log_ratio = proposal.alternatives(sample.scores[starts], patch, _OFFERED, rng)
    values = likelihood.space.values(scores)
    z = sample.effects[starts].transpose(2, 0, 1)[:, :, None] + _steps(
        model, quadratic, values[:, 0], changes
    )
    effects = np.moveaxis(z, 0, -1)
    terms = model.log_likelihood(np.concatenate(values), np.concatenate(effects)[:, None])
    terms = np.fmax(terms.reshape(z.shape[1:]) - squared_length(z) / 2, LOG_ZERO)
    terms += sample.log_likelihood[starts, None] - terms[:, :1]  # so each still estimates its integral
    chosen = [resample(weights, kept, rng) for weights in normalise(log_ratio + terms.sum(axis=2))]
    at = np.arange(len(starts)).repeat(kept), np.concatenate(chosen)
    return scores[at], terms[at], effects[at].astype(np.float32), starts[at[0]]


def _steps(model: Model, quadratic: Quadratic, values: Floats, changes: Floats) -> Floats:
    """How far the subjects' modes move, (d, S, offers, N). It reads only omegas, which have no effects."""
    law = Law.of(model, values)
    slopes = np.einsum("sji,smjn->ismn", law.cholesky, np.tensordot(changes, quadratic.tug, (2, 2)))
    return solve(law.predict(quadratic.memo[None])[1][:, :, :, None], slopes)
