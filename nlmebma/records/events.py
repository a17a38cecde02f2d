"""The sequence of events: rows split in two, added doses, resets and the order of times."""

from typing import Any

import numpy as np
import pandas as pd

from nlmebma.arrays import Flags
from nlmebma.records.doses import read_doses
from nlmebma.records.names import is_dose
from nlmebma.records.refusals import Place
from nlmebma.records.remedies import Remedy, as_name
from nlmebma.spec.data_settings import DataSettings

_NO_DOSE: dict[str, Any] = {
    "EVID": 0,
    "AMT": 0.0,
    "RATE": 0.0,
    "IV": False,
    "ADDL": 0,
    "SS": 0,
    "II": 0.0,
    "state": "",
}


def split(rows: pd.DataFrame, sample: pd.Series, settings: DataSettings) -> pd.DataFrame:
    """Give a row that is both a dose and a sample one event for each."""
    both = (is_dose(rows) & sample).to_numpy()
    events = rows.take(np.repeat(np.arange(len(rows)), 1 + both))
    copy = events.index.duplicated(keep="last" if settings.dose_and_sample == "sample-first" else "first")
    return events.assign(**{name: np.where(copy, blank, events[name]) for name, blank in _NO_DOSE.items()})


def with_first_doses(
    events: pd.DataFrame, values: pd.DataFrame, amount: str | float, place: Place
) -> pd.DataFrame:
    """Add a dose at time 0, ahead of each subject's first row at or after that time."""
    firsts = events[events["TIME"] >= 0].drop_duplicates("subject")
    rows = values.loc[firsts.index]
    amounts = place.numbers(place.evaluate(amount, rows, "dose ="))
    place.refuse(amounts <= 0, "a dose must be above zero, found {found}.", amounts)
    doses = read_doses(rows.assign(AMT=amounts, EVID=1).drop(columns="CMT", errors="ignore"), place)
    place.notes.append(f"A dose of {amount} added at time 0 for each subject.")
    return pd.concat([firsts.assign(**doses, TIME=0.0), events]).sort_index(kind="stable")


def periods(events: pd.DataFrame) -> np.ndarray:
    """Count the resets that each event's subject has had since their first row."""
    resets = events["EVID"].isin((3, 4)).to_numpy() & events["subject"].duplicated().to_numpy()
    return pd.Series(resets).groupby(events["subject"].to_numpy()).cumsum().to_numpy()


def exposed(events: pd.DataFrame, lags: tuple[float, float] = (0.0, 0.0)) -> Flags:
    """Flag the events by which some dose has reached the circulation, given the lag of each route."""
    time, intravenous, rate, steady = (events[name].to_numpy() for name in ("TIME", "IV", "RATE", "SS"))
    arrival = np.where(steady > 0, -np.inf, time + np.where(intravenous, lags[1], lags[0]))
    arrival = np.where(intravenous & (rate == 0), arrival, np.nextafter(arrival, np.inf))
    arrival = np.where(is_dose(events), arrival, np.inf)
    earliest = (
        pd.Series(arrival).groupby([events["subject"].to_numpy(), events["period"].to_numpy()]).cummin()
    )
    return earliest.to_numpy() <= time


def going_back(events: pd.DataFrame) -> pd.Series:
    """Flag the events that are earlier than the one before, with no reset between."""
    previous = events[["subject", "period", "TIME"]].shift()
    same = (events["subject"] == previous["subject"]) & (events["period"] == previous["period"])
    return same & (events["TIME"] < previous["TIME"])


def with_washouts(events: pd.DataFrame, occasion: pd.Series, place: Place) -> pd.DataFrame:
    """Reset the subject wherever time starts again with a new `occasion`, as Monolix does."""
    label = occasion.loc[events.index].to_numpy()
    restarts = going_back(events) & (label != np.roll(label, 1))
    place.note(restarts, "washout", f"read where time starts again with a new {occasion.name}")
    dose = (events["EVID"] == 1).to_numpy()
    events = events.assign(EVID=np.where(restarts & dose, 4, events["EVID"]))
    positions = np.repeat(np.arange(len(events)), 1 + (restarts.to_numpy() & ~dose))
    events, reset = events.take(positions), np.append(np.diff(positions) == 0, False)
    blank = _NO_DOSE | {"EVID": 3}
    events = events.assign(**{name: np.where(reset, value, events[name]) for name, value in blank.items()})
    return events.assign(period=periods(events))


def check_order(events: pd.DataFrame, covariates: pd.DataFrame, place: Place) -> None:
    """Refuse times that go back, other than at a reset."""
    time, backwards = events["TIME"], going_back(events)
    if backwards.any():
        first = int(backwards.to_numpy().argmax())
        later = events["subject"].duplicated().to_numpy()
        changes = {
            name: (cells != cells.shift()).to_numpy() & later
            for name, cells in covariates.loc[events.index].items()
        }
        occasions = [name for name, changed in changes.items() if (changed == backwards).all()]
        place.refuse(
            backwards,
            f"the time of ID {events['ID'].iloc[first]} goes back from "
            f"{time.iloc[first - 1]:g} to {{found}}. Sort "
            "each subject's rows by time. Where the clock starts again after a washout, use EVID 3 or 4; "
            "clock times that pass midnight need a DATE column.",
            time,
            *(Remedy({"occasion": as_name(name)}, "if each follows a washout") for name in occasions[:1]),
        )
