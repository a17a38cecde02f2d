"""Each dose's route, from `route`, CMT and a column that names it in words."""

import numpy as np
import pandas as pd

from nlmebma.records.refusals import Place, labels
from nlmebma.records.remedies import Remedy
from nlmebma.records.vocabulary import route_of, suggests

_COMPARTMENTS = {"DEPOT": "1", "CENTRAL": "2", "0": "1"}
OTHER_STATES = 'Name any other state of your equations under [data], as in states = { 3 = "metabolite" }.'


def routes_named(cells: pd.Series) -> pd.Series:
    """Return "iv", "oral" or nothing for each cell."""
    return cells.map({cell: route_of(cell) for cell in cells.dropna().unique()})


def entered_states(values: pd.DataFrame, place: Place, sign: str = "") -> pd.Series:
    """Return the state of the equations that each row's CMT stands for, in upper case, or else ""."""
    states = {(sign + value).upper(): state.upper() for value, state in place.settings.states.items()}
    cells = labels(values["CMT"]) if states and "CMT" in values else [""] * len(values)
    return pd.Series([states.get(cell.upper(), "") for cell in cells], index=values.index, dtype=object)


def emptied_states(values: pd.DataFrame, place: Place) -> pd.Series:
    """Return the state that each row empties, by a minus sign before its CMT, or else ""."""
    return entered_states(values, place, "-")


def intravenous(doses: pd.DataFrame, from_evid: pd.Series, place: Place) -> pd.Series:
    """Flag the intravenous doses, given their rows and the compartments that rxode2's EVID implies."""
    if place.settings.route != "oral":
        return pd.Series(place.settings.route == "iv", index=doses.index)
    column = doses["CMT"] if "CMT" in doses else pd.Series(np.nan, index=doses.index)
    column = column.where(column.notna(), from_evid)
    if column.isna().all():
        for name, cells in doses.items():
            if suggests(name, "route") and not place.is_ordinary(name):
                named = routes_named(cells)
                if named.notna().all():
                    place.note(named == "iv", "dose", f"read from {name} as intravenous")
                    return named == "iv"
    text = pd.Series(labels(column.fillna(1)), index=doses.index, name="CMT", dtype=object)
    compartment = text.map({cell: _COMPARTMENTS.get(cell.upper(), cell) for cell in text.unique()})
    place.refuse(
        ~compartment.isin(("1", "2")),
        'with route = "oral" a dose has CMT 1 (extravascular) or 2 (intravenous), found {found}. '
        + OTHER_STATES,
        text,
        recoded(doses, "1", "if all are extravascular, with a condition in place of the 1 if not"),
    )
    place.note(compartment == "2", "dose", "with CMT 2 read as intravenous")
    return compartment == "2"


def recoded(values: pd.DataFrame, compartment: str, case: str) -> Remedy:
    """Return the remedy that gives doses the `compartment`, an expression, and leaves samples theirs."""
    others = "ifelse(missing(CMT), 0, CMT)" if "CMT" in values else "0"
    return Remedy({"derive": {"CMT": f"ifelse(AMT > 0, {compartment}, {others})"}}, case)
