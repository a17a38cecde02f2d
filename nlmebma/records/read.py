"""From a file or a DataFrame to validated records."""

from pathlib import Path

import numpy as np
import pandas as pd

from nlmebma.records.derive import carried, is_computable
from nlmebma.records.doses import column_or, read_doses
from nlmebma.records.names import STANDARD
from nlmebma.records.place import Place, labels, listed
from nlmebma.records.records import Records
from nlmebma.records.samples import read_samples
from nlmebma.records.table import Table, missing_column, read_table
from nlmebma.spec.data_settings import DataSettings

_EVENT_COLUMNS = ("row", "ID", "subject", "period", "TIME", "EVID", "AMT", "RATE", "IV", "ADDL", "SS", "II")
_NO_DOSE = {"AMT": 0.0, "RATE": 0.0, "IV": False, "ADDL": 0, "SS": 0, "II": 0.0}
_NO_SAMPLE = {"DV": np.nan, "CENS": 0, "LIMIT": np.nan}


def read_records(source: str | Path | pd.DataFrame, settings: DataSettings, *, training: bool = False) -> Records:
    """Read and check a data file, raising `InputError` with the row and the remedy.

    A training file must have observations, and `keep` applies to it. A DataFrame's rows are
    numbered as if it were saved with a header, so that its first is row 2.
    """
    place = Place("the DataFrame" if isinstance(source, pd.DataFrame) else Path(source).name)
    table = read_table(source, settings, place, training=training)
    values = table.values
    if training and "DV" not in values:
        raise missing_column("DV", values, place)
    time = place.numbers(values["TIME"])
    place.refuse(time.isna(), "the time is missing. Give it on every row.", time)
    covariates = _covariates(table, place)
    doses = read_doses(values, settings.route, place)
    samples = read_samples(table, doses, settings, place)
    if training and samples["DV"].isna().all():
        raise place.error("there are no observations to fit. Check DV, EVID and MDV, and observations in [data].")

    events = pd.concat([doses, samples], axis=1).assign(ID=table.ids, subject=table.subject, TIME=time)
    is_dose = (events["AMT"] > 0) | events["EVID"].isin((1, 4))
    implied = column_or("EVID", values, np.nan, place).isna() & ("DV" in values) & samples["DV"].isna()
    events.loc[(events["EVID"] == 0) & (samples["left_out"] | implied), "EVID"] = 2
    events.loc[is_dose & (events["EVID"] != 4), "EVID"] = 1
    events = _split(events[~samples["other_endpoint"]], settings)
    if settings.dose is not None:
        events = _with_first_doses(events, values.assign(**covariates), settings, place, training=training)
    events["subject"] = pd.factorize(events["subject"])[0]
    resets = events["EVID"].isin((3, 4)) & events["subject"].duplicated().to_numpy()
    events["period"] = resets.groupby(events["subject"].to_numpy()).cumsum().to_numpy()
    _check_order(events, place)

    covariates = covariates.loc[events.index]
    occasions = _occasions(covariates.assign(TIME=events["TIME"].to_numpy()), settings.occasion, place, training=training)
    events = events.rename_axis("row").reset_index()[[*_EVENT_COLUMNS, *_NO_SAMPLE]]
    events["occasion"] = 0 if occasions is None else _numbered(occasions, events["subject"])
    return Records(
        events,
        covariates.reset_index(drop=True),
        place.source,
        unit_factor=settings.units.factor,
        notes=tuple(place.notes),
        units=settings.units,
        route=settings.route,
        occasions=occasions,
        renamed=table.renamed,
        timed_infusions="TINF" in values and bool((column_or("TINF", values, 0, place) > 0)[is_dose].any()),
    )


def _covariates(table: Table, place: Place) -> pd.DataFrame:
    """Return every column that is neither standard nor the outcome, filled within subjects."""
    given = table.values.drop(columns=[*STANDARD, *table.outcomes], errors="ignore")
    given = given.loc[:, [name != "C" or column.notna().any() for name, column in given.items()]]
    filled = carried(given, table.subject)
    if names := [name for name in given if filled[name].count() > given[name].count()]:
        place.notes.append(f"Blanks in {listed(names)} filled from the same subject's earlier or only value.")
    return filled


def _split(events: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """Give a row that holds both a dose and an observation one event for each."""
    both = (events["EVID"].isin((1, 4)) & events["DV"].notna()).to_numpy()
    events = events.take(np.repeat(np.arange(len(events)), 1 + both))
    sample = events.index.duplicated(keep="last" if settings.dose_and_sample == "sample-first" else "first")
    dose = events.index.duplicated(keep=False) & ~sample
    for rows, blanks in ((sample, {**_NO_DOSE, "EVID": 0}), (dose, _NO_SAMPLE)):
        for name, blank in blanks.items():
            events[name] = np.where(rows, blank, events[name])
    return events


def _with_first_doses(events: pd.DataFrame, values: pd.DataFrame, settings: DataSettings, place: Place, *, training: bool) -> pd.DataFrame:
    """Add the dose of `dose` at time 0, ahead of each subject's first row at or after that time."""
    assert settings.dose is not None
    if events["EVID"].isin((1, 4)).any():
        if training:
            raise place.error("dose in [data] is for files with no dose rows, and this has some. Remove the key.")
        place.notes.append("The file's own doses are used in place of dose in [data].")
        return events
    firsts = events[events["TIME"] >= 0].drop_duplicates("subject")
    rows = values.loc[firsts.index]
    amounts = place.numbers(place.evaluate(settings.dose, rows, "dose ="))
    place.refuse(amounts <= 0, "a dose must be above zero, found {found}.", amounts)
    doses = read_doses(rows.assign(AMT=amounts, EVID=1).drop(columns="CMT", errors="ignore"), settings.route, place)
    added = firsts.assign(**doses, **_NO_SAMPLE, TIME=0.0)
    place.notes.append(f"A dose of {settings.dose} added at time 0 for each subject.")
    return pd.concat([added, events]).sort_index(kind="stable")


def _check_order(events: pd.DataFrame, place: Place) -> None:
    time, previous = events["TIME"], events[["subject", "period", "TIME"]].shift()
    backwards = (events["subject"] == previous["subject"]) & (events["period"] == previous["period"])
    backwards &= time < previous["TIME"]
    if backwards.any():
        first = int(backwards.to_numpy().argmax())
        place.refuse(
            backwards,
            f"the time of ID {events['ID'].iloc[first]} goes back from {time.iloc[first - 1]:g} to {{found}}. Sort "
            "each subject's rows by time. Where the clock starts again after a washout, use EVID 3 or 4; "
            "clock times that pass midnight need a DATE column.",
            time,
        )


def _occasions(frame: pd.DataFrame, expression: str | None, place: Place, *, training: bool) -> pd.Series | None:
    """Return each event's occasion label. Only a candidate with `iov` needs them for a prediction."""
    if expression is None or not (training or is_computable(expression, frame)):
        return None
    return pd.Series(labels(place.evaluate(expression, frame, "occasion =")), dtype=object)


def _numbered(occasions: pd.Series, subject: pd.Series) -> pd.Series:
    overall = occasions.groupby([subject, occasions], sort=False).ngroup()
    return overall - overall.groupby(subject).transform("min")
