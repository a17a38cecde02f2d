"""What each row is, and the validated dosing columns."""

import numpy as np
import pandas as pd

from nlmebma.records.columns import missing_column
from nlmebma.records.names import DOSING, is_dose
from nlmebma.records.refusals import Place
from nlmebma.records.remedies import Remedy
from nlmebma.records.routes import emptied_states, entered_states, intravenous

MAX_ADDL = 10_000
MAX_DOSES = 2_000_000  # in a file, counting those that ADDL adds

_RXODE2_DOSES = {101: 1.0, 201: 2.0}  # rxode2's boluses, and the compartment that each enters


def column_or(name: str, values: pd.DataFrame, default: float, place: Place) -> pd.Series:
    """Return a standard column as numbers, with a default where it is blank or absent."""
    if name not in values:
        return pd.Series(default, index=values.index, name=name, dtype=float)
    return place.numbers(values[name]).fillna(default)


def read_doses(values: pd.DataFrame, place: Place) -> pd.DataFrame:
    """Return EVID, AMT, RATE, IV, ADDL, SS, II and state. An EVID not given is 1 for a dose and else 0."""
    given = pd.DataFrame({name: column_or(name, values, 0, place) for name in DOSING})
    stated = column_or("EVID", values, np.nan, place)
    place.refuse(
        stated.notna() & ~stated.isin([0, 1, 2, 3, 4, *_RXODE2_DOSES]),
        "expected 0 (sample), 1 (dose), 2 (other), 3 (reset), 4 (reset and dose), or rxode2's 101 or 201; "
        "found {found}. Write an infusion as one row with EVID 1, AMT and RATE.",
        stated,
    )
    amount = given["AMT"]
    place.refuse(amount < 0, "a dose cannot be negative, found {found}.", amount)
    constant = (amount == 0) & (given["SS"] > 0) & (given["RATE"] != 0) & (given["II"] == 0)
    evid = stated.where(~stated.isin(_RXODE2_DOSES), 1).fillna(((amount > 0) | constant).astype(float))
    dose = is_dose(evid.to_frame("EVID")) | ((evid == 0) & (amount > 0))
    if "AMT" not in values and (dose & ~constant).any():
        raise missing_column("AMT", values, {}, place)
    place.refuse(
        dose & (amount == 0) & ~constant,
        "a dose needs an amount above zero. Enter it.",
        amount,
        Remedy(
            {"derive": {"EVID": "ifelse(EVID == 1 and AMT == 0, 2, EVID)"}},
            "if nothing was given",
            proposed=False,
        ),
    )
    place.refuse(
        ~dose & (amount > 0), "EVID 2 and 3 give no dose, but the amount is {found}. Use EVID 1 or 4.", amount
    )
    unmeasured = values["DV"].isna() if "DV" in values else False
    place.refuse(
        stated.isna() & ~dose & unmeasured & ((given["RATE"] != 0) | (given["ADDL"] > 0)),
        "there is a RATE or ADDL but no amount. Enter it, or mark a row that is no dose with EVID 2.",
    )
    doses = given[dose].copy()
    _check_repeats(doses, values.columns, place)
    doses["RATE"] = _rates(doses, place)
    compartment = stated.map(_RXODE2_DOSES)
    entered, emptied = entered_states(values, place).where(dose, ""), emptied_states(values, place)
    routed = dose & (entered == "")
    doses["IV"] = intravenous(values[routed], compartment[routed], place).reindex(
        doses.index, fill_value=True
    )
    if "CMT" in values:
        place.refuse(
            (pd.to_numeric(values["CMT"], errors="coerce") < 0) & (emptied == ""),
            "a CMT below zero empties a state of the equations, found {found}. Say which in [data], as in "
            'states = { 3 = "urine" }; or use EVID 3 to reset everything.',
            values["CMT"],
        )
        place.refuse(dose & (emptied != ""), "a dose cannot empty a state. Use a row with EVID 2 for that.")
    result = doses.drop(columns=["TINF", "IV"]).reindex(values.index, fill_value=0.0)
    result = result.assign(EVID=evid, IV=doses["IV"].reindex(values.index, fill_value=False))
    return result.astype({"EVID": int, "ADDL": int, "SS": int}).assign(state=entered + emptied)


def _check_repeats(doses: pd.DataFrame, present: pd.Index, place: Place) -> None:
    addl, interval, steady = doses["ADDL"], doses["II"], doses["SS"]
    place.refuse(
        ~steady.isin((0, 1, 2)),
        "expected 0, 1 or 2, found {found}.",
        steady,
        Remedy({"drop": ["SS"]}, "if the column means something else"),
    )
    place.refuse(interval < 0, "a dosing interval cannot be negative, found {found}.", interval)
    place.refuse(
        (addl < 0) | (addl % 1 != 0),
        "expected a whole number of further doses, found {found}. For a steady state use SS 1.",
        addl,
    )
    place.refuse(
        addl > MAX_ADDL,
        f"the limit is {MAX_ADDL:,} further doses, found {{found}}. Use SS 1 for a steady state.",
        addl,
    )
    if (total := len(doses) + addl.sum()) > MAX_DOSES:
        raise place.error(
            f"with ADDL there are {total:,.0f} doses, and the limit is {MAX_DOSES:,}. "
            "Use SS 1 for long regular dosing, or split a file for prediction by subject."
        )
    place.refuse((addl > 0) & (interval == 0), "ADDL needs the interval between the doses. Give II.", addl)
    place.refuse(
        (steady > 0) & (interval == 0) & (doses["AMT"] > 0),
        "a steady-state dose needs its interval. Give II; for a constant infusion, give RATE with AMT 0.",
        steady,
    )
    lone = (interval > 0) & (addl == 0) & (steady == 0)
    if lone.any():
        repeats = " or ".join(f"{name} > 0" for name in ("ADDL", "SS") if name in present)
        at_steady_state = "II > 0 and ADDL == 0" if "ADDL" in present else "II > 0"
        if "SS" in present:
            at_steady_state = f"ifelse(SS > 0, SS, {at_steady_state})"
        once = {"derive": {"II": f"ifelse({repeats}, II, 0)"}} if repeats else {"derive": {"II": 0}}
        place.refuse(
            lone,
            "II is {found} with neither SS nor ADDL.",
            interval,
            Remedy({"derive": {"SS": at_steady_state}}, "if these doses are at steady state"),
            Remedy(once, "if each was given once"),
        )


def _rates(doses: pd.DataFrame, place: Place) -> pd.Series:
    amount, rate, duration = doses["AMT"], doses["RATE"], doses["TINF"]
    place.refuse(
        (rate < 0) & ~rate.isin((-1, -2)),
        "expected a rate, 0 (bolus), -1 (modelled rate) or -2 (modelled duration), found {found}.",
        rate,
    )
    place.refuse(
        (rate == -2) & (amount == 0),
        "a constant infusion has no duration to model. Give its rate, or -1.",
        rate,
    )
    place.refuse(duration < 0, "an infusion's duration cannot be negative, found {found}.", duration)
    implied = amount / duration.where(duration > 0)
    place.refuse(
        (rate != 0) & ((implied - rate).abs() > 0.01 * implied),
        "the duration {found} disagrees with RATE. Correct one, or drop one in [data], "
        'as in drop = ["TINF"].',
        duration,
    )
    return rate.where(rate != 0, implied.fillna(0.0))
