"""From the file's column names to ours."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from nlmebma.errors import InputError
from nlmebma.records.clock import DATE_COLUMN
from nlmebma.records.names import ALIASES, SAMPLING, STANDARD
from nlmebma.records.refusals import Place, listed
from nlmebma.records.remedies import Remedy, ordinary
from nlmebma.records.vocabulary import suggests
from nlmebma.spec.data_settings import DataSettings
from nlmebma.spec.expressions import columns_of, find_column
from nlmebma.spec.suggestions import nearest, suggest

_SKIPPED = {"DROP", "SKIP"}
_STANDARD = {*STANDARD, "CMT"}


class Named(NamedTuple):
    """The columns that are not dropped, named in capitals unless only case tells two apart."""

    cells: pd.DataFrame
    spellings: dict[str, str]  # each name as the file writes it
    dropped_dates: list[str]  # kept among the cells until TIME has been read


def tidy_names(cells: pd.DataFrame, place: Place) -> Named:
    """Apply `drop`, and NONMEM's DROP and synonyms."""
    settings = place.settings
    names = [_synonym(name.strip()) for name in cells.columns]
    for position, name in enumerate(names):
        if not name and position > 0 and _has_values(cells.iloc[:, position]):
            raise place.error(f"column {position + 1} holds values but has no name. Give it one.")
    dropped = {""} | {name for name in names if name.upper() in _SKIPPED}
    for name in settings.drop:
        matches = {name} if name in names else {found for found in names if found.upper() == name.upper()}
        if place.training and not matches:
            raise place.error(f"drop in [data] names '{name}', which is not a column. {suggest(name, names)}")
        dropped |= matches
    dates = [name for name, written in zip(names, cells, strict=True) if name in dropped or "=" in written]
    dates = [name for name in dates if DATE_COLUMN.fullmatch(name.upper()) and names.count(name) == 1]
    kept = {position: name for position, name in enumerate(names) if name not in dropped or name in dates}
    spellings, capitals = Counter(kept.values()), Counter(name.upper() for name in kept.values())
    for name, count in spellings.items():
        if count > 1:
            raise place.unsettled(
                f"{count} columns are named {name}. Rename one.",
                Remedy({"drop": [name]}, "if none is needed"),
            )
    chosen = {name.upper() for name in settings.columns}
    for name in _STANDARD - chosen:
        if capitals[name] > 1:
            found = [spelling for spelling in spellings if spelling.upper() == name]
            raise _one_of(found, name, place)
    tidy = [name.upper() if capitals[name.upper()] == 1 else name for name in kept.values()]
    frame = cells.iloc[:, list(kept)].set_axis(tidy, axis="columns")
    spelled = dict(zip(tidy, kept.values(), strict=True))
    return Named(frame, spelled, [name for name in tidy if spelled[name] in dates])


def _one_of(found: list[str], ours: str, place: Place) -> InputError:
    return place.unsettled(
        f"{listed(found)} could each be {ours}.", place.naming({ours: found[0]}, "or another of them")
    )


def _has_values(cells: pd.Series) -> bool:
    return any(str(cell).strip() for cell in cells.dropna().unique())


def _synonym(name: str) -> str:
    """Resolve $INPUT's CONC=DV and DATE=DROP."""
    parts = [part.strip().upper() for part in name.split("=")]
    if len(parts) != 2:
        return name
    ours = (*filter(DATE_COLUMN.fullmatch, parts), *(part for part in parts if part in _SKIPPED | _STANDARD))
    return next(iter(ours), name)


