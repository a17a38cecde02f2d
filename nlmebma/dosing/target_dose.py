"""The dose at which a direct model's response reaches a target, averaged over the curves' shapes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nlmebma.arrays import Flags, Floats
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.dosing.endpoints import target_endpoint
from nlmebma.errors import InputError
from nlmebma.prediction import summary
from nlmebma.prediction.added_rows import with_curves
from nlmebma.prediction.job import Job
from nlmebma.prediction.stream import blocks
from nlmebma.prediction.weighing import Weighing
from nlmebma.records.records import Records
from nlmebma.stats.mixture import Mixture

Ends = Sequence[float | None]

_LEVELS = ("typical", "new", "individual", "fitted")
_FINE = 200  # doses between which a draw's crossing is interpolated
_MOST_DOSES = 1000


@dataclass(frozen=True, eq=False)
class TargetDose(summary.Result):
    """`table` has each dose's response and `p_within`, by subject, for each candidate and the average."""

    target: str
    best: dict[str, float]  # by ID, the smallest dose tried whose probability is adequate, if any is
    needed: pd.DataFrame  # quantiles of the smallest dose that meets the target; inf beyond those tried


def target_dose(
    ensemble: Ensemble,
    records: Records | None = None,
    *,
    doses: ArrayLike | None = None,
    response: Ends | None = None,
    effect: Ends | None = None,
    endpoint: str | None = None,
    adequate: float | None = None,
    level: str | None = None,
    weights: str = "bma",
    draws: int | None = None,
    seed: int | None = None,
) -> TargetDose:
    """Try values of the predictor against a range for the `response`, or for its `effect` over that at 0.

    The response has no residual error. `records` give any other covariates. The `doses` are by default
    those of the training data, and a probability of one half is `adequate`.
    """
    records = _only_subject(ensemble) if records is None else records
    (low, high), tried = _range(response, effect), _doses(ensemble, doses)
    if (level := level or "typical") not in _LEVELS:
        raise InputError(f"A target dose has the level {', '.join(_LEVELS)}; not {level!r}.")
    if not 0 < (adequate := 0.5 if adequate is None else adequate) <= 1:
        raise InputError(f"--adequate is a probability above 0, such as 0.8; not {adequate:g}.")
    job = Job(
        ensemble, records, level=level, weights=weights, draws=4000 if draws is None else draws, seed=seed
    )
    job.note_records()
    number, label = target_endpoint(records, endpoint)
    fine = np.union1d(tried, tried[0] + np.ptp(tried) * np.linspace(0, 1, _FINE) ** 2)
    extended = with_curves(records, np.append(0, fine) if effect else fine)
    added = extended.added[:, number :: records.n_endpoints]
    names, at = [*ensemble.candidates, summary.AVERAGE], np.searchsorted(fine, tried)
    tables, needed = [], []
    for block in blocks(job, extended.records, residual=False):
        for subject in block.subjects:
            own, keys = np.searchsorted(block.rows, added[subject]), {"ID": records.ids[subject], **label}
            values = np.array([each.simulated[:, own] for each in block.candidates.values()])
            values = values[..., 1:] - values[..., :1] if effect else values
            columns = _attained(values[..., at], low, high, block.weighing.at(own[-len(fine) :][at]))
            tables.append(summary.table(pd.DataFrame(keys | {"dose": tried}), "model", names, columns))
            columns = _needed(values, fine, low, high, block.weighing.at(own[-1:]))
            needed.append(summary.table(pd.DataFrame([keys]), "model", names, columns))
    ends = f"at most {high:g}" if low == -np.inf else f"at least {low:g}" if high == np.inf else None
    target = f"{'effect over dose 0' if effect else 'response'} {ends or f'{low:g} to {high:g}'}"
    table = pd.concat(tables, ignore_index=True).assign(target=target, level=level, weighting=weights)
    met = table[(table["model"] == summary.AVERAGE) & (table["p_within"] >= adequate)]
    best = {str(name): float(dose) for name, dose in met.groupby("ID", sort=False)["dose"].min().items()}
    table["best"] = table["dose"] == table["ID"].map(best)
    return TargetDose(table, tuple(job.notes), target, best, pd.concat(needed, ignore_index=True))


