"""Where to climb from, to find the ridges and further modes that PK models are known to have."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.inference.climbing import Peak
from nlmebma.inference.prior_scores import Space
from nlmebma.model.model import Model

# The scores at which each kind of parameter is held.
_VOLUMES = (-3.0, -2.0, -1.0, 0.0, 1.0, 2.0)
_FLOWS = (-3.0, -1.5, 0.0, 1.5, 3.0)
_MIDDLING = (-1.5, 0.0, 1.5)
_HIGH_AND_LOW = (-2.0, 2.0)
_SPREADS = (2.0, 3.5)  # a prior of twice the spread reaches the second with ease
_LITTLE_KNOWN = 0.4  # a score's posterior SD; its prior's is 1
_SWITCHED_OFF = -3.5
_SAME_PLACE = 0.3
_LARGEST_SCORE = 30.0


class Start(NamedTuple):
    """A climb that is still to be made."""

    scores: Floats
    tether: Floats
    memo: Floats  # of the peak that it sets out from


def flip_flops(model: Model, space: Space, peak: Peak) -> Iterator[Start]:
    """With absorption and elimination exchanged, which gives much the same typical curve.

    Elimination is taken from the central volume and, if there are others, from all the volumes together.
    """
    structure, values = model.candidate.structure, space.values(peak.scores)
    hints = structure.hints
    if not (hints.absorption in space.names and hints.clearance and hints.volume):
        return
    typical = model.subject_parameters(values[None], np.zeros((1, 1, model.n_subjects, model.n_effects)))
    own = dict(zip(structure.parameters, np.median(typical[0, 0], axis=0), strict=True))
    for volumes in dict.fromkeys([(hints.volume,), (hints.volume, *(pair[1] for pair in hints.peripherals))]):
        ratio = own[hints.clearance] / sum(own[name] for name in volumes) / own[hints.absorption]
        scaled = np.isin(model.candidate.parameter_names, (hints.absorption, *volumes))
        yield Start(_scores(space, np.where(scaled, ratio * values, values)), peak.tether, peak.memo)


def along_ridges(model: Model, space: Space, peak: Peak) -> Iterator[Start]:
    """A compartment that the data barely support can hide by a tiny volume, or a tiny or huge flow.

    A parameter whose variability the data say little about can take over another's, by varying widely.
    """
    hints, at = model.candidate.structure.hints, {name: k for k, name in enumerate(space.names)}
    places: dict[str, tuple[float, ...]] = dict.fromkeys(hints.others, _HIGH_AND_LOW)
    places |= dict.fromkeys(hints.delays, _MIDDLING)
    for flow, volume in hints.peripherals:
        places |= {flow: _FLOWS, volume: _VOLUMES}
        if flow in at and volume in at:
            off = peak.scores.copy()
            off[at[flow]] = min(_SWITCHED_OFF, off[at[flow]] - 2)
            yield from (_held(off, at[volume], place, peak.memo) for place in _MIDDLING)
    for name in (f"omega_{each}" for each in model.candidate.random):
        if name in at and peak.covariance[at[name], at[name]] > _LITTLE_KNOWN**2:
            places[name] = _SPREADS
    for name in [name for name in places if name in at]:
        for place in places[name]:
            if abs(place - peak.scores[at[name]]) > _SAME_PLACE:
                yield _held(peak.scores, at[name], place, peak.memo)


def exchanged(model: Model, space: Space, peak: Peak) -> Iterator[Start]:
    """Where the data see only a sum, either parameter can carry its variability. Peripherals look alike."""
    hints, names = model.candidate.structure.hints, model.candidate.parameter_names
    for pair in hints.peripherals:
        for central, peripheral in zip((hints.clearance, hints.volume), pair, strict=True):
            if {f"omega_{central}", f"omega_{peripheral}"} <= set(space.names):
                giver, taker = (space.names.index(f"omega_{name}") for name in (central, peripheral))
                scores = peak.scores.copy()
                scores[[giver, taker]] = min(scores[giver], 0) - 1.2, max(scores[giver], scores[taker], 0)
                yield Start(scores, peak.tether, peak.memo)
    if len(hints.peripherals) == 2:
        first, second = hints.peripherals
        partners = dict(zip(first + second, second + first, strict=True))
        partners |= {f"omega_{a}": f"omega_{b}" for a, b in partners.items()}

        def swap(among: list[str]) -> list[int]:
            return [among.index(partners[n] if partners.get(n) in among else n) for n in among]

        scores = _scores(space, space.values(peak.scores)[swap(list(names))])
        yield Start(scores, np.where(np.isnan(peak.tether[swap(space.names)]), np.nan, scores), peak.memo)


def _scores(space: Space, values: Floats) -> Floats:
    return space.scores(values).clip(-_LARGEST_SCORE, _LARGEST_SCORE)


def _held(scores: Floats, coordinate: int, place: float, memo: Floats) -> Start:
    along = np.arange(len(scores)) == coordinate
    return Start(np.where(along, place, scores), np.where(along, place, np.nan), memo)
