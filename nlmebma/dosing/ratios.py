"""Summaries of exposure ratios, and their probability of lying within a range."""

import numpy as np

from nlmebma.arrays import Flags, Floats
from nlmebma.prediction import summary
from nlmebma.prediction.weighing import Weighing
from nlmebma.stats.mixture import Mixture

BIOEQUIVALENCE = (0.8, 1.25)
ESTIMATES = ("q2.5", "q5", "q50", "q95", "q97.5", "p_within")
ERRORS = ("ess", "mcse_q2.5", "mcse_q50", "mcse_q97.5", "mcse_p_within")
_INTERVAL_90 = {"q5": 0.05, "q95": 0.95}


def summarise_ratios(ratios: Floats, weighing: Weighing, within: tuple[float, float]) -> summary.Columns:
    """Summarise (candidates, draws, rows) ratios. A line is empty if any draw behind it has no ratio."""
    mixture = Mixture(list(np.nan_to_num(ratios, nan=1)), weighing.weights)
    columns = summary.summarise(mixture, weighing, {})
    for name, share in _INTERVAL_90.items():
        columns[name] = np.stack([part.quantile(np.array(share)) for part in (*mixture.components, mixture)])
    inside = (ratios >= within[0]) & (ratios <= within[1])
    columns["p_within"], columns["mcse_p_within"] = summary.probability(
        inside.mean(axis=1), weighing, weighing.worth(inside)
    )
    defined = and_for_average(np.asarray(np.isfinite(ratios).all(axis=1)), weighing)
    for name in columns.keys() - {"weight", "ess"}:
        columns[name] = np.where(defined, columns[name], np.nan)
    return columns


def and_for_average(holds: Flags, weighing: Weighing) -> Flags:
    """Append whether something holds for every candidate that has any weight."""
    return np.vstack([holds, (holds | (weighing.weights == 0)).all(axis=0)])
