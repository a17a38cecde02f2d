"""Subjects' predicted curves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nlmebma.assessment.curves import Curves, find_subject, spread_subjects, subject_curves, traceable
from nlmebma.assessment.leading import draws_for
from nlmebma.errors import InputError
from nlmebma.records.records import Records
from nlmebma.report.charts.chart import Axis, Chart, Panel
from nlmebma.report.charts.layers import BLUE, INK, ORANGE, PALE, Layer, band, line, points
from nlmebma.report.figures.shared import (
    NothingToPlotError,
    Source,
    candidate_styles,
    chosen_records,
    ensemble_of,
    outcome_axis,
    time_axis,
    training_records,
    with_unit,
)
from nlmebma.stats.psis import resample

SHOWN_SUBJECTS = 12
_MOST_SUBJECTS = 60
_DRAWS = 1000
_SAMPLES: dict[int, dict[str, Any]] = {
    0: {"label": "observed"},
    1: {"label": "below this limit", "marker": "v", "hollow": True},
    -1: {"label": "above this limit", "marker": "^", "hollow": True},
}


def _chosen(records: Records, ids: Sequence[str | int] | None) -> list[int]:
    if ids is None:
        return spread_subjects(records, SHOWN_SUBJECTS)
    if not 1 <= len(ids) <= _MOST_SUBJECTS:
        raise InputError(f"One figure takes 1 to {_MOST_SUBJECTS} subjects, not {len(ids)}.")
    return [find_subject(records, each) for each in dict.fromkeys(ids)]


def typical_subject(records: Records, subject: str | int | None = None) -> int:
    """The named subject, or else the one with the median number of rows to predict."""
    if subject is not None:
        return find_subject(records, subject)
    rows = np.add.reduceat(records.is_predicted.astype(int), records.starts[:-1])
    among = traceable(records)
    return int(among[np.argsort(rows[among], kind="stable")[len(among) // 2]])


def subjects(
    source: Source,
    data: Any = None,
    *,
    ids: Sequence[str | int] | None = None,
    level: str = "new",
    log: bool | None = None,
) -> Chart:
    """A panel per subject: the average's 50% and 95% bands, observations, and each candidate's median.

    By default, twelve subjects spread evenly through the file.
    """
    ensemble, records = ensemble_of(source), chosen_records(source, data)
    curves = subject_curves(
        ensemble,
        records,
        _chosen(records, ids),
        level=level,
        residual=True,
        draws=draws_for(ensemble, _DRAWS),
    )
    return _panels(curves, records, candidate_styles(ensemble), log)


def individual_fits(
    source: Source, *, ids: Sequence[str | int] | None = None, log: bool | None = None
) -> Chart:
    """Training subjects' own curves under the average, without residual error, and their samples."""
    ensemble, train = ensemble_of(source), training_records(source)
    curves = subject_curves(
        ensemble,
        train,
        _chosen(train, ids),
        level="fitted",
        residual=False,
        draws=draws_for(ensemble, _DRAWS // 2),
    )
    return _panels(curves, train, log=log)


def _panels(
    curves: Sequence[Curves],
    records: Records,
    candidates: dict[str, dict[str, Any]] | None = None,
    log: bool | None = None,
) -> Chart:
    """A panel for each of the curves, with the medians of the `candidates` or else of the average."""
    columns = len(curves) if len(curves) < 3 else 3 if len(curves) in (3, 5, 6, 9) else 4
    panels, x = [], time_axis(records)
    axes = _outcome_axes(curves, log)
    for place, own in enumerate(curves):
        layers = bands(own, "average: {}")
        layers += [
            line(own.times, own.median(name), size=1.2, **style) for name, style in (candidates or {}).items()
        ]
        layers += [] if candidates else [line(own.times, own.quantiles[2], BLUE, label="average: median")]
        time, dv, censored = (own.samples[name].to_numpy() for name in ("TIME", "DV", "CENS"))
        layers += [
            points(time[censored == side], dv[censored == side], INK, **style)
            for side, style in _SAMPLES.items()
        ]
        y = _floored(axes[own.endpoint.name], own)
        panels.append(
            Panel(
                own.endpoint.titled(f"ID {own.subject}"),
                x if place >= len(curves) - columns else Axis(),
                replace(y, label="") if place % columns and len(axes) == 1 else y,
                layers,
            )
        )
    return Chart(panels, columns, 560 / max(columns + 0.3, 2))


def _outcome_axes(curves: Sequence[Curves], log: bool | None) -> dict[str, Axis]:
    """Each endpoint's axis, so that all subjects are on one kind of scale."""
    axes = {}
    for name, endpoint in {own.endpoint.name: own.endpoint for own in curves}.items():
        samples = [own.samples["DV"].to_numpy() for own in curves if own.endpoint.name == name]
        axes[name] = outcome_axis(endpoint, np.concatenate(samples), log)
    return axes


def _floored(axis: Axis, curves: Curves) -> Axis:
    """A log axis ends a little below the samples and the final median: the bands may reach zero."""
    levels = np.append(curves.samples["DV"], curves.quantiles[2, -1])
    return (
        replace(axis, limits=(levels[levels > 0].min() / 3, None))
        if axis.log and (levels > 0).any()
        else axis
    )


def bands(curves: Curves, label: str) -> list[Layer]:
    """The average's central 95% and 50%."""
    times, quantiles = curves.times, curves.quantiles
    return [
        band(times, quantiles[0], quantiles[4], PALE, opacity=0.35, label=label.format("95%")),
        band(times, quantiles[1], quantiles[3], PALE, opacity=0.8, label=label.format("50%")),
    ]


def profiles(source: Source, data: Any = None, *, subject: str | int | None = None, n: int = 40) -> Chart:
    """`n` simulated unseen subjects with one subject's doses and covariates, without residual error.

    Each comes whole from one candidate, in proportion to the weights.
    """
    ensemble, records = ensemble_of(source), chosen_records(source, data)
    one = [typical_subject(records, subject)]
    curves = subject_curves(
        ensemble, records, one, level="new", residual=False, draws=max(n, draws_for(ensemble, _DRAWS))
    )
    rng, weights = np.random.default_rng(ensemble.seed), ensemble.weights["weight"]
    sources = weights.index[resample(weights.to_numpy(), n, rng)]
    picked = rng.choice(len(curves[0].predictions[ensemble.best]), n, replace=False)
    axes, panels = _outcome_axes(curves, None), []
    for own in curves:
        layers = bands(own, "{} of subjects") + [
            line(own.times, own.predictions[name][picked[sources == name]], size=0.8, opacity=0.8, **style)
            for name, style in candidate_styles(ensemble).items()
        ]
        title = own.endpoint.titled(f"Unseen subjects with the design of ID {own.subject}")
        panels.append(Panel(title, time_axis(records), _floored(axes[own.endpoint.name], own), layers))
    return Chart(panels, min(len(panels), 2), 260)


def variance(
    source: Source, data: Any = None, *, subject: str | int | None = None, residual: bool = True
) -> Chart:
    """Predictive variance within and between models over time, for an unseen subject with this design."""
    ensemble, records = ensemble_of(source), chosen_records(source, data)
    one = [typical_subject(records, subject)]
    curves = subject_curves(
        ensemble, records, one, level="new", residual=residual, draws=draws_for(ensemble, 4 * _DRAWS)
    )
    panels, x = [], time_axis(records)
    for own in curves:
        total, unit = own.within + own.between, own.endpoint.unit
        if np.isnan(total).all():
            continue
        stacked = [
            band(own.times, 0, own.within, PALE, label="within models"),
            band(own.times, own.within, total, ORANGE, label="between models"),
        ]
        y = Axis(with_unit("Variance", unit) + "²" * bool(unit), limits=(0, None))
        panels.append(Panel(own.endpoint.titled(f"With the design of ID {own.subject}"), x, y, stacked))
        share = 100 * own.between / np.where(total > 0, total, np.nan)
        y = Axis("Between models (%)", limits=(0, 1.05 * np.nanmax([*share, 1])))
        panels.append(Panel("", x, y, [line(own.times, share, ORANGE)]))
    if not panels:
        raise NothingToPlotError("A candidate's errors have no variance. Plot it with residual=False.")
    return Chart(panels, 2, 200)
