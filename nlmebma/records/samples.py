"""Which rows are observations, of what endpoint, and how they are censored."""

import numpy as np
import pandas as pd

from nlmebma.records.derive import evaluate_where, inputs_of, is_computable, per_subject
from nlmebma.records.doses import column_or
from nlmebma.records.names import BLQ_FLAGS, ENDPOINTS
from nlmebma.records.place import Place, label, labels, listed
from nlmebma.records.table import Table
from nlmebma.spec.data_settings import DataSettings

_BLQ_WORDS = r"(?i)<?\s*(BLQ|BQL|BLOQ|BLLOQ|LLOQ|LOQ)"
MISSING_CODES = (-99, -999, -9999)


def refuse_missing_codes(values: pd.Series, place: Place) -> None:
    """Refuse -99 and its like where they are a column's only negative values."""
    coded = values.isin(MISSING_CODES)
    if coded.equals(values < 0) and coded.any():
        code = label(values[coded].iloc[0])
        place.refuse(coded, f"{code} looks like a code for no value. Set missing = [{code}] in [data].", values)


def read_samples(table: Table, doses: pd.DataFrame, settings: DataSettings, place: Place) -> pd.DataFrame:
    """Return DV, CENS and LIMIT, and two flags: `left_out` by `observations`, and of an `other_endpoint`."""
    values = table.values
    cells = values["DV"] if "DV" in values else pd.Series(np.nan, index=values.index, name="DV")
    mdv = column_or("MDV", values, np.nan, place)
    place.refuse(mdv.notna() & ~mdv.isin((0, 1, 100, 101)), "expected 0 or 1, found {found}.", mdv)
    ignored = mdv > 0
    is_dose = (doses["AMT"] > 0) | doses["EVID"].isin((1, 4))
    sample = (doses["EVID"] == 0) & ~is_dose
    sample |= _doses_with_samples(table, cells, is_dose & ~ignored, sample, doses["EVID"], settings, place)
    measured = sample & cells.notna() & ~ignored
    left_out = _left_out(values, sample, measured, settings.observations, place)
    counted = sample & ~left_out
    other = _other_endpoints(table, counted & measured, left_out, is_dose, place)
    what = f'left out by observations = "{settings.observations}"'
    place.note(left_out & other, "row", f"of another endpoint {what}")
    place.note(left_out & ~other, "sample", what)
    result = pd.DataFrame({"DV": np.nan, "CENS": 0, "LIMIT": np.nan}, index=values.index[counted])
    if "DV" in values and counted.any():
        result = _censored(table, counted, ignored[counted], settings, place)
        place.note((cells.notna() & (cells != 0) & ignored)[counted] & result["DV"].isna(), "value", "with MDV 1 left out")
        place.note(result["DV"].isna() & ~ignored[counted], "sample row", "with no DV, predicted but not scored")
        place.note((doses["EVID"] == 2) & cells.notna() & (cells != 0), "value", "on EVID 2 rows left out")
    result = result.reindex(values.index)
    return result.assign(CENS=result["CENS"].fillna(0).astype(int), left_out=left_out, other_endpoint=other & ~is_dose)


def _doses_with_samples(
    table: Table, cells: pd.Series, dose: pd.Series, sample: pd.Series, evid: pd.Series, settings: DataSettings, place: Place
) -> pd.Series:
    """Flag the dose rows whose DV is a sample of its own, and not a placeholder or a copy."""
    numbers = pd.to_numeric(cells, errors="coerce")
    both = dose & cells.notna() & (numbers != 0)
    if "EVID" in table.values and both.any():
        keys = pd.MultiIndex.from_arrays([table.subject, table.values["TIME"], cells])
        placeholder = dose.sum() > 1 and cells[dose].nunique(dropna=False) == 1
        both &= ~(keys.isin(keys[sample.to_numpy()]) | placeholder)
    both |= dose & (evid == 0)
    if settings.dose_and_sample is None:
        place.refuse(
            both,
            'a row holds both a dose and a sample. In [data], set dose_and_sample = "sample-first" if the '
            'sample was taken just before the dose, "dose-first" if just after, or "dose-only" to ignore it. '
            "If AMT only repeats the subject's dose, clear it on the sample rows.",
        )
    elif settings.dose_and_sample == "dose-only":
        place.note(both, "value", "on dose rows left out")
        return both & False
    place.note(both, "row", f"split into a dose and a sample, {settings.dose_and_sample}")
    return both


def _left_out(values: pd.DataFrame, sample: pd.Series, measured: pd.Series, rule: str | None, place: Place) -> pd.Series:
    if rule is None or not (measured.any() or is_computable(rule, values)):
        return sample & False
    results = evaluate_where(rule, values[sample], ~measured, "observations =", place)
    return ~place.truth(results, "observations").reindex(values.index, fill_value=True)