def sources(names: list[str], place: Place) -> dict[str, str]:
    """Return the file's column for each of our names that it lacks: from [data], then other tools' names."""
    settings, training = place.settings, place.training
    chosen = {
        ours.upper(): found
        for ours, theirs in settings.aliases.items()
        for found in names
        if found.upper() == theirs.strip().upper() and (ours.upper() not in names or ours.upper() == "TIME")
    }
    for ours, theirs in settings.columns.items():
        try:
            found = find_column(theirs.strip(), names)
        except InputError as error:
            raise place.error(f"in columns, {error}") from None
        if found is not None:
            chosen[ours.upper()] = found
        elif not training and (
            ours.upper() in chosen or (settings.timeless and ours.upper() in ("ID", "TIME"))
        ):
            continue
        elif not training and ours.upper() in (*SAMPLING, "MDV") and ours.upper() not in names:
            place.notes.append(f"There is no column {theirs}, so no {ours.upper()}.")
        elif training or ours.upper() not in names:
            backwards = ours.upper() in names and theirs.upper() in _STANDARD
            remedy = (
                f'Write our name first: {theirs.upper()} = "{ours}".' if backwards else suggest(theirs, names)
            )
            raise place.error(
                f'columns in [data] has {ours} = "{theirs}", but there is no column {theirs}. {remedy}'
            )
    dropped = {name.upper() for name in settings.drop}
    for ours, aliases in ALIASES.items():
        found_aliases = [alias for alias in aliases if alias in names and alias not in chosen.values()]
        found_aliases = [alias for alias in found_aliases if not place.is_ordinary(alias)]
        if ours == "DV":  # the concentration that drives a response is not its outcome
            found_aliases = [alias for alias in found_aliases if alias not in settings.modelled]
        if not found_aliases or ours in {*names, *chosen, *dropped} or is_replaced(ours, settings):
            continue
        if len(found_aliases) > 1 and ours != "ID":
            raise _one_of(found_aliases, ours, place)
        chosen[ours] = found_aliases[0]
        place.notes.append(f"Column {found_aliases[0]} read as {ours}.")
    return chosen


def is_replaced(name: str, settings: DataSettings) -> bool:
    """Whether `derive` makes a column without reading it."""
    return any(
        target.upper() == name and name not in map(str.upper, columns_of(str(expression)))
        for target, expression in settings.derive.items()
    )


def dose_sources(table: pd.DataFrame, place: Place) -> dict[str, str]:
    """Return DOSE as AMT and DUR as TINF, if they are set on dose rows only; often they are covariates."""
    settings = place.settings
    given = {*table.columns, *(name.upper() for name in settings.drop)}
    if "EVID" in table:
        samples = table["EVID"] == 0
    else:
        samples = (
            table["DV"].notna() & (table["DV"] != 0) if "DV" in table else pd.Series(False, index=table.index)
        )
    chosen = {}
    for ours, theirs, rival in (("AMT", "DOSE", "AMT"), ("TINF", "DUR", "RATE")):
        if (
            theirs not in table
            or place.is_ordinary(theirs)
            or {ours, rival} & given
            or is_replaced(ours, settings)
            or is_replaced(rival, settings)
        ):
            continue
        if ours == "AMT" and (
            settings.dose is not None or theirs in map(str.upper, settings.columns.values())
        ):
            continue
        is_set = table[theirs].notna() & (table[theirs] != 0)
        if not is_set.any():
            continue
        if not (is_set & samples).any() and not (ours == "AMT" and is_set.all()):
            chosen[ours] = theirs
            place.notes.append(f"Column {theirs} read as {ours}.")
        elif ours == "TINF" and settings.route is not None:
            raise place.unsettled(
                "DUR may be the duration of infusions.",
                place.naming({ours: theirs}, "if it is"),
                ordinary([theirs]),
            )
    return chosen


def missing_column(name: str, values: pd.DataFrame, spellings: dict[str, str], place: Place) -> InputError:
    """Return the refusal of a file that lacks a standard column, with a guess at all that it lacks."""
    others = [spellings.get(column, column) for column in values.columns if column not in STANDARD]
    guesses: dict[str, str] = {}
    for ours in dict.fromkeys([name, "ID", "TIME", *["DV"] * place.training]):
        if ours not in values and not is_replaced(ours, place.settings):
            likely = (each for each in others if _may_be(ours, each) and each not in guesses.values())
            if guess := next(likely, None) or (ours == name and nearest(name, others)):
                guesses[ours] = guess
    problem = f"there is no {name} column among {listed(spellings.get(each, each) for each in values)}."
    if guesses.get(name, "").upper() in ("LNDV", "LDV", "LOGDV"):
        return place.unsettled(
            problem, Remedy({"derive": {name: f"exp({guesses[name]})"}}, "for natural logs")
        )
    if name in guesses:
        return place.unsettled(problem, place.naming(guesses, "if that is right"))
    unused = [each for each in others if not suggests(each, "clinical")] or ["its name"]
    example = place.naming({name: unused[0]}, "or whichever it is")
    return place.unsettled(problem, replace(example, proposed=False))


def _may_be(ours: str, name: str) -> bool:
    meanings = {"ID": ["subject"], "TIME": ["time", "day"], "DV": ["measurement"], "AMT": ["amount"]}
    rivals = ["clinical", *["clerical"] * (ours != "ID"), *["amount"] * (ours == "DV")]
    return suggests(name, *meanings[ours]) and not suggests(name, *rivals)
