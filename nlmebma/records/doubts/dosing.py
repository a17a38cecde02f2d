"""Columns that may say for how long a dose was given, or how often."""

import re

import numpy as np
import pandas as pd

from nlmebma.records.clock import as_durations
from nlmebma.records.doubts.reading import Reading, counts_rows, is_set
from nlmebma.records.refusals import listed
from nlmebma.records.remedies import Remedy, as_name, ordinary
from nlmebma.records.vocabulary import is_schedule, says_only, suggests, words

#: What a name may suggest, with our column for it and how messages put it.
_ROLES = {
    "duration": ("TINF", "the duration of infusions"),
    "rate": ("RATE", "the rate of infusions"),
    "interval": ("II", "the interval between doses"),
    "repeats": ("ADDL", "the number of further doses"),
    "steady": ("SS", "a flag for steady state"),
    "end": ("END", "the end of infusions; if so, give their duration as TINF"),
    "infusion": ("TINF", "the duration of infusions"),
}
_MEANINGS = dict(_ROLES.values())
_SAME = 0.01  # the relative difference within which a column only repeats another
_PATTERN = 3  # the subjects that it takes for values on first rows alone to show a pattern
_TRAITS = ("q", "length")  # on every row, these are a clearance and a baby's height
_UNIT_RATIOS = np.array([1, 60, 24, 1440, 1 / 60, 1 / 24, 1 / 1440])  # among minutes, hours and days
_AS_PLANNED = 0.2  # how far the usual infusion may be from its planned duration, relatively


def check_unread_dosing(reading: Reading) -> None:
    """Refuse columns that may give the doses' duration, rate or repeats."""
    if reading.doses.empty:
        return
    found = {name: ours for name, cells in reading.unread.items() if (ours := _role(name, cells, reading))}
    if found:
        sources = {ours: name for name, ours in reversed(found.items())}
        raise reading.place.unsettled(
            " ".join(_describe(name, ours) for name, ours in found.items()),
            *_readings(sources, reading),
            ordinary(found),
            column=listed(found),
        )


def _describe(name: str, ours: str) -> str:
    if suggests(name, *_ROLES):
        return f"{name} may be {_MEANINGS[ours]}."
    return f"{name} follows the doses, as TINF, RATE, II, ADDL or CMT would."


def _role(name: str, cells: pd.Series, reading: Reading) -> str | None:
    """Return the dosing column that this one may be."""
    doses = reading.doses
    on_doses, elsewhere = cells.loc[doses.index], cells.loc[reading.others]
    given = is_set(on_doses)
    if not given.any() or (suggests(name, "clinical", "remark") and not suggests(name, "infusion")):
        return None
    doses_only = not is_set(elsewhere).any()
    ours = next((ours for meaning, (ours, _) in _ROLES.items() if suggests(name, meaning)), None)
    numbers = as_durations(on_doses[given], reading.place.settings.units.hours)
    if numbers.hasnans:
        is_text = not any(re.match(r"\s*\d", str(cell)) for cell in on_doses[given].unique())
        if all(map(is_schedule, on_doses[given].unique())):
            ours = ours or ("II" if is_text else "TINF")
        elif is_text and ours in ("TINF", "RATE", "END"):  # such as the site of an infusion
            return None
    if ours is None:
        if numbers.hasnans or suggests(name, "clerical", "amount", "day", "route", "censoring", "ignore"):
            return None
        if not doses_only:  # CMT has one value on samples, and small ones that differ on doses
            differ = elsewhere.nunique() == 1 and numbers.nunique() > 1 and set(numbers) <= {1, 2}
            return "CMT" if differ and "CMT" not in reading.table.values and not elsewhere.hasnans else None
        return _role_by_pattern(numbers, elsewhere, reading) if len(elsewhere) else None
    if _is_read_already(ours, numbers, doses[given]):
        is_duration = doses_only and suggests(name, "duration") and not suggests(name, "clerical")
        return ours if ours == "TINF" and is_duration and _contradicts_rate(numbers, doses[given]) else None
    if doses_only:
        return ours
    # Filled down to the samples, it is only suspect if its name says nothing else and nothing stands for it.
    rivals = {"TINF", "RATE"} if ours in ("TINF", "RATE") else {"II"}
    written_out = ours not in ("TINF", "RATE") and doses["subject"].duplicated().any()
    if written_out or rivals & set(reading.table.values) or numbers.hasnans:
        return None
    if ours == "END" or suggests(name, "clerical"):
        return None
    return ours if says_only(name, *_ROLES, "amount", "time") and words(name) not in _TRAITS else None


