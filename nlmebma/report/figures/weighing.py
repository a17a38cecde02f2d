"""The weights, and what they rest on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logsumexp

from nlmebma.averaging.ensemble import Ensemble
from nlmebma.averaging.inclusion import open_questions
from nlmebma.averaging.tables import result_tables
from nlmebma.report.charts.chart import Axis, Chart, Panel, rows_axis
from nlmebma.report.charts.layers import (
    BLUE,
    DASHED,
    INK,
    MUTED,
    ORANGE,
    PALE,
    RED,
    Layer,
    boxes,
    line,
    points,
    rule,
    segments,
)
from nlmebma.report.figures.families import MOST_EFFECTS
from nlmebma.report.figures.shared import ROW, NothingToPlotError, Source, ensemble_of

_MOST_ROWS = 8
_AS_FITTED: Mapping[str, Any] = {"dash": DASHED, "label": "as fitted"}
_OUTCOMES = {False: (BLUE, "after the change"), True: (RED, "another candidate then leads")}


def _share_axis(label: str, top: float = 1.0) -> Axis:
    return Axis(label, limits=(-0.02 * top, 1.02 * top), grid=True)


def _shares(table: pd.DataFrame, columns: Sequence[str], label: str, *, ranges: bool) -> list[Layer]:
    """A bar for each line, with its prior. `columns` name the share and the two ends of its range."""
    rows, (share, low, high) = np.arange(len(table)), (table[name] for name in columns)
    return [
        boxes((0, share), (rows - 0.35, rows + 0.35), PALE, label=label),
        *[segments((low, high), (rows, rows), INK, size=2.5, label="95% Monte Carlo range")] * ranges,
        points(table["prior_probability"], rows, MUTED, size=7, hollow=True, label="prior"),
    ]


def _bar_chart(names: Sequence[str], axis: Axis, layers: list[Layer]) -> Chart:
    height = max(len(names) * (ROW if len(names) <= 12 else 0.7 * ROW), 2.5 * ROW)
    return Chart([Panel("", axis, rows_axis(names), layers)], height=height)


def weights(source: Source, *, most: int = 40) -> Chart:
    """Posterior weights with their Monte Carlo range, beside the prior and the stacking weights."""
    ensemble = ensemble_of(source)
    table, trained = ensemble.weights.loc[ensemble.ranked[:most]], ensemble.train is not None
    layers = _shares(table, ("weight", "weight_low", "weight_high"), "weight", ranges=trained)
    if trained:
        rows = np.arange(len(table))
        layers.append(
            points(table["stacking_weight"], rows, ORANGE, size=6, marker="D", label="stacking weight")
        )
    top = min(1.25 * max(float(np.nanmax(layer.x)) for layer in layers), 1)
    hidden = len(ensemble.weights) - len(table)
    label = f"Weight ({hidden} lighter candidates not shown)" if hidden else "Weight"
    return _bar_chart(table.index, _share_axis(label, top), layers)


def inclusion(source: Source) -> Chart:
    """The prior and posterior probability of each feature on which the candidates differ."""
    ensemble = ensemble_of(source)
    table = open_questions(result_tables(ensemble)["inclusion"])
    if table.empty:
        raise NothingToPlotError("The candidates differ in no effect, structure or error model.")
    shown = (
        table.groupby("kind")["posterior_probability"].rank(method="first", ascending=False) <= MOST_EFFECTS
    )
    note = "" if shown.all() else f"{(~shown).sum()} less probable ones are not shown."
    table = table[shown]
    columns = ("posterior_probability", "posterior_low", "posterior_high")
    layers = _shares(table, columns, "posterior", ranges=True)
    chart = _bar_chart(table["kind"] + ": " + table["feature"], _share_axis("Inclusion probability"), layers)
    return replace(chart, note=note)


def sensitivity(source: Source) -> Chart:
    """The leading model's weight as parameter priors, model priors, candidates and subjects change."""
    ensemble = ensemble_of(source)
    if len(ensemble.candidates) < 2 or ensemble.train is None:
        raise NothingToPlotError("Sensitivity needs training data and at least two candidates.")
    best, fitted = ensemble.best, ensemble.weights.loc[ensemble.best, "weight"]
    tables = (result_tables(ensemble)[f"sensitivity_{name}"] for name in ("priors", "candidates", "subjects"))
    priors, candidates, subjects = (table[table["model"] == best] for table in tables)
    candidates = candidates[candidates["left_out"] != best].nlargest(_MOST_ROWS, "weight_moved")
    subjects = subjects.nlargest(_MOST_ROWS, "weight_moved")
    entries = list(priors["entry"].unique()[:_MOST_ROWS])
    rows = max(len(entries), len(candidates), len(subjects), 5)

    def panel(title: str, names: Sequence[str], layers: list[Layer]) -> Panel:
        axis = _share_axis("Weight of the leading model")
        return Panel(title, axis, rows_axis(names, rows), [rule(x=fitted, **_AS_FITTED), *layers])

    spreads = []
    for spread, marker in ((0.5, "<"), (2.0, ">")):
        part = priors[(priors["spread"] == spread) & priors["entry"].isin(entries)]
        spreads += _scenarios(part, [entries.index(entry) for entry in part["entry"]], marker)
    panels = [
        panel(
            "Prior spread halved (◂), doubled (▸)" if entries else "No parameter has a prior",
            entries,
            spreads,
        ),
        _model_priors(ensemble, fitted),
        panel(
            "Without a subject (largest changes)", subjects["ID"], _scenarios(subjects, range(len(subjects)))
        ),
        panel(
            "Without another candidate",
            candidates["left_out"],
            _scenarios(candidates, range(len(candidates))),
        ),
    ]
    return Chart(panels, 2, rows * 0.8 * ROW)


def _scenarios(table: pd.DataFrame, rows: ArrayLike, marker: str = "o") -> list[Layer]:
    changes, weight, at = (
        table["leader_changes"].to_numpy(dtype=bool),
        table["weight"].to_numpy(),
        np.array(rows),
    )
    return [
        points(weight[changes == which], at[changes == which], colour, size=7, marker=marker, label=label)
        for which, (colour, label) in _OUTCOMES.items()
    ]


def _model_priors(ensemble: Ensemble, fitted: float) -> Panel:
    """The leader's weight as its prior odds against all the others are multiplied."""
    others = np.sort(ensemble.log_joint)[::-1][1:] - ensemble.log_joint.max()
    tipping = others[0] / np.log(10)
    least = min(1.3 * tipping, -2) if np.isfinite(tipping) else -2
    powers = np.sort(np.append(np.linspace(least, 2, 200), max(tipping, least)))
    weight = expit(powers * np.log(10) - logsumexp(others))
    parts = {False: powers >= tipping, True: powers <= tipping}
    layers = [
        line(powers[part], weight[part], _OUTCOMES[which][0], size=2.2) for which, part in parts.items()
    ]
    return Panel(
        "Model priors",
        Axis("Factor on the leader's prior odds, as a power of ten"),
        Axis("Weight", limits=(-0.03, 1.03)),
        [rule(y=fitted, **_AS_FITTED), *layers],
    )
