"""Samples so much larger than their like that they are probably typing errors. No model is needed."""

import numpy as np
import pandas as pd
from scipy.ndimage import rank_filter

from nlmebma.arrays import Floats
from nlmebma.assessment.dose_times import time_after_dose
from nlmebma.records.records import Records
from nlmebma.records.refusals import listed, rows_text

#: A comparison takes in a tenth of the samples, within these bounds. Among thousands, some would dwarf their
#: nearest few by chance, and at a nominal time those few would all be of the file's first dose group.
_FEWEST, _MOST = 9, 100
_MAY_STRAY = 2  # of those, or one in twenty, so that one error does not hide another
_LARGEST_RATIO = 10  # for its dose
_LARGEST_PLAIN_RATIO = 3  # as measured, because a small last dose may follow large ones
_LARGEST_RISE = 2  # from the subject's own last sample, since noise blurs a plateau or a slow decline


def stray_samples(records: Records) -> list[str]:
    """Name the samples that, for their dose, dwarf those taken at the nearest times after a dose."""
    events = records.events
    doses = events[["AMT", "IV"]].astype(float).where(events["AMT"] > 0)
    latest = doses.groupby([events["subject"], events["period"]]).ffill()
    samples = events.assign(
        after_dose=pd.Series(time_after_dose(records)).fillna(events["TIME"]),
        size=events["DV"].abs(),
        dose=latest["AMT"].fillna(1),
        route=latest["IV"],
        endpoint=records.endpoint_index,
    )[records.is_observation]
    ratios, plain = (pd.Series(0.0, index=samples.index) for _ in range(2))
    for _, alike in samples.groupby(["endpoint", "route"], dropna=False):
        time, size, dose = alike[["after_dose", "size", "dose"]].to_numpy().T
        ratios[alike.index], plain[alike.index] = _ratios(time, size / dose), _ratios(time, size)
    suspect = (ratios > _LARGEST_RATIO) & (plain > _LARGEST_PLAIN_RATIO) & (samples["CENS"] == 0)
    before = samples["size"].mask(suspect).groupby([samples["subject"], samples["endpoint"]]).ffill()
    stray = samples[suspect & ~(samples["size"] <= _LARGEST_RISE * before)]
    if stray.empty:
        return []
    values = listed(f"{value:g}" for value in stray["DV"])
    return [
        f"{records.source}, {rows_text(stray['row'])} (ID {listed(stray['ID'])}): DV "
        f"{values} is at least {ratios[stray.index].min():,.0f} times as large "
        "as the samples at similar times after a dose. Check the value, its unit and the subject's doses."
    ]


def _ratios(time: Floats, size: Floats) -> Floats:
    """Each sample's size over the largest of its neighbours that is not suspect; 0 where that is unknown."""
    if len(time) <= 2 * _MAY_STRAY:
        return np.zeros(len(time))
    times, which = np.unique(time, return_inverse=True)
    order = np.argsort(time, kind="stable")
    count = min(max(_FEWEST, len(time) // 10), _MOST, len(time))
    # The nearest samples are consecutive. Their run moves on once the next is closer than its first.
    first = np.searchsorted((time[order[:-count]] + time[order[count:]]) / 2, times)
    rank = count - max(_MAY_STRAY, count // 20) - 1
    usual = rank_filter(size[order], rank, size=count)[first + count // 2][which]
    return np.divide(size, usual, out=np.zeros(len(time)), where=usual > 0)
