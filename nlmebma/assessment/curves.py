"""Subjects' predictions on dense grids of times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nlmebma.arrays import Floats, Ints
from nlmebma.assessment.dose_times import dose_times, infusion_lengths
from nlmebma.assessment.endpoints import Endpoint, endpoints_of
from nlmebma.assessment.rows import QUANTILES
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.errors import InputError
from nlmebma.prediction.added_rows import with_curves
from nlmebma.prediction.blocks import Block
from nlmebma.prediction.job import on_last_clock
from nlmebma.prediction.stream import stream_draws
from nlmebma.records.records import Records
from nlmebma.records.refusals import listed

_EVEN_POINTS = 32
_MOST_DOSES_TRACED = 30  # past these, the grid is only denser
_FEW_DOSES = 4
# As shares of the time that each dose has:
_AFTER_A_DOSE = np.array([0.005, 0.015, 0.04, 0.08, 0.15])
_AFTER_EACH_OF_MANY = np.array([0.05, 0.15, 0.35])
_PROBABILITIES = np.array(list(QUANTILES.values()))[:, None]


@dataclass(frozen=True, eq=False)
class Curves:
    """One subject's endpoint at ascending times, or values of the predictor.

    Where the clock restarts, only the last stretch.
    """

    subject: str
    endpoint: Endpoint
    times: Floats
    samples: pd.DataFrame  # the observations in that stretch
    quantiles: Floats  # the average's, (QUANTILES, times)
    within: Floats  # its variance within candidates
    between: Floats
    predictions: dict[str, Floats]  # by candidate, (draws, times) without residual error

    def median(self, candidate: str) -> Floats:
        """One candidate's median curve. Residual error would only add noise to it."""
        return np.asarray(np.median(self.predictions[candidate], axis=0))


def find_subject(records: Records, subject: str | int) -> int:
    """The position of an ID."""
    if str(subject) not in records.ids:
        raise InputError(f"{records.source} has no ID {subject}. Its IDs are {listed(records.ids)}.")
    return records.ids.index(str(subject))


def traceable(records: Records) -> Ints:
    """The subjects whose curves say something: in a study with doses, those who had one."""
    dosed = np.logical_or.reduceat(records.is_dose, records.starts[:-1])
    return np.flatnonzero(dosed | ~dosed.any())


def spread_subjects(records: Records, count: int) -> list[int]:
    """Up to `count` traceable subjects, evenly spaced through the file."""
    among = traceable(records)
    return np.unique(among[np.linspace(0, len(among) - 1, count).round().astype(int)]).tolist()


def subject_curves(
    ensemble: Ensemble, records: Records, subjects: Sequence[int], *, level: str, residual: bool, draws: int
) -> list[Curves]:
    """Predict the subjects at these positions, each from their first record to their last."""
    own = records.select(subjects)
    direct = [each.structure for each in ensemble.candidates.values() if not each.structure.states]
    if records.predictor:
        own = with_curves(own, _predictor_grid(records)).records
    elif {name.upper() for each in direct for name in each.columns} <= {"TIME"}:  # others have no values
        own = with_curves(own, _grids(own)).records
    return list(_traced(own, stream_draws(ensemble, own, level=level, residual=residual, draws=draws)))


def _traced(own: Records, blocks: Iterator[Block]) -> Iterator[Curves]:
    last, endpoints = on_last_clock(own), endpoints_of(own)
    time, subject = own.abscissa, own.events["subject"].to_numpy()
    for block in blocks:
        mixture = block.mixture()
        quantiles, within, between = (
            mixture.quantile(_PROBABILITIES),
            mixture.var_within(),
            mixture.var_between(),
        )
        for one, endpoint in ((one, endpoint) for one in block.subjects for endpoint in endpoints):
            events = last & endpoint.events & (subject == one)
            at = np.flatnonzero(events[block.rows])
            if len(at := at[np.argsort(time[block.rows[at]], kind="stable")]):
                yield Curves(
                    own.ids[one],
                    endpoint,
                    time[block.rows[at]],
                    own.events.assign(TIME=time)[events & own.is_observation],
                    quantiles[:, at],
                    within[at],
                    between[at],
                    {name: each.prediction[:, at] for name, each in block.candidates.items()},
                )


def _predictor_grid(records: Records) -> Floats:
    """Values over the range of a direct model's predictor, closer at the low end, where curves bend."""
    low, high = records.abscissa.min(), records.abscissa.max()
    return np.asarray(low + (high - low) * np.linspace(0, 1, 2 * _EVEN_POINTS) ** 2)


def _grids(records: Records) -> Floats:
    """(subjects, times): around each dose and its peak, where the curve turns, and the rest evenly."""
    last, subject = on_last_clock(records), records.events["subject"].to_numpy()
    time, interval = records.events["TIME"].to_numpy(), records.events["II"].to_numpy()
    lengths = infusion_lengths(records)
    gradual = (
        records.is_dose & (lengths == 0) & ~(records.events["IV"] & (records.events["RATE"] == 0)).to_numpy()
    )
    spans, turns, size = [], [], 0
    for events in (np.flatnonzero(last & (subject == one)) for one in range(records.n_subjects)):
        start, end = time[events].min(), time[events].max()
        end = max(end, start + (interval[events].max() or 24 * (end == start)))
        given = dose_times(records, events, _MOST_DOSES_TRACED + 1)
        traced = given[given < end] if len(given) <= _MOST_DOSES_TRACED else given[:0]
        share = (end - start) / max(len(traced), 1)
        many = _AFTER_EACH_OF_MANY[: None if gradual[events].any() else 0]
        each = np.concatenate([[-1e-6, 0], _AFTER_A_DOSE if len(traced) <= _FEW_DOSES else many])
        usual = np.median(lengths[events[records.is_dose[events]]]) if len(traced) else 0
        around = np.append(
            traced[:, None] + np.append(each * share, usual), traced[:1, None] + _AFTER_A_DOSE * share
        )
        spans.append((start, end))
        turns.append(np.unique(around.clip(start, end)))
        size = max(size, len(turns[-1]) + _EVEN_POINTS * (1 if len(given) <= _MOST_DOSES_TRACED else 6))
    evens = (np.linspace(*span, size - len(own)) for span, own in zip(spans, turns, strict=True))
    return np.sort([np.append(own, even) for own, even in zip(turns, evens, strict=True)])
