"""Columns that may hold the measurements."""

import re

import numpy as np
import pandas as pd

from nlmebma.records.censoring import BLQ_WORDS
from nlmebma.records.doubts.reading import Reading, as_flag, counts_rows, is_set
from nlmebma.records.names import is_dose
from nlmebma.records.remedies import Remedy, as_name, ordinary
from nlmebma.records.vocabulary import suggests, words

_RESULT = re.compile(rf"[<>]?\s*\d*[.,]?\d+\s*(\S+/\S+)?|{BLQ_WORDS}", re.IGNORECASE)
_SAMPLED_CELLS = 200  # enough to tell what kind of text a column holds


def check_unread_measurements(reading: Reading) -> None:
    """Refuse a column with values on sample rows where there is no DV."""
    values, place = reading.table.values, reading.place
    has_dv = "DV" in values
    measured = is_set(values["DV"]) if has_dv else pd.Series(False, index=values.index)
    suspects: list[str] = []
    for name, cells in reading.unread.items():
        given = is_set(cells)
        if not given.any() or (given & measured).any() or not _holds_results(name, cells, reading):
            continue
        if suggests(name, "measurement") and not suggests(name, "amount", "time", "clerical"):
            if not has_dv or (given.loc[reading.others].any() and "lab" not in words(name).split()):
                suspects.insert(0, name)
        elif not has_dv and _follows_samples(cells, reading):
            suspects.append(name)
    if not suspects:
        return
    name = suspects[0]
    if re.match(r"l(n|og)", words(name)) and not has_dv:
        remedy = Remedy({"derive": {"DV": f"exp({as_name(name)})"}}, "if it holds their natural logarithms")
    elif measured.any():
        either = f"ifelse(missing({as_name(name)}) or {as_name(name)} == 0, DV, {as_name(name)})"
        remedy = Remedy({"derive": {"DV": either}}, "if it does")
    else:
        remedy = place.naming({"DV": name}, "if it does")
    raise place.unsettled(
        f"{name} has values where there is no DV, and may hold the measurements.",
        remedy,
        ordinary(suspects),
        column=name,
    )


def _holds_results(name: str, cells: pd.Series, reading: Reading) -> bool:
    by_name = suggests(name, "measurement")
    if suggests(name, "clinical", "endpoint", "censoring", "ignore", "day"):
        return False
    if not by_name and suggests(name, "clerical", "time", "amount", "replicate"):
        return False
    if cells.dtype == float:
        return as_flag(cells) is None or (by_name and not (cells.loc[reading.others] == 0).any())
    some = cells.dropna().unique()[:_SAMPLED_CELLS]
    return 2 * sum(bool(_RESULT.fullmatch(str(cell))) for cell in some) >= len(some)


def _follows_samples(cells: pd.Series, reading: Reading) -> bool:
    """Whether a column with an unknown name is set on samples and not on doses, and is no clock or count."""
    subject, given, doses = reading.table.subject, is_set(cells), reading.doses.index
    if given.loc[doses].any():
        return False
    if (given <= reading.is_first).all() and len(cells) > reading.is_first.sum():
        return False
    if doses.empty and given.all() and cells.groupby(subject).nunique().max() == 1:
        return False
    if cells.dtype != float:
        return True
    events = reading.events[~reading.events.index.duplicated()]
    time = events["TIME"]
    since = time - time.where(is_dose(events)).groupby(events["subject"]).ffill().fillna(0)
    own = cells[given].reindex(events.index).dropna()
    if any(np.allclose(own, clock.loc[own.index], atol=0.01) for clock in (time, since)):
        return False
    return not (len(own) > 2 and (counts_rows(own, subject) or (own.nunique() == 1 and own.iloc[0] % 1 == 0)))
