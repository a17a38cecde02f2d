"""From a file or a DataFrame to validated records."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from nlmebma.records.calendars import calendars
from nlmebma.records.columns import missing_column
from nlmebma.records.derive import carried, is_computable
from nlmebma.records.doses import column_or, read_doses
from nlmebma.records.doubts import refuse_doubts
from nlmebma.records.endpoints import with_endpoints
from nlmebma.records.events import (
    check_order,
    exposed,
    going_back,
    periods,
    split,
    with_first_doses,
    with_washouts,
)
from nlmebma.records.formats import Source, read_cells
from nlmebma.records.names import STANDARD, is_dose
from nlmebma.records.records import Records
from nlmebma.records.refusals import Place, labels, listed
from nlmebma.records.remedies import as_name
from nlmebma.records.samples import read_samples, sample_rows
from nlmebma.records.stored import read_stored
from nlmebma.records.switches import with_switches
from nlmebma.records.table import Table, table_of
from nlmebma.records.text_values import check_levels
from nlmebma.records.vocabulary import words
from nlmebma.spec.copies import RECORDS_SUFFIX
from nlmebma.spec.data_settings import DataSettings

_COLUMNS = "row ID subject period TIME EVID AMT RATE IV ADDL SS II DV CENS LIMIT"


def read_records(
    source: Source, settings: DataSettings, *, training: bool = False, covariates: Collection[str] = ()
) -> Records:
    """Read and check a data file, raising `InputError` with the row and the remedy.

    A training file must have observations, and `keep` applies to it. A DataFrame's rows are
    numbered as if it were saved with a header, so that its first is row 2. `covariates` names the
    columns that are known to be such, so that what they hold raises no doubt.
    """
    if not isinstance(source, pd.DataFrame) and str(source).endswith(RECORDS_SUFFIX):
        return read_stored(Path(source))
    place = place_of(source, settings, training=training)
    table = table_of(read_cells(source, place), place)
    filled, events = events_of(table, place)
    refuse_doubts(table, events, covariates, place)
    records = records_of(table, filled, events, place)
    check_levels(records, place)
    return records


def place_of(source: Source, settings: DataSettings, *, training: bool) -> Place:
    """Return the `Place` for reading a file."""
    return Place(
        "the DataFrame" if isinstance(source, pd.DataFrame) else Path(source).name, settings, training
    )


def events_of(table: Table, place: Place) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the filled covariates and the events, both indexed by row."""
    if place.training and "DV" not in table.values:
        raise missing_column("DV", table.values, table.spellings, place)
    covariates = _covariates(table, place)
    events = _events(table, covariates, place)
    events = with_endpoints(_with_samples(events, table, place.settings, place), table, place)
    return covariates, with_switches(events, table.values, place)


def records_of(table: Table, covariates: pd.DataFrame, events: pd.DataFrame, place: Place) -> Records:
    """Check the order of the events, and give them their occasions."""
    settings, training = place.settings, place.training
    check_order(events, covariates, place)
    if training and events["DV"].isna().all():
        raise place.error(
            "there are no observations to fit. Check DV, EVID and MDV, and observations in [data]."
        )

    covariates = covariates.loc[events.index]
    occasions = None
    frame = covariates.assign(TIME=events["TIME"].to_numpy())
    if settings.occasion is not None and (training or is_computable(settings.occasion, frame)):
        occasions = pd.Series(labels(place.evaluate(settings.occasion, frame, "occasion =")), dtype=object)
    timed = (column_or("TINF", table.values, 0, place).loc[events.index] > 0) & (events["RATE"] > 0)
    optional = ["endpoint"] * ("endpoint" in events) + ["state"] * bool((events["state"] != "").any())
    events = events.rename_axis("row").reset_index()[[*_COLUMNS.split(), *optional]]
    events["subject"] = pd.factorize(events["subject"])[0]
    events["occasion"] = 0 if occasions is None else _numbered(occasions, events["subject"])
    return Records(
        events,
        covariates.reset_index(drop=True),
        place.source,
        unit_factor=settings.units.factor,
        notes=tuple(place.notes),
        units=settings.units,
        route=settings.route,
        endpoints=settings.endpoints,
        predictor=settings.predictor,
        observations=settings.observations,
        occasions=occasions,
        renamed=table.renamed,
        timed_infusions=bool(timed.any()),
        measured=table.measured.filter(covariates.columns).loc[covariates.index].reset_index(drop=True),
        derived=table.formulas,
        between=settings.covariates,
        calendars={} if "TIME" in map(str.upper, settings.derive) else calendars(table.times, table.ids),
    )