def _other_endpoints(table: Table, counted: pd.Series, left_out: pd.Series, is_dose: pd.Series, place: Place) -> pd.Series:
    """Refuse observations of two endpoints, and flag the left-out rows that belong to another."""
    other = left_out & False
    for name in (*ENDPOINTS, "CMT"):
        if name not in table.values:
            continue
        column = table.values[name]
        telling = column.notna()
        if name == "CMT":  # 0 is the default compartment, and before any dose all are equally empty
            dosed = is_dose.groupby(table.subject).cummax() if is_dose.any() else True
            telling &= (column != 0) & (dosed | left_out)
        found = column[counted & telling]
        if found.nunique() > 1:
            sizes = pd.Series(labels(found)).value_counts(sort=False)
            first = sizes.index.min() if name != "CMT" else sizes.idxmax()
            literal = first if column.dtype == float else f"'{first}'"
            raise place.error(
                f"the samples are of more than one endpoint ({listed(f'{size} with {name} {key}' for key, size in sizes.items())}). "
                f'Choose the concentration in [data], as in observations = "{name} == {literal}". '
                f'If they all measure the same thing, set drop = ["{name}"].',
                found.index[labels(found) != first],
            )
        if len(found):
            other |= left_out & telling & (column != found.iloc[0])
    return other


def _censored(table: Table, counted: pd.Series, ignored: pd.Series, settings: DataSettings, place: Place) -> pd.DataFrame:
    """Return DV, CENS and LIMIT of the samples that count."""
    rows = table.values[counted]
    dv, below = _values_and_marks(rows["DV"], ignored, place)
    refuse_missing_codes(dv[~ignored], place)
    cens = column_or("CENS", rows, 0, place)
    place.refuse(~cens.isin((-1, 0, 1)), "expected 0, 1 (below DV) or -1 (above DV), found {found}.", cens)
    if "CENS" in rows and (settings.blq is not None or settings.lloq is not None):
        raise place.error('CENS, and blq or lloq in [data], both give censoring. Remove the keys, or set drop = ["CENS"].')
    has_value = (dv.notna() | below) & ~ignored
    if settings.blq is not None and (has_value.any() or is_computable(settings.blq, rows)):
        flags = evaluate_where(settings.blq, rows, ~has_value, "blq =", place)
        below |= place.truth(flags, "blq").reindex(rows.index, fill_value=False)
    if settings.lloq is not None and (has_value | below).any():
        filled = table.values.assign(**per_subject(table.values[inputs_of(settings.lloq, rows)], table.subject))
        needed = below if settings.blq is not None else has_value | below
        lloq = place.numbers(place.evaluate(settings.lloq, filled[counted][needed], "lloq =")).reindex(rows.index)
        place.refuse(lloq <= 0, "a limit of quantification must be above zero, found {found}.", lloq)
        written = below & dv.notna() & rows["DV"].map(lambda cell: str(cell).startswith("<"))
        below |= has_value & (dv < lloq)
        dv = dv.where(~below | written, lloq)
    cens = cens.where(~below, 1)
    _note_unused_flags(rows, cens, settings, place)
    if settings.blq_mdv is None:
        place.refuse(
            ignored & (cens != 0),
            "censored samples are marked MDV 1, and leaving them out biases the fit. In [data], set "
            'blq_mdv = "censor" to use them as censored, or blq_mdv = "omit" to leave them out.',
        )
    if settings.blq_mdv == "censor":
        ignored = ignored & (cens == 0)
    place.note(ignored & (cens != 0), "censored sample", "with MDV 1 left out")
    dv, cens = dv.mask(ignored), cens.mask(ignored, 0)
    place.refuse(
        (cens != 0) & ~(dv > 0),
        "a censored sample needs its limit, above zero, but has {found}. Put the limit in DV or, "
        "for a file with no CENS, give it in [data], as in lloq = 0.05.",
        dv,
    )
    limit = column_or("LIMIT", rows[cens != 0], np.nan, place).reindex(rows.index)
    place.refuse(
        (limit < 0) | (cens * (dv - limit) <= 0),
        "the other end of a censored interval lies from 0 to below DV for CENS 1, and above DV for CENS -1; found {found}.",
        limit,
    )
    return pd.DataFrame({"DV": dv, "CENS": cens, "LIMIT": limit})


def _values_and_marks(cells: pd.Series, ignored: pd.Series, place: Place) -> tuple[pd.Series, pd.Series]:
    """Return DV as numbers, and where a laboratory wrote "BLQ" or "<0.05" in its place."""
    if cells.dtype == float:
        return place.numbers(cells), ignored & False
    text = cells.fillna("").astype(str)
    worded, bounded = text.str.fullmatch(_BLQ_WORDS), text.str.match(r"<\s*[\d.]")
    cells = cells.mask(bounded, text.str[1:].str.strip()).mask(worded)
    unusable = ignored & pd.to_numeric(cells, errors="coerce").isna()
    return place.numbers(cells.mask(unusable)), worded | bounded


def _note_unused_flags(rows: pd.DataFrame, cens: pd.Series, settings: DataSettings, place: Place) -> None:
    for name in BLQ_FLAGS:
        if name in rows and settings.blq is None:
            flagged = rows[name].isin((1, "1", "Y", "y", "Yes", "yes", "YES")) & (cens == 0)
            if flagged.any():
                flag = "1" if rows[name].dtype == float else f"'{rows[name][flagged].iloc[0]}'"
                remedy = f'to censor them, set blq = "{name} == {flag}" and lloq in [data]'
                place.note(flagged, "sample", f"flagged in {name} but NOT treated as censored; {remedy}")
                return
