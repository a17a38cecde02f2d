"""One candidate's population draws, and the random numbers that turn them into subjects."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from nlmebma.arrays import Floats, Ints
from nlmebma.errors import UntrustworthyError
from nlmebma.files import digest
from nlmebma.inference.results import Posterior
from nlmebma.model.model import Model
from nlmebma.spec.candidate import Candidate
from nlmebma.stats.even import balanced_sample

#: A method of `Model`: (S, P) values and (S, K, N, d) effects give arrays that begin (S, K).
Evaluation = Callable[[Floats, Floats], tuple[Floats, ...]]

_CELLS_PER_CALL = 4000  # points × rows that a fixed candidate hands to Stan at a time


@dataclass(frozen=True, eq=False)
class Population:
    """A candidate with its (draws, parameters) table of values, after any what-if."""

    candidate: Candidate
    values: Floats
    posterior: Posterior
    key: str  # of the seed and the candidate as fitted, so a what-if shares its random numbers
    _samples: dict[tuple[int, int], Ints] = field(default_factory=dict, init=False)

    def generator(self, subject: str, *purpose: str | int) -> np.random.Generator:
        """Random numbers that depend on nothing but the candidate, the subject's ID and their purpose."""
        return generator(self.key, subject, *purpose)

    @property
    def is_fixed(self) -> bool:
        """Whether there is no population uncertainty."""
        return len(self.values) == 1

    @cached_property
    def ess(self) -> float:
        """How many independent draws the population draws are worth."""
        return np.inf if self.is_fixed else float(self.posterior.diagnostics["ess_bulk"].min())

    @cached_property
    def original(self) -> Ints:
        """For each population draw, the first one with its values. Resampling leaves many repeats."""
        _, first, copy = np.unique(self.values, axis=0, return_index=True, return_inverse=True)
        return first[copy]

    @cached_property
    def _scores(self) -> Floats:
        """The normal scores of the values that vary. Unlike the values, they have no far outliers."""
        varying = self.values.T[np.ptp(self.values, axis=0) > 0]
        scores = np.empty(varying.shape)
        for score, own in zip(scores, varying, strict=True):
            _, place, ties = np.unique(own, return_inverse=True, return_counts=True)
            score[:] = ndtri((ties.cumsum() - ties / 2) / len(own))[place]
        return scores.T

    @cached_property
    def centre(self) -> Floats:
        """The one population draw, (1, parameters), whose values are nearest their medians."""
        return self.values[[np.argmin(np.sum(self._scores**2, axis=1))]]

    def balanced(self, runs: int, length: int) -> Ints:
        """Ascending population draws, in runs that each stand well for the posterior."""
        if (key := (runs, length)) not in self._samples:
            self._samples[key] = balanced_sample(self._scores, *key, generator(self.key, "balanced", *key))
        return self._samples[key]

    @cached_property
    def terms(self) -> Floats:
        """For a regression on the population draws: a constant, their scores, and the squares."""
        return np.column_stack([np.ones(len(self.values)), self._scores, self._scores**2])

    def evaluate(self, evaluation: Evaluation, index: Ints, z: Floats, rows: int) -> list[Floats]:
        """Evaluate n subjects' worth of (n, N, d) effects, each under its own population draw.

        `rows` is the rough width of the results, which begin with an axis of length n.
        """
        n = len(z)
        if not self.is_fixed:
            return [result[:, 0] for result in evaluation(self.values[index], z[:, None])]
        points = min(max(_CELLS_PER_CALL // max(rows, 1), 1), 500)
        tables = -(-n // points)
        padded = z[np.arange(tables * points) % n].reshape(tables, points, *z.shape[1:])
        results = evaluation(np.repeat(self.values, tables, axis=0), padded)
        return [result.reshape(tables * points, *result.shape[2:])[:n] for result in results]


def generator(*key: str | int) -> np.random.Generator:
    """Random numbers that depend on nothing but `key`."""
    return np.random.Generator(np.random.SFC64(int(digest(*key), 16)))


def refuse_failures(model: Model, positions: Ints) -> None:
    """Refuse the events at which some draws could not be evaluated, if there are any."""
    if len(positions):
        event = model.records.events.iloc[positions[0]]
        row = f", row {event['row']}" if event["row"] else ""
        raise UntrustworthyError(
            f"{model.records.source}{row} (ID {event['ID']}, TIME {event['TIME']:g}): model "
            f"{model.candidate.name} gives no number for some simulated subjects, and leaving them out would "
            "bias the rest. Check the subject's covariates and doses, and that the structure works for "
            "extreme parameter values."
        )


def spread_over(stored: int, n: int) -> Ints:
    """`n` indices that use stored draws evenly."""
    return np.arange(n) * stored // n


def stratified_normal(n: int, d: int, rng: np.random.Generator) -> Floats:
    """(n, d) standard normal points with one in each of every coordinate's n strata.

    A column does not depend on how many follow it.
    """
    shares = np.empty((d, n))
    for column in shares:
        column[:] = (rng.permutation(n) + rng.uniform(1e-12, 1 - 1e-9, n)) / n
    return np.asarray(ndtri(shares).T)
