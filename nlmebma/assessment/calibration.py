"""A verdict on calibration, from a line of the validation summary."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

#: Per metric, the range that is close enough to its ideal, and what lying below or above it means.
TOLERANCES = {
    "coverage_95": (0.90, 1.0, "too many observations fall outside the 95% intervals", ""),
    "coverage_50": (0.40, 0.60, "too few fall inside the 50% intervals", "the intervals are too wide"),
    "pit_mean": (0.42, 0.58, "predictions are too high", "predictions are too low"),
}
#: Resampling fewer subjects than this says too little about others for any verdict.
FEWEST_SUBJECTS = 4


@dataclass(frozen=True)
class Calibration:
    """It fails when some metric's whole interval is out of tolerance, and holds when all lie within."""

    verdict: Literal["calibrated", "failed", "inconclusive"]
    faults: tuple[str, ...] = ()


def judge(line: pd.Series) -> Calibration:
    """Judge one model at one level."""
    if line["subjects"] < FEWEST_SUBJECTS:
        return Calibration("inconclusive")
    faults, confirmed = [], True
    for metric, (least, most, below, above) in TOLERANCES.items():
        low, high = line[f"{metric}_low"], line[f"{metric}_high"]
        if metric.startswith("coverage"):
            # Resampling gives no width when every sample agrees, so allow at least a binomial error.
            reach = 1.96 * np.sqrt(least * (1 - least) / line["n"])
            low, high = min(low, line[metric] - reach), min(max(high, line[metric] + reach), 1)
        faults += [below] * int(high < least) + [above] * int(low > most)
        confirmed &= least <= low and high <= most
    if faults:
        return Calibration("failed", tuple(faults))
    return Calibration("calibrated" if confirmed else "inconclusive")
