"""A group's model weights given their own samples, and the checks on that conditioning."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from nlmebma.arrays import Flags, Floats, Ints
from nlmebma.errors import UntrustworthyError
from nlmebma.prediction.job import Job
from nlmebma.records.refusals import listed, rows_text
from nlmebma.stats.batches import batch_size

UNEXPLAINED = 11.0  # in log density: 4.7 SDs of a normal, which one sample in 400,000 exceeds
_MATTERS = 1e-3  # the weight from which a candidate's conditioning must be sound
_LEAST_POOL_ESS = 100
FEWEST_POPULATION_DRAWS = 25
_BATCHES = (20, 125)  # the fewest and the most
_POOL_BATCHES = (10, 20)  # likewise of a pool, whose lanes hide their evenness if they are cut
_PER_BATCH = 4  # effective population draws, so that batches are nearly independent
_LONGEST_REPEATS = 8
_LIGHT = 0.01  # the study's weight below which a candidate is fitted only roughly
_ROUGH_SE = 0.05  # above the error that a heavier candidate's log evidence has
_REVIVED = 0.0125  # weight × error: as much as that error can move any weight


@dataclass(frozen=True, eq=False)
class Support:
    """What stands behind a candidate's draws of a subject."""

    ess: float  # how many independent draws they are worth
    samples: int = 0  # how many of the subject's samples condition them
    log_evidence: float = 0.0  # of those samples
    se: float = 0.0
    pool_ess: float = np.inf  # of the importance draws that they were resampled from
    population_ess: float = np.inf  # how many population draws the samples leave in play
    mean_error: float = 0.0  # integration error that all the draws share
    lanes: int = 0  # the independent parts of the pool that they were resampled from


@dataclass(frozen=True, eq=False)
class Weighing:
    """Each is (candidates, rows) unless it says otherwise."""

    log_weights: Floats  # unnormalised; a subject's samples act on "bma" weights only
    se: Floats  # of the log weights
    log_evidence: Floats  # of the training data and the row's conditioning samples
    ess: Floats
    posterior_ess: Floats  # (candidates,) of the population draws; infinite if nothing is estimated
    mean_error: Floats  # integration error that all of a candidate's draws share
    batches: Ints  # how many nearly independent ones the draws can be cut into
    samples_used: Ints  # (rows,)
    unexplained: Ints  # positions in the job's events of samples that no candidate can explain

    @property
    def weights(self) -> Floats:
        """The normalised weights."""
        return np.asarray(softmax(self.log_weights, axis=0))

    def worth(self, quantities: Iterable[np.ndarray]) -> Floats:
        """How many independent draws each candidate's (draws, rows) quantity is worth, for its mean.

        Draws follow the order of the population draws. So the spread between batches of them shows the
        posterior's repeats and autocorrelation, and what conditioning did, as far as they touch the quantity.
        """
        worth = np.array(self.ess, dtype=float)
        for k, (own, values) in enumerate(zip(worth, quantities, strict=True)):
            measured = (self.samples_used > 0) | np.isfinite(self.posterior_ess[k])
            if measured.any():
                found = batch_size(values, self.batches[k])
                # A few draws' repeats can fill whole batches, which then agree.
                most = np.where(own < len(values) / _LONGEST_REPEATS, own, np.inf)
                np.copyto(own, np.minimum(found, most), where=measured & np.isfinite(found))
        return worth

    def at(self, rows: Ints) -> "Weighing":
        """The same for some of the rows."""
        whole = ("posterior_ess", "unexplained")
        return replace(self, **{name: of[..., rows] for name, of in vars(self).items() if name not in whole})


