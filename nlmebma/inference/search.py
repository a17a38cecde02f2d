"""The search for every region that holds posterior mass. Converged chains do not prove there is one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.inference.pilot import Pilot, Surface, Tether
from nlmebma.inference.space import Space
from nlmebma.model.model import Model
from nlmebma.stats.proposals import StudentMixture
from nlmebma.stats.psis import normalise

#: A region this far below the best, in log density, stays negligible even under a wider prior.
_HOPELESS = 20.0
#: The log of the share of mass that makes a region worth proposing from.
_WORTH_VISITING = -8.0


@dataclass(frozen=True, eq=False)
class Regions:
    """The highest peak, and the other peaks and stretches of ridge that were found."""

    main: Pilot
    others: tuple[Pilot, ...]

    @property
    def pilots(self) -> tuple[Pilot, ...]:
        return (self.main, *self.others)

    def beyond_main(self, tilt: Floats | float = 0.0) -> list[Pilot]:
        """The regions with real mass that the main pilot's normal does not account for.

        `tilt` adds to each pilot's log density, as a change of prior does.
        """
        masses = np.array([pilot.log_mass for pilot in self.pilots]) + tilt
        return [
            pilot
            for pilot, mass in zip(self.others, masses[1:], strict=True)
            if mass - masses[0] > -6
            and pilot.height > self.main.height - self.main.distance(pilot.scores) / 2 + 3
        ]

    def proposal(self, tilt: Floats | float = 0.0) -> StudentMixture:
        """The regions worth visiting, pooled by their rough evidence."""
        masses = np.array([pilot.log_mass for pilot in self.pilots]) + tilt
        kept = np.flatnonzero(masses > masses.max() + _WORTH_VISITING)
        return StudentMixture(
            normalise(0.5 * masses[kept]),
            np.array([self.pilots[k].scores for k in kept]),
            np.array([self.pilots[k].covariance for k in kept]),
        ).with_floor(0.03)


def search(model: Model, space: Space, cores: int = 1) -> Regions:
    """Climb from the priors' medians, and from wherever this structure is known to hide other peaks."""
    free = Surface(model, space, cores)
    found = [_first_peak(free)]

    def best() -> Pilot:
        return max(found, key=lambda pilot: pilot.height)

    def explore(tether: Tether | None, scores: Floats, z: Floats | None) -> Pilot:
        pilot = free.tethered(tether).climb(scores, z, hopeless=best().height - _HOPELESS)
        if pilot.tether and pilot.height > best().height + 0.1:
            found.append(free.climb(pilot.scores, pilot.z))
        found.append(pilot)
        return pilot

    for ridge in _ridges(model, space):
        origin = best()
        # Walk outwards, so that each climb starts beside the last one's end.
        first = origin.scores.copy()
        if ridge.switched_off is not None:
            first[[ridge.coordinate, ridge.switched_off]] = -np.inf, min(-3.5, first[ridge.switched_off] - 2)
        for side in (-1, 1):
            start, z = first, origin.z
            for place in sorted(ridge.places, key=lambda place: side * place):
                if side * (place - first[ridge.coordinate]) > 0.3:
                    start = np.where(np.arange(space.size) == ridge.coordinate, place, start)
                    pilot = explore(Tether(ridge.coordinate, place), start, z)
                    if ridge.switched_off is None:
                        start, z = pilot.scores, pilot.z
    if (flipped := _flip_flop(model, space.values(best().scores))) is not None:
        explore(None, space.scores(flipped).clip(-8, 8), None)
    if model.candidate.structure.kind == "linear" and model.candidate.structure.compartments == 3:
        for pilot in [pilot for pilot in found if pilot.height > best().height - 4]:
            start = space.scores(_swap_peripherals(model, space.values(pilot.scores))).clip(-8, 8)
            explore(_mirrored_tether(pilot, start, space), start, None)

    main = free.measure(max((p for p in found if p.tether is None), key=lambda pilot: pilot.height))
    kept = [main]
    for pilot in sorted(found, key=lambda pilot: -pilot.height):
        is_new = all(other.distance(pilot.scores) > (1 if pilot.tether else 4) for other in kept)
        if is_new and pilot.height > main.height - _HOPELESS:
            worth_measuring = pilot.height > main.height + _WORTH_VISITING - 3
            kept.append(free.tethered(pilot.tether).measure(pilot) if worth_measuring else pilot)
    return Regions(main, tuple(kept[1:]))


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


class _Ridge(NamedTuple):
    """Places to visit along one score; with `switched_off`, from starts where that other score is tiny."""

    coordinate: int
    places: tuple[float, ...]
    switched_off: int | None = None


def _ridges(model: Model, space: Space) -> list[_Ridge]:
    """A compartment that the data barely support can hide by a tiny volume, or a tiny or huge flow."""
    structure, at = model.candidate.structure, {name: k for k, name in enumerate(space.names)}
    if structure.kind != "linear":
        return [_Ridge(at[name], (-2.0, 2.0)) for name in structure.parameters if name in at]
    ridges = [_Ridge(at[name], (-1.5, 0.0, 1.5)) for name in ("LAG", "DUR") if name in at]
    for flow, volume in (("Q", "VP"), ("Q2", "VP2")):
        if volume in at:
            ridges.append(_Ridge(at[volume], (-3.0, -2.0, -1.0, 0.0, 1.0, 2.0)))
        if flow in at:
            ridges.append(_Ridge(at[flow], (-3.0, -1.5, 0.0, 1.5, 3.0)))
        if flow in at and volume in at:
            ridges.append(_Ridge(at[volume], (-1.5, 0.0, 1.5), switched_off=at[flow]))
    return ridges


def _flip_flop(model: Model, values: Floats) -> Floats | None:
    """The table with absorption and elimination exchanged, which gives the same typical curve."""
    candidate = model.candidate
    if candidate.structure.kind != "linear" or "KA" not in {p.name for p in candidate.estimated}:
        return None
    typical = model.subject_parameters(values[None], np.zeros((1, 1, model.n_subjects, model.n_effects)))
    own = dict(zip(candidate.structure.parameters, np.median(typical[0, 0], axis=0), strict=True))
    ratio = own["CL"] / own["V"] / own["KA"]
    return values * [ratio if name in ("V", "KA") else 1.0 for name in candidate.parameter_names]


def _partner(name: str, names: tuple[str, ...] | list[str]) -> str:
    """The like parameter of the other peripheral compartment, if there is one."""
    other = name.removesuffix("2") if name.endswith("2") else name + "2"
    return other if name.rpartition("_")[2] in ("Q", "VP", "Q2", "VP2") and other in names else name


def _swap_peripherals(model: Model, values: Floats) -> Floats:
    """The table with the two peripheral compartments exchanged, which the data cannot tell apart."""
    names = model.candidate.parameter_names
    return values[[names.index(_partner(name, names)) for name in names]]


def _mirrored_tether(pilot: Pilot, start: Floats, space: Space) -> Tether | None:
    if pilot.tether is None:
        return None
    coordinate = space.names.index(_partner(space.names[pilot.tether.coordinate], space.names))
    return Tether(coordinate, float(start[coordinate]))
