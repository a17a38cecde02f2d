"""Adaptive importance sampling over scores, of a posterior or of several neighbouring ones together.

Every draw is first weighed by a cheap approximation. Russian roulette then ends most of those that it
finds light, and only the survivors pay for the exact likelihood. So the approximation costs only time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.inference.proposal import Proposal
from nlmebma.inference.stages import Report
from nlmebma.inference.weighted import Sample
from nlmebma.stats.psis import effective_size, log_mean, normalise, resample, temper

#: From scores (S, D) and subjects' log likelihoods (S, N), each target's log ratio to the posterior (S, J).
Tilts = Callable[[Floats, Floats], Floats]

_OUTSIZED = 5.0  # times a typical weight: such a draw may be the edge of a mode that the search missed
#: Roulette spares weights above this share of a typical one, which adds at most that share to the variance.
_SPARED = 0.5
#: A lighter draw's chance is this power of its weight. Higher ones lose more on wrong guesses than they save.
_MERCY = 0.45
TUNING_DRAWS = 16
_RETUNING = 4  # the likelihood is tuned again, on more draws, whenever the spending has grown this much


class Likelihood(Protocol):
    """A log likelihood with a term for each subject, (S, N)."""

    spent: float  # in evaluations

    def approximate(self, scores: Floats, /) -> Floats:
        """Any cheap guess."""

    def estimate(self, scores: Floats, rng: np.random.Generator, /) -> tuple[Floats, Floats]:
        """Terms whose exponentials are unbiased and independent, and draws of the subjects' effects."""

    def tune(self, scores: Floats, rng: np.random.Generator, /) -> None:
        """Prepare for scores like these."""


def untilted(scores: Floats, _log_likelihood: Floats) -> Floats:
    return np.zeros((len(scores), 1))


class Seen(NamedTuple):
    """What is remembered of every draw, to learn from."""

    scores: Floats
    rough: Floats  # the approximation's log weight
    tilts: Floats  # (S, J)
    log_chance: Floats  # of surviving the roulette
    error: Floats  # exact log weight - rough; NaN for those that did not survive


