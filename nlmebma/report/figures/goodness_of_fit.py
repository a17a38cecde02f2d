"""Observations against predictions, and what is left between them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nlmebma.assessment.dose_times import time_after_dose
from nlmebma.assessment.endpoints import Endpoint
from nlmebma.assessment.individual import fitted_rows, outlying
from nlmebma.assessment.validate import Validation
from nlmebma.records.records import Records
from nlmebma.report.charts.chart import Axis, Chart, Panel
from nlmebma.report.charts.layers import MUTED, RED, WASH, Layer, boxes, line, points, rule, texts
from nlmebma.report.charts.scales import fit_scale
from nlmebma.report.figures.scoring import LEVEL_TITLES
from nlmebma.report.figures.shared import (
    Source,
    by_endpoint,
    ensemble_of,
    outcome_axis,
    sample_points,
    time_axis,
    training_records,
)

_MOST_POINTS = 5000  # in a panel; the rest would only darken it
_MOST_NAMED = 5
_MOST_BINS, _IN_A_BIN = 12, 10


def observed_predicted(validation: Validation, model: str = "average", *, log: bool | None = None) -> Chart:
    """Observations against the predictive median, at each level."""
    panels = [
        _against(LEVEL_TITLES[level], endpoint, rows, "q50", "Predicted median", log)
        for level in validation.levels
        for endpoint, rows in by_endpoint(
            validation.records, validation.rows_of(level, model).dropna(subset="DV")
        )
    ]
    return Chart(panels, 2, 300)


def observed_individual(source: Source, *, log: bool | None = None) -> Chart:
    """Training samples against the average's population and individual predictions."""
    train = training_records(source)
    return observed_individual_chart(fitted_rows(ensemble_of(source), train), train, log)


def observed_individual_chart(fitted: pd.DataFrame, train: Records, log: bool | None = None) -> Chart:
    """`observed_individual`, from `fitted_rows`."""
    panels = [
        _against(title, endpoint, rows, column, f"{title} prediction", log)
        for endpoint, rows in by_endpoint(train, fitted)
        for column, title in (("pred", "Population"), ("ipred", "Individual"))
    ]
    return Chart(panels, 2, 300)


def _against(
    title: str, endpoint: Endpoint, rows: pd.DataFrame, x: str, label: str, log: bool | None
) -> Panel:
    y = outcome_axis(endpoint, rows["DV"], log, "Observed")
    both = fit_scale(y, [rows["DV"].to_numpy(), rows[x].to_numpy()])
    ends = (both.start, both.end)
    layers = [
        line([-np.inf, np.inf], [-np.inf, np.inf], MUTED, size=1),
        *sample_points(_thinned(rows), x, "DV", "at its limit"),
    ]
    across = replace(outcome_axis(endpoint, (), y.log, label), limits=ends)
    return Panel(endpoint.titled(title), across, replace(y, limits=ends), layers)


def npde(validation: Validation, model: str = "average") -> Chart:
    """Normalised prediction distribution errors against time and prediction, at each level."""
    records, panels = validation.records, []
    along = records.predictor or "TIME"
    for level in validation.levels:
        for endpoint, rows in by_endpoint(records, validation.rows_of(level, model).dropna(subset="DV")):
            axes = {
                along: time_axis(records, values=rows[along]),
                "q50": outcome_axis(endpoint, rows["q50"], None, "Predicted median"),
            }
            title = endpoint.titled(LEVEL_TITLES[level])
            panels += [_errors(title, axis, rows, x, "npde") for x, axis in axes.items()]
    return Chart(panels, 2, 170)


def residuals(source: Source) -> Chart:
    """Training samples' individual weighted residuals, with the farthest named by their row."""
    train = training_records(source)
    return residuals_chart(fitted_rows(ensemble_of(source), train), train)


def residuals_chart(fitted: pd.DataFrame, train: Records) -> Chart:
    """`residuals`, from `fitted_rows`."""
    fitted, panels = fitted.assign(after_dose=time_after_dose(train)[fitted.index]), []
    along = train.predictor or "TIME"
    times = {along: time_axis(train, values=fitted[along])}
    if (fitted["after_dose"] < fitted["TIME"]).any():
        times["after_dose"] = time_axis(train, "Time after dose", fitted["after_dose"])
    for endpoint, rows in by_endpoint(train, fitted):
        far = outlying(rows).head(_MOST_NAMED)
        for x, axis in (
            times | {"ipred": outcome_axis(endpoint, rows["ipred"], None, "Individual prediction")}
        ).items():
            named = [
                points(far[x], far["iwres"], RED, size=6, label="outlying"),
                texts(far[x], far["iwres"], [f"row {row}" for row in far["row"]], RED),
            ]
            panels.append(_errors(endpoint.titled(""), axis, rows, x, "iwres", *named))
    return Chart(panels, len(times) + 1, 220)


def _errors(title: str, axis: Axis, rows: pd.DataFrame, x: str, y: str, *more: Layer) -> Panel:
    """Errors that should be standard normal, with their mean in bins of equal size."""
    rows = rows.dropna(subset=[x, y])
    across, errors = rows[x].to_numpy(), rows[y].to_numpy()
    count = min(len(rows) // _IN_A_BIN, _MOST_BINS)
    bins = np.ceil(rows[x].rank(pct=True).to_numpy() * count).astype(int)
    sizes = np.bincount(bins)
    trend = [np.bincount(bins, values)[sizes > 0] / sizes[sizes > 0] for values in (across, errors)]
    reach = 1.1 * np.abs(errors[np.isfinite(errors)]).max(initial=3)
    layers = [
        boxes((-np.inf, np.inf), (-1.96, 1.96), WASH, label="95% of a standard normal"),
        rule(y=0),
        *sample_points(_thinned(rows), x, y, "imputed"),
        line(trend[0], trend[1], RED, label="binned mean"),
    ]
    return Panel(title, axis, Axis(y.upper(), limits=(-reach, reach)), [*layers, *more])


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    if len(rows) <= _MOST_POINTS:
        return rows
    return rows.sample(_MOST_POINTS, random_state=0)  # even steps could keep to a few sampling times
