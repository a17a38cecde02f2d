"""The weights, and what they rest on."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator
from scipy.special import expit, logsumexp

from nlmebma.averaging import sensitivity as tables
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.averaging.inclusion import inclusion_probabilities
from nlmebma.report.figures import canvas
from nlmebma.report.figures.canvas import (
    BLUE,
    INK,
    MUTED,
    ORANGE,
    PALE,
    RED,
    NothingToPlotError,
    Plot,
    Source,
    styled,
)

_MOST_WEIGHTS = 40
_MOST_ROWS = 8
_ROW = 0.26  # inches


def _share_axis(axes: Axes, label: str, top: float = 1.0) -> None:
    axes.set(xlim=(-0.02 * top, 1.02 * top), xlabel=label)
    axes.grid(axis="x", color="#e6eaee", linewidth=0.6)
    axes.set_axisbelow(True)


@styled
def weights(source: Source) -> Plot:
    """Posterior weights with their Monte Carlo range, beside the prior and the stacking weights."""
    ensemble = canvas.ensemble_of(source)
    table = ensemble.weights.loc[ensemble.ranked[:_MOST_WEIGHTS]]
    key = {"weight": canvas.area(PALE), "prior": canvas.mark(MUTED, hollow=True)}
    marked = table[["weight_high", "prior_probability"]]
    if ensemble.train is not None:
        key |= {"95% Monte Carlo range": canvas.line(INK), "stacking weight": canvas.mark(ORANGE, "D")}
        marked = marked.join(table["stacking_weight"])
    height = max(len(table) * (_ROW if len(table) <= 12 else 0.17), 0.7)
    figure, [axes] = canvas.panels(1, 1, height, left=canvas.room_for(table.index), key=key)
    rows = np.arange(len(table))
    axes.barh(rows, table["weight"], 0.7, color=PALE)
    axes.plot(table["prior_probability"], rows, "o", color=MUTED, mfc="none", ms=5)
    if ensemble.train is not None:
        axes.hlines(rows, table["weight_low"], table["weight_high"], color=INK, linewidth=2)
        axes.plot(table["stacking_weight"], rows, "D", color=ORANGE, ms=4)
    canvas.name_rows(axes, table.index)
    hidden = len(ensemble.weights) - len(table)
    _share_axis(
        axes,
        f"Weight ({hidden} lighter candidates not shown)" if hidden else "Weight",
        min(1.25 * marked.max().max(), 1),
    )
    return figure


@styled
def inclusion(source: Source) -> Plot:
    """The prior and posterior probability of each feature on which the candidates differ."""
    ensemble = canvas.ensemble_of(source)
    table = inclusion_probabilities(ensemble).query(f"candidates < {len(ensemble.candidates)}")
    if table.empty:
        raise NothingToPlotError("The candidates differ in no effect, structure or error model.")
    labels = table["kind"] + ": " + table["feature"]
    key = {"posterior": canvas.area(PALE), "prior": canvas.mark(MUTED, hollow=True)}
    figure, [axes] = canvas.panels(1, 1, max(len(table) * _ROW, 0.7), left=canvas.room_for(labels), key=key)
    rows = np.arange(len(table))
    axes.barh(rows, table["posterior_probability"], 0.7, color=PALE)
    axes.hlines(rows, table["posterior_low"], table["posterior_high"], color=INK, linewidth=2)
    axes.plot(table["prior_probability"], rows, "o", color=MUTED, mfc="none", ms=5)
    canvas.name_rows(axes, labels)
    _share_axis(axes, "Inclusion probability")
    return figure


@styled
def sensitivity(source: Source) -> Plot:
    """The leading model's weight as parameter priors, model priors, candidates and subjects change."""
    ensemble = canvas.ensemble_of(source)
    if len(ensemble.candidates) < 2 or ensemble.train is None:
        raise NothingToPlotError("Sensitivity needs training data and at least two candidates.")
    key = {
        "as fitted": canvas.line(MUTED, "--", 1),
        "after the change": canvas.mark(BLUE),
        "another candidate then leads": canvas.mark(RED),
    }
    scenarios = (
        tables.to_parameter_priors(ensemble),
        tables.to_candidates(ensemble),
        tables.to_subjects(ensemble),
    )
    priors, candidates, subjects = (table[table["model"] == ensemble.best] for table in scenarios)
    candidates = candidates[candidates["left_out"] != ensemble.best].nlargest(_MOST_ROWS, "weight_moved")
    subjects = subjects.nlargest(_MOST_ROWS, "weight_moved")
    entries = list(priors["entry"].unique()[:_MOST_ROWS])
    left, middle = (
        canvas.room_for([*entries, *subjects["ID"], "0.0"]),
        canvas.room_for(candidates["left_out"]),
    )
    rows = max(len(entries), len(candidates), len(subjects), 5)
    figure, axes = canvas.panels(
        4, 2, rows * 0.2, left=left, across=max(middle, 0.6) + 0.1, down=0.9, key=key
    )

    for spread, marker in ((0.5, "<"), (2.0, ">")):
        part = priors[(priors["spread"] == spread) & priors["entry"].isin(entries)]
        _scenarios(axes[0], part, part["entry"].map(entries.index), marker)
    _scenarios(axes[2], subjects, np.arange(len(subjects)), "o")
    _scenarios(axes[3], candidates, np.arange(len(candidates)), "o")
    titles = {
        0: ("Prior spread halved (◀), doubled (▶)" if entries else "No parameter has a prior", entries),
        2: ("Without a subject (largest changes)", subjects["ID"]),
        3: ("Without another candidate", candidates["left_out"]),
    }
    for index, (title, labels) in titles.items():
        axes[index].set_title(title)
        axes[index].axvline(
            ensemble.weights.loc[ensemble.best, "weight"], color=MUTED, ls="--", lw=1, zorder=1
        )
        canvas.name_rows(axes[index], labels, rows)
        _share_axis(axes[index], "Weight of the leading model")
    _model_priors(axes[1], ensemble)
    return figure


def _scenarios(axes: Axes, table: pd.DataFrame, rows: pd.Series | np.ndarray, marker: str) -> None:
    colour = [RED if changes else BLUE for changes in table["leader_changes"]]
    axes.scatter(table["weight"], rows, s=26, c=colour, marker=marker, linewidths=0, zorder=3)


def _model_priors(axes: Axes, ensemble: Ensemble) -> None:
    """The leader's weight as its prior odds against all the others are multiplied."""
    others = np.sort(ensemble.log_joint)[::-1][1:] - ensemble.log_joint.max()
    tipping = others[0] / np.log(10)
    least = min(1.3 * tipping, -2) if np.isfinite(tipping) else -2
    powers = np.sort(np.append(np.linspace(least, 2, 400), max(tipping, least)))
    weight = expit(powers * np.log(10) - logsumexp(others))
    for part, colour in ((powers >= tipping, BLUE), (powers <= tipping, RED)):
        axes.plot(powers[part], weight[part], color=colour, lw=1.8)
    axes.axhline(ensemble.weights.loc[ensemble.best, "weight"], color=MUTED, ls="--", lw=1)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda power, _: f"1e{power:.0f}" if abs(power) > 3 else f"{10**power:g}")
    )
    axes.set(ylim=(-0.02, 1.02), ylabel="Weight", xlabel="Factor on the leading model's prior odds")
    axes.set_title("Model priors")
