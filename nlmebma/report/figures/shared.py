"""What the plots share: their arguments, the candidates' colours, and axes for time and outcome."""

from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nlmebma.assessment.endpoints import Endpoint, endpoints_of
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.errors import InputError
from nlmebma.records.records import Records
from nlmebma.report.charts.chart import Axis
from nlmebma.report.charts.layers import BLUE, FAINT, ORANGE, Layer, points

PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's
ROW = 24  # pixels for a line of a bar or forest plot

_NOISE_BELOW_ZERO = 0.1  # of the 98% point; values further below zero are those of a signed response
_DECADES = 50  # the ratio between the 2% and 98% points from which an axis is logarithmic
_CROWDED = 0.07  # the share of a time axis that is too little for half of its values
_MOST_NOT_POSITIVE = 0.15  # the share of values that a log axis may have to show at its foot


class NothingToPlotError(InputError):
    """The study lacks what a plot shows, such as random effects or a second candidate."""


class HasEnsemble(Protocol):
    """A Study or a Validation."""

    @property
    def ensemble(self) -> Ensemble: ...


Source = Ensemble | HasEnsemble


def ensemble_of(source: Source) -> Ensemble:
    """The fitted candidates of a study."""
    return source if isinstance(source, Ensemble) else source.ensemble


def chosen_model(ensemble: Ensemble, model: str | None) -> str:
    """The named candidate, or else the most probable."""
    if model is not None and model not in ensemble.candidates:
        raise InputError(f"There is no candidate {model!r}. Choose from {', '.join(ensemble.candidates)}.")
    return ensemble.best if model is None else model


def chosen_records(source: Source, data: Any) -> Records:
    """`data` as records; by default a study's external data, or else its training data."""
    if data is None:
        data = (
            getattr(source, "external", None) or getattr(source, "records", None) or ensemble_of(source).train
        )
    if data is None:
        raise InputError("This study has no data of its own. Give the plot a file or a DataFrame.")
    if isinstance(data, Records):
        return data
    if not hasattr(source, "read"):
        raise InputError(
            "Only a Study knows how its files are laid out. Pass the study, or study.read(data)."
        )
    return source.read(data)


def candidate_styles(ensemble: Ensemble) -> dict[str, dict[str, Any]]:
    """Each candidate's colour and label in every plot, in the order of drawing: the heaviest last."""
    named = dict(zip(ensemble.ranked, PALETTE, strict=False))
    return {
        name: {"colour": named.get(name, FAINT), "label": name if name in named else "other candidates"}
        for name in reversed(ensemble.ranked)
    }


def with_unit(label: str, unit: str | None) -> str:
    """An axis label with its unit, where one is given."""
    return f"{label} ({unit})" if unit else label


def time_axis(records: Records, label: str = "Time", values: ArrayLike = ()) -> Axis:
    """An axis in the file's unit of time, or that of the predictor which takes its place.

    It is logarithmic if half of the `values` would otherwise crowd at its start.
    """
    known = np.asarray(values, dtype=float)
    known = known[~np.isnan(known)]
    crowded = len(known) and known.min() > 0 and np.median(known) < _CROWDED * known.max()
    return Axis(records.predictor or with_unit(label, records.units.time), bool(crowded))


def spans_decades(values: ArrayLike) -> bool:
    """Whether values are better read on a log axis."""
    known = np.asarray(values, dtype=float)
    known = known[np.isfinite(known)]
    if not len(known) or np.mean(known <= 0) > _MOST_NOT_POSITIVE:
        return False
    low, high = np.quantile(known[known > 0], [0.02, 0.98])
    return bool(high > _DECADES * low and np.quantile(known, 0.02) > -_NOISE_BELOW_ZERO * high)


def outcome_axis(endpoint: Endpoint, values: ArrayLike, log: bool | None, label: str = "") -> Axis:
    """An axis in an endpoint's unit; unless `log` says, logarithmic if the `values` span decades."""
    return Axis(
        with_unit(label or endpoint.quantity, endpoint.unit), spans_decades(values) if log is None else log
    )


def by_endpoint(records: Records, rows: pd.DataFrame) -> list[tuple[Endpoint, pd.DataFrame]]:
    """Lines that are indexed by position in the records' events, for each endpoint that has some."""
    parts = [(endpoint, rows[endpoint.events[rows.index]]) for endpoint in endpoints_of(records)]
    return [(endpoint, part) for endpoint, part in parts if len(part)]


def sample_points(rows: pd.DataFrame, x: str, y: str, censored_means: str) -> list[Layer]:
    """Samples as points, with censored ones apart."""
    censored, across, up = rows["CENS"].to_numpy() != 0, rows[x].to_numpy(), rows[y].to_numpy()
    return [
        points(across[~censored], up[~censored], BLUE, label="measured" * bool(censored.any())),
        points(across[censored], up[censored], ORANGE, hollow=True, label=f"censored, {censored_means}"),
    ]


def training_records(source: Source) -> Records:
    """The subjects who were fitted."""
    train = ensemble_of(source).train
    if train is None:
        raise NothingToPlotError("This plot is of training subjects, and the study has none.")
    return train