def _covariates(table: Table, place: Place) -> pd.DataFrame:
    """Return every column that is neither standard nor the outcome, filled within subjects."""
    given = table.values.drop(columns=[*STANDARD, *table.outcomes], errors="ignore")
    given = given.loc[:, [name != "C" or column.notna().any() for name, column in given.items()]]
    filled = carried(given, table.subject)
    if names := [name for name in given if filled[name].count() > given[name].count()]:
        place.notes.append(f"Blanks in {listed(names)} filled from the same subject's earlier or only value.")
    return filled


def _events(table: Table, covariates: pd.DataFrame, place: Place) -> pd.DataFrame:
    """Return the events, indexed by row, with EVID 0 on every one that may be a sample."""
    settings = place.settings
    time = place.numbers(table.values["TIME"])
    place.refuse(time.isna(), "the time is missing. Give it on every row.", time)
    rows = read_doses(table.values, place).assign(ID=table.ids, subject=table.subject, TIME=time)
    rows, sample = sample_rows(rows, table, place)
    events = split(rows, sample, settings)
    if settings.dose is not None:
        if not is_dose(events).any():
            events = with_first_doses(events, table.values.assign(**covariates), settings.dose, place)
        elif place.training:
            raise place.error(
                "dose in [data] is for files with no dose rows, and this has some. Remove the key."
            )
        else:
            place.notes.append("The file's own doses are used in place of dose in [data].")
    events = events.assign(period=periods(events))
    if going_back(events).any() and not (table.times and table.times.clock):
        named = (as_name(name) for name in covariates if words(name) in ("occ", "occasion"))
        occasion = settings.occasion or next(named, None)
        if occasion is not None and is_computable(occasion, covariates):
            events = with_washouts(events, place.evaluate(occasion, covariates, "occasion ="), place)
    return events


def _with_samples(events: pd.DataFrame, table: Table, settings: DataSettings, place: Place) -> pd.DataFrame:
    """Add DV, CENS and LIMIT. A sample that does not count stays as a time to predict, with EVID 2."""
    is_sample = (events["EVID"] == 0).to_numpy()
    dosed = is_dose(events).groupby(events["subject"].to_numpy()).cummax()
    about = pd.DataFrame({"EXPOSED": exposed(events), "dosed": dosed | ~dosed.any()})[is_sample]
    samples = read_samples(table, about, settings, place)
    events = events.assign(DV=np.nan, CENS=0, LIMIT=np.nan, other_endpoint=False)
    for name in ("DV", "CENS", "LIMIT", "other_endpoint"):
        events.loc[is_sample, name] = samples[name].to_numpy()
    stated = column_or("EVID", table.values, np.nan, place).loc[samples.index]
    unmeasured = samples["left_out"] | (stated.isna() & samples["DV"].isna() & ("DV" in table.values))
    events.loc[is_sample, "EVID"] = np.where(unmeasured, 2, 0)
    if "DV" in table.values:
        cells = table.values["DV"]
        place.note(
            (column_or("EVID", table.values, 0, place) == 2) & cells.notna() & (cells != 0),
            "value",
            "on EVID 2 rows left out",
        )
    events = events[~events["other_endpoint"]]
    if going_back(events).any():  # one endpoint's samples may all follow another's
        left_out = (events["EVID"] == 2) & events.index.isin(samples.index[samples["left_out"]])
        if not going_back(events[~left_out]).any():
            place.note(left_out, "left-out sample", "not predicted, being out of the order of times")
            return events[~left_out]
    return events


def _numbered(occasions: pd.Series, subject: pd.Series) -> pd.Series:
    overall = occasions.groupby([subject, occasions], sort=False).ngroup()
    return overall - overall.groupby(subject).transform("min")