def _only_subject(ensemble: Ensemble) -> Records:
    """Any subject will do, if the predictor is all that the candidates read."""
    train = ensemble.train
    read = [name for candidate in ensemble.candidates.values() for name in candidate.columns]
    if train is None or len(train.sources([*read, str(train.predictor)])[0]) > 1:
        raise InputError(
            f"Give a file with a row for each subject, and the columns {', '.join(dict.fromkeys(read))}."
        )
    return train.take(np.zeros(1, dtype=np.int64)).overwritten(np.zeros(1, dtype=np.int64), DV=np.nan, CENS=0)


def _range(response: Ends | None, effect: Ends | None) -> tuple[float, float]:
    if (ends := response or effect) is None or (response and effect):
        raise InputError("Give one target: --response LOW:HIGH, or --effect LOW:HIGH for the change from 0.")
    low, high = -np.inf if ends[0] is None else ends[0], np.inf if ends[1] is None else ends[1]
    if not low < high or not np.isfinite([low, high]).any():
        raise InputError(f"The target runs from {low:g} to {high:g}. Write it as in 5:10, 5: or :-5.")
    return low, high


def _doses(ensemble: Ensemble, doses: ArrayLike | None) -> Floats:
    if doses is None and ensemble.train is not None:
        doses = ensemble.train.abscissa
    tried = np.unique(np.asarray([] if doses is None else doses, dtype=float))
    if not (2 <= len(tried) <= _MOST_DOSES and np.isfinite(tried).all()):
        raise InputError(f"Give 2 to {_MOST_DOSES:,} doses to try, as in --dose 0:150:10.")
    return tried


def _probability(flags: Flags, weighing: Weighing) -> tuple[Floats, Floats]:
    return summary.probability(flags.mean(axis=1), weighing, weighing.worth(flags))


def _attained(values: Floats, low: float, high: float, weighing: Weighing) -> summary.Columns:
    """From (candidates, draws, doses) values."""
    columns = summary.summarise(Mixture(list(values), weighing.weights), weighing, {})
    shares = {"below": values < low, "within": (values >= low) & (values <= high), "above": values > high}
    for name, flags in shares.items():
        columns[f"p_{name}"], columns[f"mcse_p_{name}"] = _probability(flags, weighing)
    return columns


def _needed(values: Floats, doses: Floats, low: float, high: float, weighing: Weighing) -> summary.Columns:
    """The distribution of the dose at which each draw's curve first enters the range."""
    below = values[..., :1] < low
    gap = np.where(below, low - values, values - high)  # what is left to go, from the side where it began
    after = (gap <= 0).argmax(axis=-1, keepdims=True)
    before = (after - 1).clip(0)
    left, right = np.take_along_axis(gap, before, -1), np.take_along_axis(gap, after, -1)
    share = np.divide(left, left - right, out=np.zeros_like(left), where=after > 0)
    crossing = np.where(right <= 0, doses[before] + share * (doses[after] - doses[before]), np.inf)
    # A dose beyond those tried stands for "never", and lets the quantiles be found.
    never = 2 * doses[-1] - doses[0]
    columns = summary.summarise(Mixture(list(crossing.clip(max=never)), weighing.weights), weighing, {})
    found = {"weight": columns["weight"]}
    for name in summary.QUANTILES:
        beyond = columns[name] > doses[-1]
        found[name] = np.where(beyond, np.inf, columns[name])
        found[f"mcse_{name}"] = np.where(beyond, np.nan, columns[f"mcse_{name}"])
    found["p_reached"], found["mcse_p_reached"] = _probability(np.isfinite(crossing), weighing)
    return found
