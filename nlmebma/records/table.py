"""A file as a table of standard columns, with `columns`, `drop`, `derive` and `keep` applied."""

import re
from dataclasses import dataclass

import pandas as pd

from nlmebma.records.cells import cell_text, identifiers, values_of
from nlmebma.records.clock import Times, read_times, with_plain_durations
from nlmebma.records.columns import dose_sources, is_replaced, missing_column, sources, tidy_names
from nlmebma.records.derive import derived, inputs_of, is_computable, per_subject, repeatable, row_columns
from nlmebma.records.formats import Cells
from nlmebma.records.names import DOSING, PER_ROW, SAMPLING, STANDARD
from nlmebma.records.refusals import Place, counted, listed
from nlmebma.records.remedies import Remedy
from nlmebma.records.workbooks import UNCALCULATED
from nlmebma.spec.expressions import find_column
from nlmebma.spec.units import size_of

_SUMMARIES = ("TOTAL", "TOTALS", "GRAND TOTAL", "SUBTOTAL", "SUM", "MEAN", "AVERAGE", "MEDIAN")
_VALUE = re.compile(
    r"[<>+-]?\s*[.,]?\d(?!/[a-z])", re.IGNORECASE
)  # what a unit, even 1/h, does not begin with


@dataclass(frozen=True)
class Table:
    """Values indexed by the file's row."""

    values: pd.DataFrame
    ids: pd.Series  # as the file spells them
    subject: pd.Series  # one number for each run of rows with the same ID
    sources: dict[str, str]  # the file's column for each of ours that has another name there
    outcomes: tuple[str, ...]  # columns that hold DV under another name, or are computed from it
    from_zeros: pd.Series  # the rows whose DV is derived from zeros, which on a dose row mean no value
    spellings: dict[str, str]  # each of the file's columns as its header writes it
    units: dict[str, str]  # from a row under the header
    times: Times | None  # None if TIME is not the file's own
    measured: pd.DataFrame  # with `formulas`, what gives `values` again at other times
    formulas: dict[str, str]

    @property
    def renamed(self) -> tuple[str, ...]:
        """The file's names for columns that also have one of ours."""
        return tuple(sorted(set(self.sources.values()) - set(self.sources)))


def table_of(read: Cells, place: Place) -> Table:
    """Read a file's cells as far as is possible without knowing what each row is."""
    settings = place.settings
    cells, spellings, dropped_dates = tidy_names(read.frame, place)
    cells, units = _without_units(cells, place)
    if not read.separator:
        _refuse_formulas(cells, spellings, place)
    chosen = sources(list(cells.columns), place)
    values = values_of(cells, read.separator, chosen, place)
    values = values.loc[values.notna().any(axis=1)]
    if values.empty:
        raise place.error("there are no records.")
    values, chosen = _with_our_names(values, chosen, place)

    derive = {
        find_column(name, values.columns) or name.upper(): text for name, text in settings.derive.items()
    }
    if "ID" in derive:
        values["ID"] = place.evaluate(derive.pop("ID"), values, "derive: ID =")
    elif "ID" not in values and (settings.independent_rows or (settings.timeless and "DV" not in values)):
        values["ID"] = cells["ID"] = pd.Series(values.index.astype(str), index=values.index, dtype=object)
        place.notes.append("With no ID, each row is a subject.")
    elif "ID" not in values:
        raise missing_column("ID", values, spellings, place)
    derived_id = "ID" in map(str.upper, settings.derive)
    ids = _checked_ids(values["ID"] if derived_id else cells.loc[values.index, chosen.get("ID", "ID")], place)
    subject, times = (ids != ids.shift()).cumsum(), None
    if not place.training and not {"TIME", "DV", "AMT", "EVID"} & set(values.columns) and subject.is_unique:
        values["TIME"] = 0.0  # a list of subjects and their covariates, for whom doses are to be tried
    elif settings.timeless and "TIME" not in values:
        values["TIME"] = 0.0
    elif not is_replaced("TIME", settings):
        if "TIME" not in values:
            raise missing_column("TIME", values, spellings, place)
        name = chosen.get("TIME", "TIME")
        times = read_times(
            values, cells.loc[values.index, name].rename(spellings[name]), dropped_dates, subject, place
        )
        values = values.assign(TIME=times.elapsed).drop(columns=times.date_column or [])
    values = values.drop(columns=dropped_dates, errors="ignore")
    given = values.copy()
    outcomes, from_zeros = _add_derived(
        values, derive, [chosen["DV"]] if "DV" in chosen else [], subject, place
    )
    measured, formulas = repeatable(derive, given, values, outcomes)
    if place.training and settings.keep is not None:
        kept = _kept(values, ids, subject, settings.keep, place)
        values, ids, subject, from_zeros = values[kept], ids[kept], subject[kept], from_zeros[kept]
    _refuse_reused_ids(ids, subject, place)
    return Table(
        values, ids, subject, chosen, outcomes, from_zeros, spellings, units, times, measured, formulas
    )


def _without_units(cells: pd.DataFrame, place: Place) -> tuple[pd.DataFrame, dict[str, str]]:
    """Take off a first row of units, which has no number in it and so can be no record."""
    first = {name: cell_text(cell).strip() for name, cell in cells.iloc[0].items()} if len(cells) > 1 else {}
    bare = [text.strip("()[] ") for text in first.values()]
    known = any(size_of(kind, text) for text in bare for kind in ("time", "amount", "concentration"))
    dashes = bool(first) and not any(text.strip("-–—") for text in bare) and any(bare)
    if not (known or dashes) or any(map(_VALUE.match, bare)):
        return cells, {}
    place.notes.append(f"Row {cells.index[0]} holds units, and is no record.")
    return cells.iloc[1:], first


