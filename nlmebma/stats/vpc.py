"""The statistics of a visual predictive check."""

import numpy as np
import pandas as pd

from nlmebma.arrays import Floats, Ints
from nlmebma.stats.censoring import Observed

QUANTILES = (0.05, 0.5, 0.95)
_BAND = (0.025, 0.5, 0.975)
_NOMINAL_REPEATS, _MOST_NOMINAL, _NOMINAL_SHARE = 4, 25, 0.8
_FAR = 1e150  # stands in for an infinite bound, which interpolation would turn into NaN
_COLUMNS = ["bin", "x", "x_low", "x_high", "n", "statistic", "observed", "censored", "low", "median", "high"]


def choose_bins(x: Floats, count: int | None = None) -> Ints:
    """Bin numbers: a bin for each nominal value, if most samples have one; else bins of about equal size.

    Each cut moves to the widest gap nearby, so that samples around one nominal time stay together.
    """
    distinct, repeats = np.unique(x, return_counts=True)
    if count is None:
        nominal = distinct[repeats >= _NOMINAL_REPEATS]
        if 0 < len(nominal) <= _MOST_NOMINAL and np.isin(x, nominal).mean() >= _NOMINAL_SHARE:
            return np.searchsorted((nominal[1:] + nominal[:-1]) / 2, x)  # the others join the nearest
        count = int(np.clip(len(x) // 12, 1, 10))
    position = repeats.cumsum()[:-1] * count / len(x)
    gaps = np.diff(distinct) / (np.abs(distinct[1:]) + np.abs(distinct[:-1]))
    cuts = []
    for target in range(1, count):
        near = np.flatnonzero(np.abs(position - target) <= 1 / 3)
        if near.size:
            cuts.append(distinct[near[gaps[near].argmax()]])
    return np.searchsorted(cuts, x)


def vpc(
    x: Floats, bins: Ints, observed: Observed, simulated: Floats, typical: Floats | None = None
) -> pd.DataFrame:
    """Per bin, the observed 5, 50 and 95% points, and the median and 95% band of each over replicates.

    `simulated` is (replicates, rows). `typical`, a positive prediction per row, turns on prediction
    correction. A quantile that depends on what lies beyond a limit is never guessed: `observed` is
    then empty and `censored` true. Simulations are held at the limits, and where any sample is
    censored the statistic "censored" gives the share.
    """
    lines = []
    for label in np.unique(bins):
        rows = np.flatnonzero(bins == label)
        seen, replicates = observed[rows], simulated[:, rows]
        factor = 1.0 if typical is None else np.median(typical[rows]) / typical[rows]
        least = np.quantile(np.maximum(seen.low, -_FAR) * factor, QUANTILES)
        most = np.quantile(np.minimum(seen.high, _FAR) * factor, QUANTILES)
        measured = seen.as_measured(replicates)
        bands = np.quantile(np.quantile(measured * factor, QUANTILES, axis=1), _BAND, axis=1).T
        place = (label, np.median(x[rows]), x[rows].min(), x[rows].max(), len(rows))
        for p, low, high, band in zip(QUANTILES, least, most, bands, strict=True):
            lines.append((*place, f"q{p:g}", low if low == high else np.nan, low != high, *band))
        if observed.censored.any():
            band = np.quantile((measured != replicates).mean(axis=1), _BAND)
            lines.append((*place, "censored", seen.censored.mean(), False, *band))
    return pd.DataFrame(lines, columns=_COLUMNS)
