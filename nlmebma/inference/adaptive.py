"""Adaptive importance sampling over the population parameters, for the posterior or one near it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.inference.change import Change
from nlmebma.inference.inner import log_mean
from nlmebma.inference.integral import Integral
from nlmebma.inference.sample import Sample
from nlmebma.inference.tuning import TUNING_DRAWS, tune
from nlmebma.stats.proposals import StudentMixture
from nlmebma.stats.psis import Tail, effective_size, normalise, resample, temper, weight_tail

#: The share of every proposal that stays with the starting one, so that no region is forgotten.
_DEFENCE = 0.1
_MOST_COMPONENTS = 60


@dataclass(frozen=True, eq=False)
class Estimate:
    """A log evidence from draws that played no part in choosing their own proposal."""

    sample: Sample
    log_weights: Floats
    tail: Tail

    @property
    def log_evidence(self) -> float:
        return float(log_mean(self.log_weights))

    @property
    def ess(self) -> float:
        return effective_size(self.log_weights)

    @property
    def se(self) -> float:
        """Enlarged for a heavy tail, whose rare large weights a sample's own variance usually misses."""
        allowance = 1 + (np.clip(self.tail.pareto_k - 0.3, 0, 0.5) if self.tail.is_heavy else 0)
        return float(allowance * np.sqrt(max(1 / self.ess - 1 / len(self.sample), 0)))

    def is_settled(self, ess: float) -> bool:
        """Whether the weights have this effective size and a safe tail, or else five times the size."""
        return self.ess >= (ess if self.tail.is_safe else 5 * ess)


class Adaptation:
    """A proposal that learns from everything drawn so far, within a budget of draws."""

    def __init__(
        self,
        integral: Integral,
        change: Change,
        start: StudentMixture,
        budget: int,
        rng: np.random.Generator,
        report: Callable[[float], None] = lambda _: None,
    ) -> None:
        self.integral, self.change, self.rng, self.budget, self.report = integral, change, rng, budget, report
        self._fitted, self._start = start, start.widened()
        self._proposal = self._start
        self._history: list[tuple[Floats, Floats]] = []  # scores and log weights
        self._learnt = 0  # how many draws of the history have been looked at
        self.spent = 0

    def _draw(self, n: int) -> tuple[Sample, Floats]:
        sample = Sample.draw(self.integral, self._proposal, n, self.rng)
        log_weights = sample.log_weights_under(self.change, self.integral.space)
        self._history.append((sample.scores, log_weights))
        self.spent += n
        return sample, log_weights

    def _pooled(self) -> tuple[Floats, Floats]:
        """All the scores so far, and their log weights cut off at the square root of their number.

        Each keeps the weight that its own proposal gave it. Weighing it against the proposals that were
        since fitted to it would suppress exactly the draws that show where they are too thin.
        """
        scores, log_weights = map(np.concatenate, zip(*self._history, strict=True))
        return scores, np.minimum(log_weights, log_mean(log_weights) + 0.5 * np.log(len(scores)))

    def _learn(self) -> None:
        """Refit. Weights too uneven to fit to are tempered, so a poor proposal gets there in steps."""
        scores, log_weights = self._pooled()
        size = scores.shape[1]
        weights = temper(log_weights, 60 + 8 * size)
        components = int(np.clip(1 / np.sum(weights**2) / (12 * size), 1, 8))
        # An outsized weight may be the edge of a mode that the search missed.
        heaviest = self._learnt + np.argsort(-log_weights[self._learnt :])[:4]
        outsized = scores[heaviest[log_weights[heaviest] > log_mean(log_weights) + np.log(25)]]
        grown = self._fitted.split_to(components, self.rng).with_components_at(outsized, _MOST_COMPONENTS)
        self._fitted, self._learnt = grown.refit(scores, weights, steps=3).with_floor(), len(scores)
        self._proposal = StudentMixture.blend([self._fitted.widened(), self._start], [1 - _DEFENCE, _DEFENCE])

    def retune(self) -> None:
        """Tune the subject integral at typical draws and at the heaviest, whose weight may be its noise."""
        scores, log_weights = map(np.concatenate, zip(*self._history, strict=True))
        typical = resample(temper(log_weights, 100), TUNING_DRAWS * 3 // 4, self.rng)
        heaviest = np.argsort(-log_weights)[: TUNING_DRAWS // 4]
        self.integral = tune(self.integral, scores[np.concatenate([typical, heaviest])], self.rng)

    def explore(self, ess: float) -> None:
        """Draw and refit until the draws so far have this effective size."""
        n = 300 + 40 * self.integral.space.size
        while self.spent < self.budget / 2:
            self._draw(n)
            self._learn()
            reached = effective_size(self._pooled()[1])
            self.report(0.3 * min(reached / ess, 1))
            if reached >= ess:
                return
            n = max(n, self.spent // 4)

    def estimate(self, ess: float, se: float = np.inf) -> Estimate:
        """Draw afresh until the weights are settled at this size and error, or the budget is spent.

        A proposal that is not getting there is refitted, and its draws then count for nothing more.
        """
        fresh: list[tuple[Sample, Floats]] = []
        n, refitted = int(2 * ess), False
        while True:
            fresh.append(self._draw(min(n, max(self.budget - self.spent, 100))))
            sample = Sample.join([part for part, _ in fresh])
            log_weights = np.concatenate([part for _, part in fresh])
            estimate = Estimate(sample, log_weights, weight_tail(log_weights))
            self.report(0.3 + 0.7 * min(estimate.ess / ess, 1))
            if (estimate.is_settled(ess) and estimate.se <= se) or self.spent >= self.budget:
                return estimate
            still_needed = len(sample) * (ess / estimate.ess - 1)
            n = int(np.clip(1.1 * still_needed, len(sample) / 4, len(sample)))
            stalled = still_needed > self.spent or (estimate.ess >= 2 * ess and not refitted)
            if stalled and self.spent < self.budget / 2:
                self._learn()
                self.retune()
                refitted = True
                fresh, n = [], max(int(2 * ess), len(sample) // 2)


def worst_coordinate(estimate: Estimate) -> int:
    """The score in which the heaviest draws lie furthest from the bulk of the proposal."""
    scores = estimate.sample.scores
    distance = ((scores - np.median(scores, axis=0)) / scores.std(axis=0)) ** 2
    return int(np.argmax(normalise(2 * estimate.log_weights) @ distance))
