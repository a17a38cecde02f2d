"""The subject integral: each subject's likelihood given the population, with their effects removed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlmebma.arrays import Flags, Floats, Ints
from nlmebma.model.model import Model
from nlmebma.stats.psis import log_mean
from nlmebma.subjects.bending import bend
from nlmebma.subjects.ellipsoids import Ellipsoid, Points, choose, propose, sample_effects, weighed
from nlmebma.subjects.modes import Modes
from nlmebma.subjects.summaries import Law

#: Points come in blocks, of which one pair is a defence.
BLOCK = 16
#: The defence takes the subject's likelihood to this power. The population's own distribution would be no
#: help, since it nearly always misses in the parameters that the samples do pin down.
_DEFENCE = 0.12
#: A subject whom one ellipsoid fits poorly has these too. Each gets one pair in every block.
COMPONENTS = 5


@dataclass(frozen=True, eq=False)
class Allotment:
    """How each subject is to be integrated."""

    points: Ints  # (N,): half a block, or whole ones
    is_mixed: Flags  # (N,): who has components
    components: Floats  # their summaries, (COMPONENTS, d, d + 1, N)
    corrections: Floats  # (d, d + 1, N): of the mode's ellipsoid, for those who have no components
    is_bent: Flags  # (N,): who follows a curved ridge, in place of either

    @classmethod
    def plain(cls, model: Model, points: int = BLOCK) -> "Allotment":
        n, d = model.n_subjects, model.n_effects
        none = np.repeat(np.eye(d, d + 1)[..., None], n, axis=-1)
        nobody = np.zeros(n, dtype=bool)
        return cls(np.full(n, points), nobody, np.zeros((COMPONENTS, d, d + 1, n)), none, nobody)


def places_of(subjects: Ints, n_effects: int) -> tuple[Ints, ...]:
    """Where the components are of some subjects who have only the study's first few effects."""
    effects = np.arange(n_effects)
    return np.ix_(np.arange(COMPONENTS), effects, np.append(effects, -1), subjects)


@dataclass(frozen=True, eq=False)
class Tier:
    """Subjects who get the same number and kind of points."""

    subjects: Ints
    model: Model  # of these alone, who may have fewer occasions than the whole study
    points: int
    components: Floats | None
    corrections: Floats | None = None
    is_bent: bool = False

    def around(self, modes: Modes, pairs: int) -> Ellipsoid:
        """The ellipsoids at these subjects' modes, given the whole study's."""
        d = self.model.n_effects
        return Ellipsoid(
            modes.z[:d].take(self.subjects, -1), modes.root[:d, :d].take(self.subjects, -1), pairs
        )

    def proposal(self, values: Floats, modes: Modes) -> list[Ellipsoid]:
        blocks, parts = max(self.points // BLOCK, 1), []
        if self.components is not None:
            law = Law.of(self.model, values)
            parts = [Ellipsoid(*law.predict(summary[None]), blocks) for summary in self.components]
        main = self.around(modes, self.points // 2 - (len(parts) + 1) * blocks)
        main = main if self.corrections is None else main.corrected(self.corrections)
        return [main, main.tempered(_DEFENCE, blocks), *parts]

    def sample(
        self, values: Floats, modes: Modes, rng: np.random.Generator, own: Floats | None = None
    ) -> Points:
        """Weighted points, given the whole study's modes and own effects."""
        own = None if own is None else own[: self.model.n_effects].take(self.subjects, -1)
        parts = self.proposal(values, modes)
        if not self.is_bent:
            return sample_effects(self.model, values, parts, rng, own)
        own = None if own is None else own - bend(self.model, values, parts[0], own[:, None])[:, 0]
        z, log_proposal = propose(parts, (len(values), len(self.subjects)), rng, own)
        return weighed(self.model, values, z + bend(self.model, values, parts[0], z), log_proposal)


@dataclass(frozen=True, eq=False)
class Integral:
    """An unbiased, noisy estimate of each subject's integrated likelihood, wherever the modes are put."""

    model: Model
    allotment: Allotment

    @cached_property
    def tiers(self) -> list[Tier]:
        allotment, tiers = self.allotment, []
        # A point costs the square of a tier's effects, so subjects with far fewer occasions go apart.
        halvings = np.log2((self.model.n_effects + 1) / (self.model.subject_effects + 1)).astype(int)
        kinds = np.column_stack([allotment.points, allotment.is_mixed, allotment.is_bent, halvings])
        for kind in np.unique(kinds, axis=0):
            subjects, (count, mixed, bent, _) = np.flatnonzero((kinds == kind).all(axis=1)), kind.tolist()
            model = self.model if len(subjects) == len(kinds) else self.model.subset(subjects)
            places = places_of(subjects, model.n_effects)
            components = allotment.components[places] if mixed else None
            corrections = None if mixed or bent else allotment.corrections[places[1:]][0]
            tiers.append(Tier(subjects, model, count, components, corrections, bool(bent)))
        return tiers

    def __call__(
        self, values: Floats, modes: Modes, rng: np.random.Generator, own: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return log likelihoods (S, N), and effects (d, S, N) drawn from each subject's weighted points.

        `own` holds the effects that belong to each table, where those are posterior draws.
        """
        log_likelihood = modes.log_peak.copy()
        effects = rng.standard_normal(modes.z.shape)  # stays only for occasions that a subject never had
        for tier in self.tiers if self.model.n_effects else ():
            z, log_weights, _ = tier.sample(values, modes, rng, own)
            log_likelihood[:, tier.subjects] = log_mean(log_weights, axis=0)
            chosen = np.take_along_axis(z, choose(log_weights, rng)[None, None], axis=1)
            effects[: len(z), :, tier.subjects] = chosen[:, 0]
        return log_likelihood, effects
