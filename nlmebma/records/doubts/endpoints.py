"""Labels that may divide the samples into more than one endpoint."""

import re
from dataclasses import replace

import pandas as pd

from nlmebma.records.doubts.reading import Reading
from nlmebma.records.events import going_back
from nlmebma.records.names import is_dose
from nlmebma.records.refusals import label
from nlmebma.records.remedies import Remedy, as_name, ordinary
from nlmebma.records.samples import refuse_endpoints
from nlmebma.records.vocabulary import suggests
from nlmebma.spec.expressions import folded

_MOST_ENDPOINTS = 8  # a column with more values than this labels something else
_RARELY = 0.1  # the share of samples at shared times, below which a new period may explain them
_UNIT = re.compile(r"[a-zµμ]{1,4}/[a-zµμ]?l|%")
_CENTRAL = {"oral": {"2", "central"}, "iv": {"1", "central"}, None: {"1", "2", "central"}}


def check_endpoints(reading: Reading) -> None:
    """Refuse a label that separates samples of one subject at one time, or that is named for endpoints."""
    events = reading.events
    for number in range(len(reading.place.settings.endpoints) or 1):
        own = events["DV"].where(events["endpoint"] == number) if "endpoint" in events else events["DV"]
        _check_one(replace(reading, events=events.assign(DV=own)))


def _check_one(reading: Reading) -> None:
    rows = reading.observations.index
    if len(rows) < 2:
        return
    moments = _shared_moments(reading)
    for name, column in reading.free.items():
        cells = column.loc[rows]
        by_name = suggests(name, "endpoint")
        may_divide = name.upper() not in reading.covariates and not reading.place.settings.timeless
        divides = may_divide and _separates(name, cells, moments, reading.table.subject)
        if by_name or _names_endpoints(name, cells, reading.table.subject) or divides:
            refuse_endpoints(cells.dropna(), cells.hasnans, ordinary([name]), reading.place)
        if by_name and cells.dtype == float:
            _refuse_defaults(cells, {"1"}, ordinary([name]), reading)
    if "CMT" in reading.table.values:
        dosed = is_dose(reading.events).groupby(reading.events["subject"].to_numpy()).cummax()
        telling = dosed & reading.events["DV"].notna() & (reading.events["state"] == "")
        cells = reading.table.values["CMT"].loc[reading.events.index[telling]]
        same = Remedy({"derive": {"CMT": "ifelse(AMT > 0 and not missing(CMT), CMT, 0)"}}, "if not")
        _refuse_defaults(cells, _CENTRAL[reading.place.settings.route], same, reading)


def _shared_moments(reading: Reading) -> pd.Series:
    """Number the moments at which a subject has several samples, with no dose between them."""
    events = reading.events
    keys = events[["subject", "period", "TIME"]]
    if not going_back(events).any():  # otherwise one endpoint's samples may all follow another's
        keys = keys.assign(doses=is_dose(events).cumsum())
    keys = keys[events["DV"].notna()]
    keys = keys[keys.duplicated(keep=False)]
    return keys.groupby(list(keys.columns)).ngroup()


def _names_endpoints(name: str, cells: pd.Series, subject: pd.Series) -> bool:
    """Whether the cells are units, or single words of which one is like PD or metabolite."""
    distinct = cells.dropna().unique()
    if cells.dtype == float or len(distinct) > _MOST_ENDPOINTS or suggests(name, "clinical", "remark"):
        return False
    within = cells.groupby(subject.loc[cells.index]).nunique().max() > 1  # PD may be a subject's dialysis
    named = (
        within
        and not cells.hasnans
        and any(suggests(cell, "other endpoint") and " " not in cell for cell in distinct)
    )
    return named or all(map(_UNIT.fullmatch, folded(distinct)))


def _separates(name: str, cells: pd.Series, moments: pd.Series, subject: pd.Series) -> bool:
    if moments.empty or suggests(name, "replicate", "remark", "censoring", "ignore", "time", "clinical"):
        return False
    labels = cells.nunique()
    if labels > _MOST_ENDPOINTS or (cells.dtype == float and (cells.dropna() % 1 != 0).any()):
        return False
    if labels == len(cells) > moments.value_counts().max():  # a serial number
        return False
    if len(moments) < _RARELY * len(cells) and _only_advances(cells, subject):  # periods that meet
        return False
    return bool((cells.loc[moments.index].groupby(moments).nunique() > 1).mean() > 0.5)


def _only_advances(cells: pd.Series, subject: pd.Series) -> bool:
    """Whether no subject ever returns to a label."""
    labelled = pd.DataFrame({"subject": subject.loc[cells.index].to_numpy(), "label": cells.to_numpy()})
    return not labelled[(labelled != labelled.shift()).any(axis=1)].duplicated().any()


def _refuse_defaults(cells: pd.Series, defaults: set[str], same: Remedy, reading: Reading) -> None:
    """A blank or 0 means the default, which is another endpoint than any but one of `defaults`."""
    blank = cells.isna() | cells.isin((0, "0"))
    others = cells[~blank].unique()
    if not blank.any() or not len(others) or {label(cell).lower() for cell in others} <= defaults:
        return
    name = as_name(str(cells.name))
    zero = f" or {name} == 0" if cells[blank].notna().any() else ""
    reading.place.refuse(
        ~blank,
        "{found} may be another endpoint than the samples that have a blank or 0 here.",
        cells,
        Remedy({"observations": f"missing({name}){zero}"}, "if it is, and those are the concentrations"),
        same,
    )
