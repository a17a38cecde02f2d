"""Verdicts on calibration and on misfit."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from nlmebma.stats.bootstrap import mean_intervals
from nlmebma.stats.vpc import choose_bins

#: Per metric, the range that is close enough to its ideal, and what lying below or above it means.
#: The words cite the metric, unless it is the one that is always given.
TOLERANCES = {
    "coverage_95": (0.90, 1.0, "too many observations fall outside the 95% intervals", ""),
    "coverage_50": (
        0.40,
        0.60,
        "the 50% intervals held only {:.0%}",
        "the 50% intervals are too wide, holding {:.0%}",
    ),
    "pit_mean": (
        0.42,
        0.58,
        "predictions are too high (mean PIT {:.2f})",
        "predictions are too low (mean PIT {:.2f})",
    ),
}
#: Resampling fewer subjects than this says too little about others for a verdict.
FEWEST_SUBJECTS = 5
#: Even so, a root mean square NPDE beyond this is a failure, with most samples outside their intervals.
_GROSS_NPDE = 2.75
#: Many bins of time are looked at, so each needs more subjects and a larger shift in its mean PIT.
_FEWEST_IN_A_BIN = 10
_BIAS_IN_A_BIN = 0.15


@dataclass(frozen=True)
class Calibration:
    """It fails when some metric's whole interval is out of tolerance, and holds when all lie within."""

    verdict: Literal["calibrated", "failed", "inconclusive"]
    faults: tuple[str, ...] = ()


def judge(line: pd.Series) -> Calibration:
    """Judge one model at one level."""
    if line["subjects"] < FEWEST_SUBJECTS:
        if line["coverage_95"] < 0.5 and line["npde_mean_square"] > _GROSS_NPDE**2:
            return Calibration("failed", ("the observations lie far outside the predictions",))
        return Calibration("inconclusive")
    faults, confirmed = [], True
    for metric, (least, most, below, above) in TOLERANCES.items():
        low, high = line[f"{metric}_low"], line[f"{metric}_high"]
        if metric.startswith("coverage"):
            # Resampling gives no width when every sample agrees, so allow at least a binomial error.
            reach = 1.96 * np.sqrt(least * (1 - least) / line["n"])
            low, high = min(low, line[metric] - reach), min(max(high, line[metric] + reach), 1)
        if high < least or low > most:
            faults.append((below if high < least else above).format(line[metric]))
        confirmed &= least <= low and high <= most
    if faults:
        return Calibration("failed", tuple(faults))
    return Calibration("calibrated" if confirmed else "inconclusive")


def shared_biases(rows: pd.DataFrame, seed: int, against: str = "TIME") -> list[str]:
    """The stretches of time, in words, over which every model's predictions are off in one direction.

    A wrong structure shows here even when its errors cancel over the whole profile. `rows` are one
    level's and one endpoint's, under every model.
    """
    pit = rows.dropna(subset="DV").pivot(columns="model", values="pit")
    samples = rows.loc[~rows.index.duplicated(), ["ID", against]].loc[pit.index]
    found = []
    for _, part in samples.groupby(choose_bins(samples[against].to_numpy())):
        subjects = pd.factorize(part["ID"])[0]
        if subjects.max() + 1 < _FEWEST_IN_A_BIN:
            continue
        _, low, high = mean_intervals(pit.loc[part.index].to_numpy(), subjects, np.random.default_rng(seed))
        first, last = part[against].min(), part[against].max()
        name = "time" if against == "TIME" else against
        when = f"at {name} {first:g}" if first == last else f"from {name} {first:g} to {last:g}"
        if (high < 0.5 - _BIAS_IN_A_BIN).all() or (low > 0.5 + _BIAS_IN_A_BIN).all():
            found.append(f"too {'low' if low[0] > 0.5 else 'high'} {when}")
    return found