@dataclass(eq=False)
class Adaptation:
    """A proposal that learns from everything drawn so far. Each draw is weighed by the one that made it."""

    likelihood: Likelihood
    proposal: Proposal
    rng: np.random.Generator
    tilts: Tilts = untilted
    is_tuned: bool = False

    def __post_init__(self) -> None:
        self.drawn = 0
        self._fewest = 24 + 4 * self.proposal.size  # effective draws that a proposal can be fitted to
        self._smallest_batch = self._fewest * (4 + self.proposal.pieces)
        self._history: list[Seen] = []
        self._correction: Callable[[Floats], Floats] = lambda scores: np.zeros(len(scores))
        self._log_constants: Floats | None = None  # each target's evidence, roughly

    def sample(self, shortfall: Callable[[Sample], float], budget: float, report: Report) -> Sample:
        """Draw until `shortfall`, the factor by which a sample must still grow, is 1; or the budget ends.

        Early batches are dropped where the sample is worth more without them.
        """
        batches: list[Sample] = []
        before, n, tuned_at, tunings = self.likelihood.spent, self._smallest_batch, np.inf, 1
        while True:
            batches.append(self._batch(n))
            seen = Seen(*map(np.concatenate, zip(*self._history, strict=True)))
            log_weights = self._believed(seen)
            sample = self._best_of(batches)
            lacking, spent = shortfall(sample), self.likelihood.spent - before
            report(max(1 / max(lacking, 1), spent / budget), sample.se if self.tilts is untilted else None)
            if lacking <= 1 or spent >= budget:
                return sample
            self._learn(seen.scores, log_weights, n)
            tuned_at = min(tuned_at, _RETUNING * spent)
            if spent > tuned_at:
                tuned_at, tunings = _RETUNING * spent, tunings + 1
                self._tune(seen.scores, log_weights, tunings * TUNING_DRAWS)
            affordable = (budget - spent) * self.drawn / spent
            # Batches double at first. Later ones grow by half, since the last may overshoot the goal.
            largest = self.drawn / (1 if len(batches) < 3 else 2)
            n = int(max(min(1.1 * (lacking - 1) * sample.drawn, largest, affordable), self._smallest_batch))

    def _batch(self, n: int) -> Sample:
        scores, log_ratio = self.proposal.draw(n, self.rng)
        rough = self.likelihood.approximate(scores)
        new = Seen(scores, log_ratio + rough.sum(axis=1), self.tilts(scores, rough), *np.full((2, n), np.nan))
        guess = self._pooled((new.rough + self._correction(scores))[:, None] + new.tilts)
        if not self.is_tuned:
            self._tune(scores, guess, TUNING_DRAWS)
        new.log_chance[:] = _MERCY * self._below_spared(guess)
        kept = self.rng.random(n) < np.exp(new.log_chance)
        terms, effects = self.likelihood.estimate(scores[kept], self.rng)
        log_weights = log_ratio[kept] + terms.sum(axis=1)
        new.error[kept], new.tilts[kept] = log_weights - new.rough[kept], self.tilts(scores[kept], terms)
        self._history.append(new)
        self.drawn += n
        return Sample(scores[kept], terms, effects, log_weights - new.log_chance[kept], n)

    def _believed(self, seen: Seen) -> Floats:
        """Every draw's log weight as best it is known, after learning how the approximation errs.

        A survivor that was heavier than guessed also stands for the like ones that the roulette ended.
        """
        known = np.flatnonzero(~np.isnan(seen.error))
        recent = known[len(known) // 3 :]  # tuning changes the approximation
        self._correction = _regression(seen.scores[recent], seen.error[recent])
        log_weights = seen.rough + self._correction(seen.scores)
        guess, exact = log_weights[known], (seen.rough + seen.error)[known]
        excess = -np.expm1(np.minimum(guess - exact, 0))
        log_weights[known] = exact + np.log1p(excess * np.expm1(-seen.log_chance[known]))
        each = log_weights[:, None] + seen.tilts
        self._log_constants = log_mean(_truncated(each), axis=0)
        return self._pooled(each)

    def _pooled(self, log_weights: Floats) -> Floats:
        """From weights (S, J) for each target, those for their sum, each normalised."""
        known = self._log_constants
        return log_mean(log_weights - (log_mean(log_weights, axis=0) if known is None else known))

    def _below_spared(self, log_weights: Floats) -> Floats:
        spared = min(_typical(log_weights) + np.log(_SPARED), np.sort(log_weights)[-self._fewest])
        return np.minimum(log_weights - spared, 0)

    def _best_of(self, batches: list[Sample]) -> Sample:
        log_weights = [
            self._pooled(batch.log_weights[:, None] + seen.tilts[~np.isnan(seen.error)])
            for batch, seen in zip(batches, self._history, strict=True)
        ]
        worth = [effective_size(np.concatenate(log_weights[first:])) for first in range(len(batches))]
        return Sample.join(batches[np.argmax(worth) :])

    def _tune(self, scores: Floats, log_weights: Floats, count: int) -> None:
        """At typical draws and at the heaviest, whose weight may be only the likelihood's noise."""
        typical = resample(temper(log_weights, 2 * count), count - count // 4, self.rng)
        self.likelihood.tune(scores[np.append(typical, np.argsort(-log_weights)[: count // 4])], self.rng)
        self.is_tuned = True

    def _learn(self, scores: Floats, log_weights: Floats, latest: int) -> None:
        """Refit. Weights too uneven to fit to are tempered, so a poor proposal gets there in steps."""
        heaviest, cut_off = np.argsort(-log_weights[-latest:])[:4] - latest, _truncated(log_weights)
        outsized = scores[heaviest[log_weights[heaviest] > _typical(cut_off) + np.log(_OUTSIZED)]]
        log_weights = np.log(temper(cut_off, self._fewest) + 1e-300)
        log_chance = np.minimum(self._below_spared(log_weights) + 1, 0)  # light points only slow the fit
        kept = self.rng.random(len(scores)) < np.exp(log_chance)
        self.proposal.learn(scores[kept], normalise((log_weights - log_chance)[kept]), outsized, self.rng)


def _typical(log_weights: Floats) -> float:
    """The weight of a draw that is chosen by weight, on average."""
    return float(log_mean(2 * log_weights) - log_mean(log_weights))


def _truncated(log_weights: Floats) -> Floats:
    """Cut off at the mean times the root of their number (Ionides 2008), along the first axis."""
    return np.minimum(log_weights, log_mean(log_weights, axis=0) + 0.5 * np.log(len(log_weights)))


def _regression(scores: Floats, error: Floats) -> Callable[[Floats], Floats]:
    """The approximation's error as a ridge regression on each score and its square, kept within its range."""
    centre, spread = scores.mean(axis=0), scores.std(axis=0) + 1e-12
    low, middle, high = np.quantile(error, [0.01, 0.5, 0.99])

    def features(points: Floats) -> Floats:
        standard = (points - centre) / spread
        return np.hstack([standard, (standard**2 - 1) / 2])

    design, y = features(scores), error.clip(low, high) - middle
    slopes = np.linalg.solve(design.T @ design + design.shape[1] * np.eye(design.shape[1]), design.T @ y)
    return lambda points: np.clip(middle + features(points) @ slopes, low, high)
