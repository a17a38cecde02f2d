"""Which rows are samples, which of them count, and of what endpoint."""

import numpy as np
import pandas as pd

from nlmebma.records.censoring import read_values
from nlmebma.records.derive import evaluate_where, is_computable
from nlmebma.records.doses import column_or
from nlmebma.records.endpoints import endpoint_numbers, refuse_unlabelled, settings_for
from nlmebma.records.names import ENDPOINTS, is_dose
from nlmebma.records.refusals import Place, label, listed
from nlmebma.records.remedies import Remedy, one_of
from nlmebma.records.routes import emptied_states
from nlmebma.records.table import Table
from nlmebma.records.vocabulary import suggests
from nlmebma.spec.data_settings import DataSettings
from nlmebma.spec.expressions import folded

_MOST_CHOICES = 4


def _dv_and_mdv(values: pd.DataFrame, place: Place) -> tuple[pd.Series, pd.Series]:
    mdv = column_or("MDV", values, 0, place)
    place.refuse(~mdv.isin((0, 1, 100, 101)), "expected 0 or 1, found {found}.", mdv)
    return values["DV"] if "DV" in values else pd.Series(np.nan, index=values.index), mdv > 0


def sample_rows(rows: pd.DataFrame, table: Table, place: Place) -> tuple[pd.DataFrame, pd.Series]:
    """Settle the rows that seem both a dose and a sample. Return all rows, and which are samples."""
    values, settings = table.values, place.settings
    cells, ignored = _dv_and_mdv(values, place)
    dose, sample = is_dose(rows), rows["EVID"] == 0
    with_amount = sample & (rows["AMT"] > 0)
    copied = with_amount & _copied_amounts(rows, dose, sample)
    with_value = (
        dose & ~ignored & ~table.from_zeros & cells.notna() & (pd.to_numeric(cells, errors="coerce") != 0)
    )
    if "EVID" in values and with_value.any():  # a table of results, or DV derived from a placeholder
        keys = pd.MultiIndex.from_arrays([rows["subject"], rows["TIME"], cells])
        placeholder = dose.sum() > 1 and cells[dose].nunique(dropna=False) == 1
        spare = with_value & (keys.isin(keys[sample.to_numpy()]) | placeholder)
        place.note(spare, "value", "on dose rows taken for a placeholder or a copy of a sample")
        with_value &= ~spare
    both, choice = with_value | (with_amount & ~copied), settings.dose_and_sample
    if choice is None:
        place.refuse(
            both,
            "a row holds both a dose and a sample.",
            None,
            Remedy({"dose_and_sample": "sample-first"}, "if the sample was taken just before the dose"),
            Remedy(
                {"dose_and_sample": "dose-first"},
                'if just after; "dose-only" and "sample-only" ignore the other',
            ),
        )
    place.note(copied, "sample", "with EVID 0 and a copy of a dose's AMT read as no dose")
    place.note(both, "row", f"with a dose and a sample read as {choice}")
    rows = rows.copy()
    rows.loc[both & sample, "EVID"] = 1
    rows.loc[copied | (both & (choice == "sample-only")), ["EVID", "AMT", "RATE", "ADDL", "SS", "II"]] = 0
    return rows, (rows["EVID"] == 0) | (both & (choice != "dose-only"))


def _copied_amounts(rows: pd.DataFrame, dose: pd.Series, sample: pd.Series) -> pd.Series:
    """Flag rows that repeat the amount of the dose on the next row, or of the last dose on every sample."""
    amount, subject = rows["AMT"], rows["subject"]
    doses = amount.where(dose).groupby(subject)
    filled_down = (
        ((amount == doses.ffill().fillna(doses.bfill())) | ~sample).groupby(subject).transform("all")
    )
    return filled_down | (amount == doses.shift(-1))


def read_samples(table: Table, about: pd.DataFrame, settings: DataSettings, place: Place) -> pd.DataFrame:
    """Return DV, CENS, LIMIT, `left_out` and `other_endpoint` for the sample rows.

    `about` is indexed by those rows, and says whether each is `EXPOSED` and follows any dose (`dosed`).
    """
    rows = table.values.loc[about.index]
    cells, ignored = _dv_and_mdv(rows, place)
    measured = cells.notna() & ~ignored
    left_out, rule = measured & False, settings.observations
    frame = rows if "EXPOSED" in rows else rows.assign(EXPOSED=about["EXPOSED"])
    if rule is not None and (measured.any() or is_computable(rule, frame)):
        results = evaluate_where(rule, frame, ~measured, "observations =", place)
        left_out = ~place.truth(results, "observations").reindex(rows.index, fill_value=True)
    number = endpoint_numbers(rows, place)
    refuse_unlabelled(number[measured & ~left_out], rows, place)
    other = left_out & (number < 0)
    for _, own in rows[number >= 0].groupby(number):
        at = own.index
        found = _other_endpoints(own, (measured & ~left_out)[at], left_out[at], about["dosed"][at], place)
        other |= found.reindex(rows.index, fill_value=False)
    place.note(other, "row", f'of another endpoint left out by observations = "{rule}"')
    place.note(left_out & ~other, "sample", f'left out by observations = "{rule}"')
    result = pd.DataFrame({"DV": np.nan, "CENS": 0, "LIMIT": np.nan}, index=rows.index)
    if "DV" in rows and not left_out.all():
        endpoints = ignored[~left_out].groupby(number.clip(0))
        parts = [read_values(table, own, settings_for(int(k), settings), place) for k, own in endpoints]
        result = pd.concat(parts).reindex(rows.index)
    return result.assign(CENS=result["CENS"].fillna(0).astype(int), left_out=left_out, other_endpoint=other)


def _other_endpoints(
    rows: pd.DataFrame, counted: pd.Series, left_out: pd.Series, dosed: pd.Series, place: Place
) -> pd.Series:
    """Refuse observations of two endpoints, and flag the left-out rows that belong to another."""
    other = left_out & False
    for name in (*ENDPOINTS, "CMT"):
        if name not in rows:
            continue
        column = rows[name]
        telling = column.notna()
        if name == "CMT":  # 0 is the default compartment, and before any dose all are equally empty
            telling &= (column != 0) & (dosed | left_out) & (emptied_states(rows, place) == "")
        found = column[counted & telling]
        refuse_endpoints(
            found, column[counted].hasnans, Remedy({"drop": [name]}, "if they all measure one thing"), place
        )
        if len(found):
            other |= left_out & telling & (folded(column) != folded(found[:1])[0])
    return other


def refuse_endpoints(found: pd.Series, blanks: bool, same: Remedy, place: Place) -> None:
    """Refuse samples with more than one label, in a column that may have `blanks` on other rows."""
    if found.nunique() < 2:
        return
    name = str(found.name)
    groups = found.groupby(found if found.dtype == float else folded(found), sort=found.dtype == float)
    sizes = dict(zip(groups.first(), groups.size(), strict=True))
    if len(sizes) > 1:
        tally = listed(f"{size} with {name} {label(key)}" for key, size in sizes.items())
        likeliest = sorted(sizes, key=lambda key: suggests(str(key), "other endpoint"))[:_MOST_CHOICES]
        choices = [Remedy({"observations": one_of(name, [key], blanks=blanks)}) for key in likeliest]
        raise place.unsettled(
            f"the samples are of more than one endpoint ({tally}). Model each under [endpoints], or choose "
            "the concentration.",
            *choices,
            same,
            rows=found.index[found != max(sizes, key=sizes.__getitem__)],
        )
