"""When a file's doses were given, additional ones included."""

import numpy as np

from nlmebma.arrays import Floats, Ints
from nlmebma.records.records import Records


def time_after_dose(records: Records) -> Floats:
    """Each event's time since the latest dose of its period; NaN before the first.

    As in NONMEM, a row at the very time of an additional dose comes before that dose.
    """
    events = records.events
    time, interval, more = (events[name].to_numpy() for name in ("TIME", "II", "ADDL"))
    periods = events.groupby(["subject", "period"], sort=False).ngroup().to_numpy()
    latest = events["TIME"].where(records.is_dose).groupby(periods).ffill().to_numpy(copy=True)
    for dose in np.flatnonzero(records.is_dose & (more > 0)):
        later = slice(dose + 1, np.searchsorted(periods, periods[dose], side="right"))
        given = np.clip(np.ceil((time[later] - time[dose]) / interval[dose] - 1e-9) - 1, 0, more[dose])
        latest[later] = np.maximum(latest[later], time[dose] + given * interval[dose])
    return np.asarray(time - latest)


def dose_times(records: Records, positions: Ints, most: int) -> Floats:
    """The distinct times of the doses among some events; of a long series, only the last `most`."""
    doses = positions[records.is_dose[positions]]
    time, interval, more = (records.events[name].to_numpy()[doses, None] for name in ("TIME", "II", "ADDL"))
    return np.unique(time + interval * np.maximum(more - np.arange(most), 0))


def infusion_lengths(records: Records) -> Floats:
    """How long each event's infusion runs, where the file says; otherwise zero."""
    amount, rate = (records.events[name].to_numpy(dtype=float) for name in ("AMT", "RATE"))
    return np.divide(amount, rate, out=np.zeros_like(amount), where=rate > 0)
