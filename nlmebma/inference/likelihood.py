"""A study's log likelihood over scores, subject by subject: quickly by Laplace, or exactly but noisily."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from nlmebma.arrays import Floats, Ints
from nlmebma.inference.prior_scores import Space
from nlmebma.inference.threads import chunks, in_chunks
from nlmebma.model.model import Model
from nlmebma.subjects.integral import BLOCK, Allotment, Integral
from nlmebma.subjects.modes import SCATTER, Modes, Patience, find_modes, ranked
from nlmebma.subjects.summaries import Law
from nlmebma.subjects.tuning import tune

#: Stands for the log of a zero likelihood, so that subjects can still be added, left out and counted.
LOG_ZERO = -1e7
_POINTS_PER_CHUNK = 30_000  # enough to hide numpy's overheads, and few enough for the processor's cache
_LARGEST_START = 30.0  # in population SDs; a summary that predicts more is far from where it was made
_SCATTERED_STARTS = 4
_SETTLED = Patience(steps=12, gain=0.003, slack=0.01)
_ONE_STEP = Patience(steps=1, gain=0.0)
#: An unchecked step predicts its own gain to within a fraction, which is all that a weight's guess needs.
_ROUGH = Patience(steps=6, gain=0.05, slack=4.0)


@dataclass(frozen=True, eq=False)
class Guide:
    """What makes the likelihood quick. None of it can change what is estimated."""

    anchors: Floats  # (A, D) scores; a draw's modes are predicted from the nearest
    summaries: Floats  # of the subjects there
    allotment: Allotment


class StudyLikelihood:
    """Every result is (S, N), for S rows of scores. `spent` counts evaluations of the whole study."""

    def __init__(self, model: Model, space: Space, cores: int = 1) -> None:
        self.model, self.space, self.cores = model, space, cores
        self.spent = 0.0
        d = model.n_effects
        self.nothing_known = np.zeros((1, d, d + 1, model.n_subjects))  # summaries that predict no effects
        self.guide = Guide(np.zeros((1, space.size)), self.nothing_known, Allotment.plain(model))
        self._integral = Integral(model, self.guide.allotment)

    def settle(self, scores: Floats, summaries: Floats) -> tuple[Floats, Floats]:
        """Laplace with the modes found closely, from a summary for each row; and the summaries there."""
        values = self.space.values(scores)
        modes = self.modes(values, summaries, np.arange(len(scores)))
        return _floored(modes.laplace), Law.of(self.model, values).summarise(modes.z, modes.root)

    def beside(self, scores: Floats, summaries: Floats, index: Ints) -> Floats:
        """Laplace as a smooth function of scores that are next to those of `summaries[index]`."""
        return self._laplace(scores, summaries, index, _ONE_STEP)

    def around(self, scores: Floats, summary: Floats) -> Floats:
        """Laplace, roughly, near the place of one summary."""
        return self._laplace(scores, summary[None], np.zeros(len(scores), dtype=int), _ROUGH)

    def approximate(self, scores: Floats) -> Floats:
        """Laplace, roughly, anywhere."""
        return self._laplace(scores, self.guide.summaries, self._nearest(scores), _ROUGH)

    def estimate(
        self, scores: Floats, rng: np.random.Generator, own: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The subject integrals, and a draw of the effects (S, N, d) from each.

        `own` holds the effects that belong to each of `scores`, where those are posterior draws.
        """
        integral, nearest = self._current_integral(), self._nearest(scores)
        log_likelihood = np.empty((len(scores), self.model.n_subjects))
        effects = np.empty((*log_likelihood.shape, self.model.n_effects), dtype=np.float32)

        def fill(job: tuple[slice, np.random.Generator]) -> None:
            chunk, stream = job
            values = self.space.values(scores[chunk])
            modes = self._modes(values, self.guide.summaries[nearest[chunk]], _ROUGH)
            given = None if own is None else own[chunk].transpose(2, 0, 1)
            log_likelihood[chunk], drawn = integral(values, modes, stream, given)
            effects[chunk] = drawn.transpose(1, 2, 0).clip(LOG_ZERO, -LOG_ZERO)

        points = self.guide.allotment.points
        parts = chunks(len(scores), int(points.sum()), _POINTS_PER_CHUNK * len(integral.tiers))
        in_chunks(fill, list(zip(parts, rng.spawn(len(parts)), strict=True)), self.cores)
        self.spent += len(scores) * (points.mean() + self._cost_of_modes)
        return _floored(log_likelihood), effects

    def tune(self, scores: Floats, rng: np.random.Generator) -> None:
        """Learn where the modes lie at these scores, and how each subject is best integrated there.

        An anchor with a subject in a lesser mode would hide all the posterior around it, so each tries
        another's modes too.
        """
        values, old = self.space.values(scores), self.guide
        modes = self._best_modes(values, old.summaries[self._nearest(scores)], old.summaries[:1])
        allotment, modes = tune(self._current_integral(), values, modes, rng)
        new = Law.of(self.model, values).summarise(modes.z, modes.root)
        checked = self.best_of(old.anchors, old.summaries, new[rng.integers(len(new), size=len(old.anchors))])
        self.guide = Guide(np.concatenate([old.anchors, scores]), np.concatenate([checked, new]), allotment)

    def best_of(self, scores: Floats, first: Floats, second: Floats) -> Floats:
        """The summaries at each subject's better mode, of those that two summaries lead to."""
        values = self.space.values(scores)
        return Law.of(self.model, values).summarise(*self._best_modes(values, first, second)[:2])

    def reconsidered(self, scores: Floats, summary: Floats) -> tuple[float, Floats]:
        """How much climbs of the subjects from scattered starts gain at one place, and the summary after."""
        values, n = self.space.values(scores[None]), _SCATTERED_STARTS
        before = best = self.modes(values, summary[None], np.zeros(1, dtype=int))
        starts = SCATTER * np.random.default_rng(0).standard_normal((len(best.z), n, self.model.n_subjects))
        found = find_modes(self.model, np.repeat(values, n, axis=0), starts * (np.arange(n) > 0)[:, None])
        for k in range(n):
            best = ranked(best, Modes(*(part[..., [k], :] for part in found)))[0]
        gain = float(np.sum(_floored(best.laplace) - _floored(before.laplace)))
        return gain, Law.of(self.model, values).summarise(best.z, best.root)[0]

    def _best_modes(self, values: Floats, *summaries: Floats) -> Modes:
        rows = np.arange(len(values))
        return ranked(*(self.modes(values, each, rows % len(each)) for each in summaries))[0]

    def anchor_at(self, scores: Floats, summaries: Floats) -> None:
        """Forget all tuning, and predict modes from these places."""
        self.guide = Guide(scores, summaries, Allotment.plain(self.model))

    def coarse(self) -> "StudyLikelihood":
        """The same, with the fewest points for each subject."""
        other, allotment = copy(self), self.guide.allotment
        points = np.where(allotment.is_mixed, 2 * BLOCK, BLOCK // 2)
        other.guide = replace(self.guide, allotment=replace(allotment, points=points))
        return other

    def modes(self, values: Floats, summaries: Floats, index: Ints) -> Modes:
        """The subjects' modes, from the places that `summaries[index]` predict."""
        parts = in_chunks(
            lambda chunk: self._modes(values[chunk], summaries[index[chunk]], _SETTLED),
            self._chunks(len(values)),
            self.cores,
        )
        return Modes(*(np.concatenate(arrays, axis=-2) for arrays in zip(*parts, strict=True)))

    @property
    def _cost_of_modes(self) -> int:
        return 2 * (self.model.n_effects + 1)

    def _chunks(self, count: int) -> list[slice]:
        self.spent += count * self._cost_of_modes
        return chunks(count, self._cost_of_modes * self.model.n_subjects, _POINTS_PER_CHUNK)

    def _laplace(self, scores: Floats, summaries: Floats, index: Ints, patience: Patience) -> Floats:
        values = self.space.values(scores)
        parts = in_chunks(
            lambda chunk: self._modes(values[chunk], summaries[index[chunk]], patience).laplace,
            self._chunks(len(scores)),
            self.cores,
        )
        return _floored(np.concatenate(parts))

    def _modes(self, values: Floats, summaries: Floats, patience: Patience) -> Modes:
        if (
            len(values) > 1 and not self.space.size and (summaries == summaries[0]).all()
        ):  # one climb serves all
            one = self._modes(values[:1], summaries[:1], patience)
            return Modes(*(part.repeat(len(values), axis=-2) for part in one))
        with np.errstate(over="ignore", invalid="ignore"):  # wide priors reach absurd values
            start = Law.of(self.model, values).predict(summaries)[0]
        start[~(np.abs(start) < _LARGEST_START)] = 0
        return find_modes(self.model, values, start, patience)

    def _nearest(self, scores: Floats) -> Ints:
        anchors = self.guide.anchors
        return np.argmin(0.5 * np.sum(anchors**2, axis=1) - scores @ anchors.T, axis=1)

    def _current_integral(self) -> Integral:
        if self._integral.allotment is not self.guide.allotment:
            self._integral = Integral(self.model, self.guide.allotment)
        return self._integral


def _floored(log_likelihood: Floats) -> Floats:
    return np.fmax(log_likelihood, LOG_ZERO)
