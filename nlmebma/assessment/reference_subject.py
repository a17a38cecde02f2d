"""The subject who stands for a study: their covariates, their doses, and when their exposure is measured."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nlmebma.assessment.covariates import baseline_covariates, is_categorical, used_covariates
from nlmebma.assessment.dose_times import dose_times, infusion_lengths
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.prediction.job import on_last_clock
from nlmebma.records.records import Records

_PERCENTILES = (0.05, 0.95)
_DEFAULT_WINDOW = 24.0  # after a single dose that no later record follows
_REGULAR = 0.25  # the share by which two gaps between doses may differ, and be one dosing interval
_UNBROKEN = 0.95  # an infusion that fills this share of the gap runs on into the next


def contrasts(ensemble: Ensemble, records: Records) -> tuple[dict[str, Any], list[tuple[str, Any]]]:
    """The reference's covariates, and each other level or outer percentile. All occur in the file."""
    reference, changes = {}, []
    names = used_covariates(ensemble.candidates.values(), records)
    for name, baseline in baseline_covariates(records, names).items():
        values = (baseline if baseline.nunique() > 1 else records.covariates[name]).dropna()
        if values.empty:
            continue
        if is_categorical(values, ensemble.candidates.values()):
            commonest = values.mode()
            middle, others = commonest.iloc[(len(commonest) - 1) // 2], sorted(values.unique())
        else:
            middle, *others = np.quantile(values, [0.5, *_PERCENTILES], method="inverted_cdf")
        reference[str(name)] = middle
        changes += [(str(name), value) for value in dict.fromkeys(others) if value != middle]
    return reference, changes


def with_covariates(subject: Records, settings: list[dict[str, Any]]) -> Records:
    """A copy of one subject for each setting, whose covariates hold throughout and are not derived again."""
    copies = subject.select([0] * len(settings))
    own = pd.DataFrame(settings).take(copies.events["subject"]).reset_index(drop=True)
    held = copies.covariates.assign(**dict(own.items()))
    return replace(copies, covariates=held, measured=held, derived={}, between=None)


def median_regimen(records: Records) -> tuple[Records, tuple[float, float]]:
    """The doses of the subject with the median total, and the window that sums up their exposure."""
    events = records.events
    given = records.is_dose & on_last_clock(records)
    totals = (events["AMT"] * (1 + events["ADDL"]))[given].groupby(events["subject"]).sum()
    own = records.select([totals.sort_values(kind="stable").index[len(totals) // 2]])
    return own.take(np.flatnonzero(own.events["EVID"].isin((1, 3, 4)))), _window(own)


def _window(own: Records) -> tuple[float, float]:
    """The last interval of regular dosing; otherwise from the first dose since a reset to the last record."""
    final, period = np.flatnonzero(own.is_dose)[-1], own.events["period"].to_numpy()
    course = np.flatnonzero(period == period[final])
    time, times = own.events["TIME"].to_numpy(), dose_times(own, course, most=3)
    gaps, length = np.diff(times[-3:]), infusion_lengths(own)[course].max()
    regular = len(gaps) == 2 and np.ptp(gaps) <= _REGULAR * gaps.max() and length < _UNBROKEN * gaps.min()
    if interval := own.events["II"].iloc[final] or (gaps[-1] if regular else 0):
        return float(times[-1]), float(times[-1] + interval)
    after = time[course[-1]] - times[-1] or gaps[-1:].sum() or _DEFAULT_WINDOW
    return float(time[course[own.is_dose[course]][0]]), float(times[-1] + after)
