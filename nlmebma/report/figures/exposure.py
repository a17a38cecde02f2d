"""Covariates' effects on exposure."""

import re
from typing import Any

import numpy as np
import pandas as pd

from nlmebma.assessment.covariate_effects import METRICS, CovariateEffects, covariate_effects
from nlmebma.assessment.covariates import brief
from nlmebma.dosing.ratios import BIOEQUIVALENCE
from nlmebma.report.charts.chart import Axis, Chart, Panel, rows_axis
from nlmebma.report.charts.layers import BLUE, WASH, boxes, points, rule, segments
from nlmebma.report.figures.shared import ROW, NothingToPlotError, Source, chosen_records, ensemble_of

_TITLES = dict(zip(METRICS, ("AUC", "Peak", "Trough"), strict=True))


def covariate_forest(source: Source, data: Any = None) -> Chart:
    """Each covariate's averaged effect on AUC, peak and trough, against a reference subject.

    The reference and the doses are typical of `data`: by default the training data, if there are any.
    """
    ensemble = ensemble_of(source)
    effects = covariate_effects(ensemble, chosen_records(source, ensemble.train if data is None else data))
    if effects is None:
        raise NothingToPlotError("It needs doses, and a covariate that a candidate reads and that varies.")
    return covariate_forest_chart(effects)


def covariate_forest_chart(effects: CovariateEffects) -> Chart:
    """`covariate_forest`, from its numbers."""
    x = Axis("Ratio to the reference", log=True)
    panels: list[Panel] = []
    for title, table in effects.table.groupby(exposure_titles(effects.table), sort=False):
        rows = np.arange(len(table))
        layers = [
            boxes(BIOEQUIVALENCE, (-np.inf, np.inf), WASH, label="{:g} to {:g}".format(*BIOEQUIVALENCE)),
            rule(x=1),
            segments((table["q2.5"], table["q97.5"]), (rows, rows), BLUE, size=2, label="95% interval"),
            points(table["q50"], rows, BLUE, size=7, label="median"),
        ]
        names = [
            f"{row.covariate}: {_short(row.value)} against {_short(row.reference)}"
            for row in table.itertuples()
        ]
        y = rows_axis([] if len(panels) % len(METRICS) else names, len(rows))
        panels.append(Panel(str(title), x, y, layers))
    return Chart(panels, len(METRICS), max(len(rows), 2.5) * ROW)


def exposure_titles(table: pd.DataFrame) -> pd.Series:
    """What each line of `CovariateEffects.table` is a ratio of."""
    titles = table["metric"].map(_TITLES)
    return table["endpoint"] + ": " + titles if "endpoint" in table else titles


def _short(text: str) -> str:
    return brief(float(text)) if re.fullmatch(r"-?\d+\.\d{3,}", text) else text
