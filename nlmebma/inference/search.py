"""The search for every region that holds posterior mass. Converged chains do not prove there is one."""

from dataclasses import dataclass, replace

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.inference.hiding_places import (
    Ridge,
    flip_flops,
    handed_over,
    has_two_peripherals,
    ridges,
    swap_peripherals,
)
from nlmebma.inference.pilot import Pilot, Surface, Tether
from nlmebma.inference.space import Space
from nlmebma.model.model import Model
from nlmebma.stats.proposals import StudentMixture
from nlmebma.stats.psis import normalise

#: A region this far below the best, in log density, stays negligible even under a wider prior.
_HOPELESS = 20.0
#: The log of the share of mass that makes a region worth proposing from.
_WORTH_VISITING = -8.0
#: The log of the share that would be missed.
_REAL_MASS = -6.0


@dataclass(frozen=True, eq=False)
class Regions:
    """The highest peak, and the other peaks and stretches of ridge that were found."""

    main: Pilot
    others: tuple[Pilot, ...]

    @property
    def pilots(self) -> tuple[Pilot, ...]:
        return (self.main, *self.others)

    @property
    def log_masses(self) -> Floats:
        return np.array([pilot.log_mass for pilot in self.pilots])

    def beyond_main(self) -> list[Pilot]:
        """The regions with real mass that the main pilot's normal does not account for."""
        return [
            pilot
            for pilot in self.others
            if pilot.log_mass > self.main.log_mass + _REAL_MASS
            and pilot.height > self.main.height - self.main.distance(pilot.scores) / 2 + 3
        ]

    def raises_a_region(self, tilt: Floats) -> bool:
        """Whether adding this to each pilot's log density gives weight to one that had next to none."""
        before, after = normalise(self.log_masses), normalise(self.log_masses + tilt)
        return bool(np.any((before < np.exp(_REAL_MASS)) & (after > 0.02)))

    def moved(self, surface: Surface) -> "Regions":
        """The same regions on a changed surface, each climbed to again."""
        heights = np.array([pilot.height for pilot in self.pilots])
        heights += surface.change.log_prior_ratio(surface.space, np.array([p.scores for p in self.pilots]))
        climbed = []
        for k in np.flatnonzero(heights > heights.max() + _WORTH_VISITING - 2):
            old = self.pilots[k]
            new = surface.tethered(old.tether).climb(old.scores, old.z)
            climbed.append(replace(new, covariance=old.covariance))
        kept = _distinct(sorted(climbed, key=lambda pilot: -pilot.height))
        main, *others = (surface.tethered(pilot.tether).measure(pilot) for pilot in kept)
        return Regions(main, tuple(others))

    def proposal(self) -> StudentMixture:
        """The regions worth visiting, pooled by their rough evidence."""
        masses = self.log_masses
        kept = np.flatnonzero(masses > masses.max() + _WORTH_VISITING)
        return StudentMixture(
            normalise(0.5 * masses[kept]),
            np.array([self.pilots[k].scores for k in kept]),
            np.array([self.pilots[k].covariance for k in kept]),
        ).with_floor()


def search(model: Model, space: Space, cores: int = 1) -> Regions:
    """Climb from the priors' medians, and from wherever this structure is known to hide other peaks."""
    climbs = _Climbs(Surface(model, space, cores))
    for flipped in flip_flops(model, space.values(climbs.best.scores)):
        climbs.explore(space.scores(flipped))
    for peak in _distinct(climbs.within(12)):
        for ridge in ridges(model, space):
            climbs.follow(ridge, peak)
    for pilot in _distinct(climbs.within(5)):
        for start in handed_over(space, pilot.scores):
            climbs.explore(start, tether=pilot.tether)
    if has_two_peripherals(model):
        for pilot in _distinct(climbs.within(5)):
            start, tether = swap_peripherals(model, space, pilot)
            climbs.explore(start, tether=tether)

    free, found = climbs.free, climbs.within(_HOPELESS)
    main = free.measure(max((p for p in climbs.found if p.tether is None), key=lambda pilot: pilot.height))
    others = _distinct([main, *found])[1:]
    worth_measuring = main.height + _WORTH_VISITING - 3
    return Regions(
        main, tuple(free.tethered(p.tether).measure(p) if p.height > worth_measuring else p for p in others)
    )


class _Climbs:
    """Every pilot so far."""

    def __init__(self, free: Surface) -> None:
        self.free = free
        self.found = [_first_peak(free)]

    @property
    def best(self) -> Pilot:
        return max(self.found, key=lambda pilot: pilot.height)

    def within(self, drop: float) -> list[Pilot]:
        """The pilots that are at most this far below the best, highest first."""
        return sorted((p for p in self.found if p.height >= self.best.height - drop), key=lambda p: -p.height)

    def explore(self, scores: Floats, z: Floats | None = None, tether: Tether | None = None) -> Pilot:
        start = scores.clip(-30, 30)
        pilot = self.free.tethered(tether).climb(start, z, hopeless=self.best.height - _HOPELESS)
        if tether and pilot.height > self.best.height + 0.1:
            self.found.append(self.free.climb(pilot.scores, pilot.z))
        self.found.append(pilot)
        return pilot

    def follow(self, ridge: Ridge, peak: Pilot) -> None:
        """Walk outwards from a peak, so that each climb starts beside the last one's end."""
        along = np.arange(len(peak.scores)) == ridge.coordinate
        if ridge.switched_off is not None:
            start = peak.scores.copy()
            start[ridge.switched_off] = min(-3.5, start[ridge.switched_off] - 2)
            for place in ridge.places:
                self.explore(np.where(along, place, start), peak.z, Tether(ridge.coordinate, place))
            return
        for side in (-1, 1):
            last = peak
            for place in sorted(ridge.places, key=lambda place: side * place):
                if side * (place - peak.scores[ridge.coordinate]) > 0.3:
                    last = self.explore(
                        np.where(along, place, last.scores), last.z, Tether(ridge.coordinate, place)
                    )


def _distinct(pilots: list[Pilot]) -> list[Pilot]:
    """Without those that lie within an earlier one."""
    kept: list[Pilot] = []
    for pilot in pilots:
        if all(other.distance(pilot.scores) > (1 if pilot.tether or other.tether else 4) for other in kept):
            kept.append(pilot)
    return kept


def _first_peak(free: Surface) -> Pilot:
    """Climb from the priors' medians or, while some subject is impossible, from draws of the prior."""
    rng = np.random.default_rng(0)
    pilot = free.climb(np.zeros(free.space.size))
    for _ in range(10):
        if pilot.height > -1e7:
            break
        other = free.climb(1.5 * rng.standard_normal(free.space.size))
        pilot = max(pilot, other, key=lambda pilot: pilot.height)
    return pilot
