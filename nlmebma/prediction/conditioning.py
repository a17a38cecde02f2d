"""Subjects' random effects and population draws given their samples up to each sampling time.

A pool drawn for one prefix of the samples, its anchor, is reweighted for the next ones while their modes
stay near. A prefix whose weights prove uneven is drawn again with more effort. So no prefix depends on a
later sample, or on another subject.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nlmebma.arrays import Floats, Ints
from nlmebma.model.model import Model, Rows
from nlmebma.prediction.pools import EFFORTS, ENOUGH, LAST, Pool, draw_pool
from nlmebma.prediction.population import Population, spread_over
from nlmebma.prediction.weighing import FEWEST_POPULATION_DRAWS, UNEXPLAINED, Support
from nlmebma.stats.psis import resample_in_order
from nlmebma.subjects.lanes import LANE
from nlmebma.subjects.matrices import log_determinant, squared_length
from nlmebma.subjects.modes import CAREFUL, SCATTER, Modes, find_modes
from nlmebma.subjects.prefixes import CELLS_AT_ONCE, Prefixes
from nlmebma.subjects.search import QUICK

_SMALLEST_POOL = 1000
_NEAR = 0.9  # a rise in the log root of precision plus a squared move, at which a pool is worth about half
_SECOND_LOOKS = 32  # population draws and starts with which a surprising sample is tried again
_CELLS_PER_POINT = 5  # that a pool holds, beside those of the rows that follow
_FAR = 1e6  # in place of a residual that is no number


@dataclass(frozen=True, eq=False)
class Stage:
    """Equally weighted draws of a subject given one prefix, in the order of their population draws."""

    prefix: int
    pool: Pool
    member: int  # the subject's place in the pool
    picks: Ints  # (draws,) among its points
    following: list[Floats]  # the parts of `Rows` for the rows that follow the prefix, each (rows, points)
    support: Support

    @property
    def index(self) -> Ints:
        return self.pool.index.take(self.picks // self.pool.z.shape[1])

    @property
    def z(self) -> Floats:
        return self.pool.z[(*np.divmod(self.picks, self.pool.z.shape[1]), self.member)]


class Conditioner:
    """Conditions a model's subjects on all its observations, a prefix at a time, with pools of a size."""

    def __init__(self, population: Population, prefixes: Prefixes, draws: int, size: int) -> None:
        self.population, self.prefixes, self.draws = population, prefixes, draws
        self._size, n, d = max(size, _SMALLEST_POOL), len(prefixes.end), prefixes.model.n_effects
        self._z, self._root = np.zeros((n, d)), np.zeros((n, d, d))
        self._sharpness, self._misfit = np.zeros(n), np.zeros(n)
        for batch, modes, misfit in self._climb(np.arange(n), population.centre, 0):
            d = len(modes.z)
            self._sharpness[batch], self._misfit[batch] = log_determinant(modes.root)[0], misfit
            self._z[batch, :d], self._root[batch, :d, :d] = modes.z[:, 0].T, modes.root[:, :, 0].T

    def _climb(self, chosen: Ints, values: Floats, scatter: float) -> Iterator[tuple[Ints, Modes, Floats]]:
        """Batches with their modes, and the least half sum of squared residuals and effects."""
        prefixes = self.prefixes
        cells = prefixes.samples[chosen] * (len(values) + _SECOND_LOOKS) * (prefixes.model.n_effects + 1)
        for batch, copies in prefixes.batches(chosen, cells):
            model = prefixes.cut(batch, copies, prefixes.end[batch])
            starts = scatter * np.random.default_rng(0).standard_normal((model.n_effects, len(values), 1))
            patience = CAREFUL if scatter else QUICK.patience
            modes = find_modes(model, values, starts.repeat(len(batch), axis=2), patience)
            residuals = model.residuals(values, modes.z.transpose(1, 2, 0)[:, None])[1][:, 0]
            first = np.searchsorted(model.observed_subject, np.arange(len(batch)))
            squares = np.add.reduceat(np.fmin(np.abs(residuals), _FAR) ** 2, first, axis=1)
            yield batch, modes, (squares + squared_length(modes.z)).min(axis=0) / 2

    def surprise(self) -> Floats:
        """What each sample's time adds to the misfit, if that is much: half its squared forecast error."""
        suspect, careful = self.prefixes.increments(self._misfit) > UNEXPLAINED, self._misfit.copy()
        values = self.population.values[spread_over(len(self.population.values), _SECOND_LOOKS)]
        for batch, _, misfit in self._climb(np.flatnonzero(suspect | np.roll(suspect, -1)), values, SCATTER):
            careful[batch] = misfit
        return np.where(suspect, self.prefixes.increments(careful), 0)[self.prefixes.of_sample]

    def stages(self, wanted: Ints) -> Iterator[Stage]:
        """A stage for each wanted prefix, in no particular order."""
        prefixes, pending = self.prefixes, dict.fromkeys(wanted.tolist(), 0)
        while pending:
            level = min(pending.values())
            served, effort = self._anchors([p for p, own in pending.items() if own == level]), EFFORTS[level]
            anchors = np.array(list(served))
            widths = prefixes.reach[[own[-1] for own in served.values()]] - prefixes.end[anchors]
            points = CELLS_AT_ONCE if effort.tables else effort.sizes[-1] * self._size
            for batch, copies in prefixes.batches(
                anchors, points * (len(Rows._fields) * widths + _CELLS_PER_POINT)
            ):
                for stage in self._serve(batch, copies, [served[anchor] for anchor in batch], level):
                    del pending[stage.prefix]
                    yield stage
            # A prefix that merely outgrew its anchor's pool gets another of the same effort.
            pending |= {
                p: level + 1
                for anchor, own in served.items()
                if anchor in pending
                for p in own
                if p in pending
            }

    def _anchors(self, pending: list[int]) -> dict[int, list[int]]:
        """The prefixes that each anchor's pool is to serve, beginning with itself."""
        served: dict[int, list[int]] = {}
        subject, anchor = self.prefixes.subject, -1
        for prefix in pending:
            move = self._root[anchor] @ (self._z[prefix] - self._z[anchor])
            distance = abs(self._sharpness[prefix] - self._sharpness[anchor]) + move @ move
            if not (served and subject[prefix] == subject[anchor] and distance < _NEAR):
                anchor = prefix
            served.setdefault(anchor, []).append(prefix)
        return served

    def _serve(self, batch: Ints, copies: Model, served: list[list[int]], level: int) -> Iterator[Stage]:
        """The stages that these anchors' pools are good enough for. The last effort always gives its own."""
        prefixes, population = self.prefixes, self.population
        known = prefixes.cut(batch, copies, prefixes.end[batch])
        keys = zip(known.records.ids, prefixes.samples[batch].tolist(), strict=True)
        rngs = [population.generator(ID, "conditioning", count, level) for ID, count in keys]
        pool = draw_pool(population, known, self._size, EFFORTS[level], rngs)
        later = prefixes.cut(batch, copies, prefixes.reach[[own[-1] for own in served]], prefixes.end[batch])
        rows = later.simulate(population.values[pool.index], pool.z)
        is_last = EFFORTS[level] is LAST
        for i in np.flatnonzero(pool.is_whole).tolist():
            log_weights, at = pool.log_weights[i], np.searchsorted(later.row_subject, [i, i + 1])
            own = Rows(*(part[..., at[0] : at[1]].reshape(len(log_weights), -1).T.copy() for part in rows))
            first, added = prefixes.end[batch[i]], 0
            for prefix in served[i]:
                end, reach = prefixes.end[prefix] - first, prefixes.reach[prefix] - first
                log_weights, added = log_weights + own.log_density[added:end].sum(axis=0), end
                if np.isneginf(top := log_weights.max()) or np.isnan(own.prediction[:end]).any():
                    break
                weights = np.exp(log_weights - top)
                weights /= (total := weights.sum())
                picks = resample_in_order(weights, self.draws, rngs[i])
                support = self._support(pool, prefix, weights, picks, top + np.log(total / len(weights)))
                is_varied = (
                    is_last
                    or support.population_ess >= FEWEST_POPULATION_DRAWS
                    or pool.n_tables == len(population.values)
                )
                if (is_varied and support.pool_ess >= ENOUGH * self._size) or (
                    is_last and prefix == batch[i]
                ):
                    yield Stage(prefix, pool, i, picks, [part[end:reach] for part in own], support)

    def _support(self, pool: Pool, prefix: int, weights: Floats, picks: Ints, log_evidence: float) -> Support:
        """The errors of the pool, and of the population draws that it stands on."""
        squares, repeats = float(weights @ weights), np.bincount(picks)
        ess = min(1 / squares, self.draws**2 / float(repeats @ repeats))
        slots = np.einsum("sk->s", weights.reshape(len(pool.index), -1))
        lanes = slots.reshape(-1, LANE).sum(axis=1)
        variance, in_play = max(len(lanes) * float(lanes @ lanes) - 1, 0) / (len(lanes) - 1), np.inf
        if not self.population.is_fixed:
            shares, worth = np.bincount(pool.index, slots), min(self.population.ess, pool.n_tables)
            between = max(pool.n_tables * (float(shares @ shares) - squares + 1 / len(weights)) - 1, 0)
            # Lanes show the error of taking only some population draws, unless they all pick among the same.
            variance += between / (worth if pool.is_tilted else self.population.ess)
            in_play = 1 / float(shares @ shares)
            if in_play < FEWEST_POPULATION_DRAWS:
                ess = min(ess, max(in_play * worth / pool.n_tables, 1))
        samples = int(self.prefixes.samples[prefix])
        return Support(ess, samples, log_evidence, np.sqrt(variance), 1 / squares, in_play, lanes=len(lanes))
