"""Visual predictive checks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nlmebma.assessment.endpoints import Endpoint, endpoints_of
from nlmebma.assessment.vpc import AFTER_DOSE, replicate_study
from nlmebma.records.records import Records
from nlmebma.report.charts.chart import Axis, Chart, Panel
from nlmebma.report.charts.layers import (
    DASHED,
    DOTTED,
    INK,
    ORANGE,
    PALE,
    RED,
    Layer,
    band,
    line,
    points,
    rule,
    segments,
)
from nlmebma.report.figures.shared import Source, chosen_records, ensemble_of, outcome_axis, time_axis

_MOST_LIMITS = 3
_BELOW_THE_OBSERVED = 10  # the factor down to which a log axis follows the simulated quantiles


def vpc(
    source: Source,
    data: Any = None,
    *,
    corrected: bool = False,
    against: str = "TIME",
    by: str | None = None,
    bins: int | None = None,
    weights: str = "bma",
    log: bool | None = None,
) -> Chart:
    """A visual predictive check of the average, prediction-corrected if asked, with any censored share."""
    records = chosen_records(source, data)
    replicates = replicate_study(ensemble_of(source), records, weights=weights)
    table = replicates.vpc(corrected=corrected, against=against, by=by, bins=bins)
    title = "Prediction-corrected" if corrected else "Visual predictive check"
    return vpc_chart(
        {title: table} if by is None else by_stratum(by, table), records, against=against, log=log
    )


def by_stratum(by: str, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """A stratified check's parts, under their titles."""
    return {f"{by}: {name}": part for name, part in table.groupby("stratum", sort=False)}


def vpc_chart(
    tables: Mapping[str, pd.DataFrame], records: Records, *, against: str = "TIME", log: bool | None = None
) -> Chart:
    """A panel for each endpoint in each table of `Replicates.vpc`, under its title."""
    times = against.casefold() in ("time", AFTER_DOSE)
    centres = np.concatenate([table["x"] for table in tables.values()])
    x = time_axis(records, against.capitalize(), centres) if times else Axis(against)
    panels, shares = [], {}
    for endpoint in endpoints_of(records):
        samples = records.events[endpoint.events & records.is_observation]
        limits = samples.loc[samples["CENS"] != 0, "DV"].unique()
        y = outcome_axis(endpoint, samples["DV"], log)
        for title, table in tables.items():
            own = table[table["endpoint"] == endpoint.name] if endpoint.name else table
            if own.empty:
                continue
            shown = limits if not table.attrs["corrected"] and len(limits) <= _MOST_LIMITS else []
            panels.append(
                _quantiles(endpoint.titled(title), x, y, own, rule(RED, y=shown, dash=DOTTED, label="limit"))
            )
            # Prediction correction leaves the censored share as it was, so a stratum's is drawn once.
            if len(censored := own[own["statistic"] == "censored"]):
                stratum = censored["stratum"].iloc[0]
                name = "Censored" if stratum == "all" else f"Censored, {title}"
                shares[endpoint.name, stratum] = _censored(endpoint, name, x, censored)
    panels += shares.values()
    left_out = max(table.attrs["left_out"] for table in tables.values())
    note = f"Up to {left_out:,} samples that precede any dose or are predicted as zero are left out." * bool(
        left_out
    )
    return Chart(panels, min(len(panels), 3 if len(panels) in (3, 6, 9) else 2), 230, note)


def _quantiles(title: str, x: Axis, y: Axis, table: pd.DataFrame, limits: Layer) -> Panel:
    parts = [
        _statistic(table[table["statistic"] == name], central=name == "q0.5")
        for name in ("q0.05", "q0.95", "q0.5")
    ]
    if y.log:  # the simulated bands can reach far below anything that was measured
        seen = table.loc[table["statistic"] != "censored", ["observed", "median"]].to_numpy()
        seen = seen[seen >= seen[:, 0][seen[:, 0] > 0].min(initial=np.inf) / _BELOW_THE_OBSERVED]
        y = replace(y, limits=(seen.min() / 3 if len(seen) else None, None))
    return Panel(
        title, x, y, [*(part[0] for part in parts), limits, *(layer for part in parts for layer in part[1:])]
    )


def _censored(endpoint: Endpoint, title: str, x: Axis, table: pd.DataFrame) -> Panel:
    y = Axis("Share of samples", limits=(-0.03, 1.03))
    return Panel(endpoint.titled(title), x, y, _statistic(table, central=True))


def _statistic(bins: pd.DataFrame, *, central: bool) -> list[Layer]:
    """The simulated band, then the observed line and its points."""
    x, low, high, observed = (bins[name].to_numpy(dtype=float) for name in ("x", "low", "high", "observed"))
    which, colour = ("median", ORANGE) if central else ("5% and 95%", PALE)
    style: dict[str, Any] = {"opacity": 0.35 if central else 0.7, "label": f"simulated {which}"}
    return [
        band(x, low, high, colour, **style)
        if len(x) > 1
        else segments((x, x), (low, high), colour, size=14, **style),
        line(
            x,
            observed,
            INK,
            size=1.3 + 0.7 * central,
            dash=() if central else DASHED,
            label=f"observed {which}",
        ),
        points(x, observed, INK, size=3 + 1.5 * central),
    ]