def weigh(
    job: Job,
    subjects: Ints,
    supports: list[list[Support]],
    surprises: list[Floats],
    rows: int,
    owners: Ints | None = None,
) -> Weighing:
    """Weigh the candidates, each with one support for all rows or one per row, and tell what looks wrong.

    `owners` gives each row's subject, where samples condition several.
    """

    def each(name: str) -> np.ndarray:
        table = np.array([[getattr(support, name) for support in own] for own in supports])
        return np.broadcast_to(table, (len(supports), rows))

    own_evidence = each("log_evidence")
    first, last = job.records.starts[[subjects[0], subjects[-1] + 1]]
    samples = first + np.flatnonzero(job.conditioning[first:last])
    log_weights, se = job.log_weights(own_evidence, each("se"))
    posterior_ess = np.array([population.ess for population in job.populations(subjects).values()])
    batches = np.clip(posterior_ess[:, None] / _PER_BATCH, *_BATCHES).astype(np.int64)
    weighing = Weighing(
        np.where(job.dropped[:, subjects[:1]], -np.inf, log_weights),
        se,
        job.ensemble.weights["log_evidence"].to_numpy()[:, None] + own_evidence,
        each("ess"),
        posterior_ess,
        each("mean_error"),
        np.where(each("lanes"), each("lanes").clip(*_POOL_BATCHES), batches),
        each("samples")[0],
        samples[np.min(surprises, axis=0) > UNEXPLAINED],
    )
    if len(samples):
        owners = np.full(rows, subjects[0]) if owners is None else owners
        weights, pool_ess, in_play = weighing.weights, each("pool_ess"), each("population_ess")
        for subject in subjects[job.samples_used[subjects] > 0]:
            own = owners == subject
            _check(job, subject, weighing.unexplained, weights[:, own], pool_ess[:, own], in_play[:, own])
    return weighing


def _check(job: Job, at: int, unexplained: Ints, weights: Floats, pool_ess: Floats, in_play: Floats) -> None:
    """Refuse, or warn of, what is wrong with one subject's conditioning."""

    def fall_short(sizes: Floats, least: float) -> Flags:
        return np.asarray(((sizes < least) & (weights > _MATTERS)).any(axis=1))

    subject, names = (
        f"{job.records.source}, ID {job.records.ids[at]}",
        np.array(list(job.ensemble.candidates)),
    )
    first, last = job.records.starts[at : at + 2]
    if len(own := unexplained[(first <= unexplained) & (unexplained < last)]):
        where = rows_text(job.records.events["row"].to_numpy()[own])
        job.note(
            f"{subject}, {where}: no candidate can explain this sample from the doses and earlier samples. "
            "Check its value, unit and time, and the dosing history; predictions that use it are suspect.",
            kind="unexplained samples",
        )
    if (failed := fall_short(pool_ess, _LEAST_POOL_ESS)).any():
        raise UntrustworthyError(
            f"{subject}: the random effects of model {', '.join(names[failed])} could not be conditioned "
            f"on the samples (effective sample size under {_LEAST_POOL_ESS} after every retry). Check the "
            "samples, their units and the doses, or ask for more draws."
        )
    if (thin := fall_short(in_play, FEWEST_POPULATION_DRAWS)).any():
        job.note(
            f"{subject}: the samples are so unlike the training data that fewer than "
            f"{FEWEST_POPULATION_DRAWS} population draws of model {', '.join(names[thin])} fit them, so the "
            "intervals and weights are rough. If the samples are right, refit with this subject in the "
            "training data.",
            kind="subjects unlike the training data",
        )
    if (revived := _revived(job, weights)).any():
        job.note(
            f"{subject}: the samples give weight to model {listed(names[revived])}, which the study left "
            "light and so fitted roughly. The mcse columns include that error. To shrink it, rerun with "
            "precision = 0.02 beside seed in the analysis file.",
            kind="subjects who give weight to a roughly fitted model",
        )


def _revived(job: Job, weights: Floats) -> Flags:
    """Light candidates whose rough evidence, at two standard errors, could move these weights."""
    ensemble = job.ensemble
    se = ensemble.weights["log_evidence_se"].to_numpy()
    rough = (ensemble.weights_for("bma").to_numpy() < _LIGHT) & (se > _ROUGH_SE) & (job.weights == "bma")
    return np.asarray(rough & (weights.max(axis=1, initial=0) * np.expm1(2 * se.clip(max=20)) / 2 > _REVIVED))
