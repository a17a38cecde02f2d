"""Columns that may give doses another route than the one that they have been read with."""

import pandas as pd

from nlmebma.records.derive import per_subject
from nlmebma.records.doubts.reading import Reading, as_flag
from nlmebma.records.refusals import labels, listed
from nlmebma.records.remedies import Remedy, one_of, ordinary
from nlmebma.records.routes import OTHER_STATES, recoded, routes_named
from nlmebma.records.vocabulary import suggests, words

_PMETRICS = {"OUT", "OUTEQ", "INPUT"}
_FLAGS = {"iv": ("iv", "oral"), "oral": ("oral", "iv"), "po": ("oral", "iv")}  # what yes and no mean in each
_MOST_ROUTES = 12  # a column with more values than this names something else


def check_routes(reading: Reading) -> None:
    """Refuse a column whose words contradict the doses' routes, or whose codes differ within one route."""
    place, doses = reading.place, reading.doses
    if doses.empty or place.settings.route is None:
        return
    for name, column in reading.free.items():
        by_name = suggests(name, "route") and not suggests(name, "time", "day", "amount", "duration", "rate")
        if name.upper() in reading.derived_from("CMT") or suggests(name, "clinical", "remark"):
            continue
        if words(name) in _FLAGS and (flagged := as_flag(column.loc[doses.index])) is not None:
            said, other = _FLAGS[words(name)]
            _refuse_contradiction(
                column.loc[doses.index],
                flagged.map({True: said, False: other}).where(column.notna()),
                reading,
            )
        if not (by_name or column.dtype != float) or column.loc[doses.index].nunique() > _MOST_ROUTES:
            continue
        cells = per_subject(column.to_frame(), reading.table.subject)[name].loc[doses.index]
        named = routes_named(cells)
        if named.notna().all() or (by_name and named.notna().any()):
            _refuse_contradiction(cells, named, reading)
        if by_name and not reading.is_derived("CMT"):
            _refuse_unexplained(cells[named.isna()].dropna(), reading)


def _refuse_contradiction(cells: pd.Series, named: pd.Series, reading: Reading) -> None:
    place, name = reading.place, str(cells.name)
    wrong = named.notna() & ((named == "iv") != reading.doses["IV"])
    if not wrong.any():
        return
    remedy = _split_by(name, cells[named == "iv"].unique(), reading, "if the column gives the route")
    problem = "{found} is not the route that the dose is read with; only CMT 2 is intravenous."
    if place.settings.route == "iv":
        problem = '{found} is not intravenous, but route = "iv" makes every dose so.'
        is_read = suggests(name, "route") and cells.dtype != float and "CMT" not in reading.table.values
        remedy = Remedy({"route": "oral", **({} if is_read else remedy.keys)}, remedy.case)
    place.refuse(wrong, problem, cells, remedy, ordinary([name]))


def _refuse_unexplained(cells: pd.Series, reading: Reading) -> None:
    """Refuse codes that differ among doses of one route, and words that we do not know."""
    place, name = reading.place, str(cells.name)
    routes, distinct = reading.doses["IV"].loc[cells.index], sorted(cells.unique())
    in_words = cells.dtype != float and len(cells) > 0 and "CMT" not in reading.table.values
    if not in_words and (len(distinct) < 2 or routes.nunique() > 1):
        return
    problem = f"the doses differ in {name}" if len(distinct) > 1 else f"{name} is not a route that we know"
    remedies = [Remedy(ordinary([name]).keys, f'if all are as route = "{place.settings.route}" says')]
    split = _split_by(name, distinct[-1:], reading, f"if only {listed(distinct[-1:])} is intravenous")
    if place.settings.route == "iv":
        split = Remedy({"route": "oral", **split.keys}, split.case)
    if len(distinct) > 1 or place.settings.route == "oral":
        remedies.insert(0 if len(distinct) > 1 else 1, split)
    raise place.unsettled(
        f"{problem} ({listed(distinct)}), and nothing says which doses are intravenous.",
        *remedies,
        column=name,
    )


def _split_by(name: str, intravenous: list[object], reading: Reading, case: str) -> Remedy:
    blanks = reading.free[name].loc[reading.doses.index].hasnans
    compartment = f"ifelse({one_of(name, intravenous, blanks=blanks)}, 2, 1)" if len(intravenous) else "1"
    return recoded(reading.table.values, compartment, case)


def check_compartments(reading: Reading) -> None:
    """Refuse several dosed compartments in an intravenous study, and Pmetrics's infusions in an oral one."""
    place, values, doses = reading.place, reading.table.values, reading.doses
    if place.settings.route == "iv" and "CMT" in values:
        cells = values["CMT"].loc[doses.index[doses["state"] == ""]].replace(0, 1).dropna()
        if len(set(labels(cells))) > 1:
            raise place.unsettled(
                f'the doses differ in CMT ({listed(cells)}), but route = "iv" makes every one intravenous. '
                + OTHER_STATES,
                Remedy({"route": "oral"}, "if CMT 1 is extravascular and 2 intravenous"),
                recoded(values, "1", "if all are intravenous"),
                column="CMT",
            )
    if place.settings.route == "oral" and "CMT" not in values and {"DUR", "TINF"} <= set(values):
        infused = (values["DUR"].loc[doses.index] > 0) & ~doses["IV"]
        told = doses["IV"].any() or any(
            suggests(name, "route") and name.upper() != "INPUT" for name in reading.free
        )
        if not told and (_PMETRICS & set(values) or not infused.all()):
            place.refuse(
                infused,
                "a dose that lasts {found} is intravenous in Pmetrics, but here it would enter the gut.",
                values["DUR"].loc[doses.index],
                recoded(values, "ifelse(DUR > 0, 2, 1)", "if such doses are intravenous"),
                recoded(values, "1", "if not"),
            )