def _role_by_pattern(numbers: pd.Series, elsewhere: pd.Series, reading: Reading) -> str | None:
    """Judge a column that is set on dose rows only, and whose name says nothing."""
    doses = reading.doses.loc[numbers.index]
    per_amount = (numbers / doses["AMT"]).round(6)
    on_every_dose = len(doses) == len(reading.doses)
    is_copy = (per_amount == 1).all() or numbers.equals(doses["TIME"])
    if is_copy or (numbers.nunique() > 2 and counts_rows(numbers, reading.table.subject)):
        return None
    boluses = (doses["IV"] & (doses["RATE"] == 0)).any()
    if numbers.isin((-1, -2)).all():
        return "RATE"
    if (numbers == 1).all():
        if (doses["II"] > 0).all() and "SS" not in reading.table.values:
            return "SS"
        if not (on_every_dose and boluses) or elsewhere.notna().any():  # a flag, and no hour's infusion
            return None
    patterns = min(numbers.nunique(), per_amount.nunique())
    if reading.is_first.loc[numbers.index].all():
        alike = patterns == 1 and len(numbers) >= _PATTERN
        shows = alike or (boluses and _is_lone_duration(numbers, reading))
        follows = elsewhere.notna().any() or (on_every_dose and shows)
    else:
        follows = on_every_dose or patterns <= max(1, len(numbers) / 2)
    if not follows:
        return None
    return "RATE" if per_amount.nunique() < numbers.nunique() else "TINF"


def _is_lone_duration(numbers: pd.Series, reading: Reading) -> bool:
    """Whether first rows hold quarters of an hour, alike for all or unlike the traits on every row."""
    hours = numbers * reading.place.settings.units.hours
    if not ((hours <= 24) & (4 * hours % 1 == 0)).all() or (numbers == 1).all():
        return False
    traits = [cells for name, cells in reading.free.items() if suggests(name, "clinical")]
    alike = len(numbers) > 1 and numbers.nunique() == 1
    return alike or (bool(traits) and not any(cells.hasnans for cells in traits))


def _contradicts_rate(durations: pd.Series, doses: pd.DataFrame) -> bool:
    """Whether the usual infusion lasts another time than this, in any unit."""
    ratio = (doses["AMT"] / doses["RATE"] / durations).median()
    return bool(ratio > 0 and not np.isclose(ratio, _UNIT_RATIOS, rtol=_AS_PLANNED).any())


def _is_read_already(ours: str, numbers: pd.Series, doses: pd.DataFrame) -> bool:
    """Whether the doses have what a column would give them. A rate or a duration may be in another unit."""
    if ours in ("TINF", "RATE", "END"):
        return bool((doses["RATE"] > 0).all())
    if ours == "II" and numbers.hasnans:
        return bool((doses["II"] > 0).all() or doses["subject"].duplicated().any())
    return bool(np.allclose(numbers, doses[ours], rtol=_SAME))


def _readings(sources: dict[str, str], reading: Reading) -> list[Remedy]:
    """Return the remedy that reads these columns as ours, if they hold numbers that the doses lack."""
    place, rows = reading.place, reading.doses.index
    cells = {ours: reading.unread[name].loc[rows] for ours, name in sources.items()}
    if "END" in sources or any(as_durations(each.dropna(), 1).hasnans for each in cells.values()):
        return []
    if "RATE" in sources and (reading.doses["RATE"] > 0).all():
        return []
    derive = {}
    if "TINF" in sources and {"min", "mins", "minutes"} & set(words(sources["TINF"]).split()):
        derive["TINF"] = f"TINF / {60 * place.settings.units.hours:g}"
    if "TINF" in sources and "RATE" in reading.table.values and (reading.doses["RATE"] != 0).any():
        derive["RATE"] = "ifelse(TINF > 0, 0, RATE)"
    lone = "II" in sources and not {"SS", "ADDL"} & {*sources, *reading.table.values}
    if lone:
        derive["SS"] = "II > 0"
    case = "if so" + ", and the doses are at steady state" * lone
    naming = place.naming(sources, case)
    if not derive or "aliases" in naming.keys:
        return [Remedy(naming.keys, "if so")]
    if all(each.dtype == float and not each.hasnans for each in cells.values()):  # one key is enough
        copies = {ours: as_name(name) for ours, name in sources.items()}
        scaled = {
            ours: text.replace(ours, copies[ours]) if ours in copies else text
            for ours, text in derive.items()
        }
        return [Remedy({"derive": copies | scaled}, case)]
    return [Remedy({**naming.keys, "derive": derive}, case)]