def _refuse_formulas(cells: pd.DataFrame, spellings: dict[str, str], place: Place) -> None:
    for name, column in cells.select_dtypes(exclude="number").items():
        if marked := [
            cell for cell in column.unique() if type(cell) is str and cell.startswith(UNCALCULATED)
        ]:
            raise place.unsettled(
                "a formula has no stored value. Open the workbook in a spreadsheet, and save it.",
                Remedy({"drop": [spellings[name]]}, "if the column is not needed", proposed=False),
                rows=column.index[column.isin(marked)],
                column=spellings[name],
            )


def _with_our_names(
    values: pd.DataFrame, chosen: dict[str, str], place: Place
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the values under our names too, with 0 for a blank in a dosing column, and all their sources."""
    values = _renamed(values, chosen)
    inferred = dose_sources(values, place)
    values, chosen = _renamed(values, inferred), chosen | inferred
    for name in {"II", "TINF"} & set(values.columns):
        values[name] = with_plain_durations(values[name], place.settings.units.hours)
    for name in {*DOSING, *(chosen[ours] for ours in DOSING if ours in chosen)} & set(values.columns):
        values[name] = values[name].fillna(0.0)
    return values, chosen


def _add_derived(
    values: pd.DataFrame,
    derive: dict[str, str | float],
    outcomes: list[str],
    subject: pd.Series,
    place: Place,
) -> tuple[tuple[str, ...], pd.Series]:
    """Add the columns of `derive` in place. Return a Table's `outcomes` and `from_zeros`."""
    from_zeros = pd.Series(False, index=values.index)
    for name, expression in derive.items():
        ready_made = name in values and is_replaced(name, place.settings)
        about_no_outcome = name in (*SAMPLING, "MDV") and "DV" not in values
        if not place.training and (ready_made or about_no_outcome) and not is_computable(expression, values):
            continue
        inputs = values[inputs_of(expression, values)]
        if name == "DV":
            measured = set(row_columns(per_subject(inputs, subject), subject)) - (set(PER_ROW) - {"DV"})
            outcomes += measured - {"DV"}
            own = inputs[list(measured)] if measured else inputs
            from_zeros = own.notna().any(axis=1) & (own.isna() | (own == 0)).all(axis=1)
        elif name not in PER_ROW and {"DV", *outcomes} & set(inputs.columns):
            outcomes.append(name)
        column = derived(name, expression, values, subject, place)
        values[name] = column.fillna(0.0) if name in DOSING else column
    return tuple(outcomes), from_zeros


def _checked_ids(cells: pd.Series, place: Place) -> pd.Series:
    ids = identifiers(cells)
    place.refuse(
        ids.isna(), "the ID is missing. Give it on every row, or start a row that is no record with #."
    )
    totals = {name for name in ids.unique() if name.upper().rstrip(":") in _SUMMARIES}
    place.refuse(
        ids.isin(totals), "this looks like a summary row, not a subject. Delete it, or start it with #."
    )
    return ids


def _renamed(values: pd.DataFrame, chosen: dict[str, str]) -> pd.DataFrame:
    """Copy columns to our names. A standard name that now means something else loses its own meaning."""
    moved = [theirs for theirs in chosen.values() if theirs in STANDARD and theirs not in chosen]
    return values.assign(**{ours: values[theirs] for ours, theirs in chosen.items()}).drop(columns=moved)


def _kept(values: pd.DataFrame, ids: pd.Series, subject: pd.Series, keep: str, place: Place) -> pd.Series:
    filled = values.assign(**per_subject(values[inputs_of(keep, values)], subject))
    kept = place.truth(place.evaluate(keep, filled, "keep ="), "keep")
    if not kept.any():
        raise place.error(f'keep = "{keep}" leaves no rows. Check its values against the file.')
    dosing = pd.Series(False, index=values.index)
    for name, inert in (("AMT", [0]), ("SS", [0]), ("EVID", [0, 2])):
        if name in values and (name != "SS" or "EVID" not in values):
            dosing |= values[name].notna() & ~pd.to_numeric(values[name], errors="coerce").isin(inert)
    lost = dosing & ~kept & (kept & ~dosing).groupby(subject).transform("any")
    place.refuse(
        lost,
        f'keep = "{keep}" removes doses or resets from ID {listed(ids[lost])}, whose samples stay. '
        f'To leave out samples only, use observations = "{keep}" instead.',
    )
    gone = subject.nunique() - subject[kept].nunique()
    place.note(~kept, "row", f'left out by keep = "{keep}", with {counted(gone, "whole subject")}')
    return kept


def _refuse_reused_ids(ids: pd.Series, subject: pd.Series, place: Place) -> None:
    first_rows = ids[~subject.duplicated()]
    if (again := first_rows.duplicated()).any():
        name = first_rows[again].iloc[0]
        raise place.error(
            f"ID {name} starts again at each of these rows, with other IDs between. NONMEM would read each "
            "run as a new subject. If it is one subject, sort the file by ID and time; if not, give each "
            'their own ID, as in derive = { ID = "1000 * STUDY + ID" }.',
            first_rows.index[first_rows == name],
        )
    numbers = pd.to_numeric(first_rows, errors="coerce")
    alike = numbers.astype(object).where(numbers.notna(), first_rows.str.upper()).duplicated(keep=False)
    if alike.any():
        place.notes.append(f"IDs that look alike read as different subjects: {listed(first_rows[alike])}.")
