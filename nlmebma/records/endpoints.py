"""Which of an analysis's endpoints each row measures, or asks for."""

import numpy as np
import pandas as pd

from nlmebma.arrays import Ints
from nlmebma.records.derive import evaluate_where, is_computable
from nlmebma.records.events import going_back
from nlmebma.records.refusals import Place, labels, listed
from nlmebma.records.table import Table
from nlmebma.spec.data_settings import DataSettings
from nlmebma.spec.expressions import columns_of

UNKNOWN, UNSTATED = -1, -2


def endpoint_numbers(rows: pd.DataFrame, place: Place) -> pd.Series:
    """Return each row's place among the endpoints, or else `UNKNOWN` or `UNSTATED`."""
    settings = place.settings
    if settings.endpoint is None:
        return pd.Series(0, index=rows.index)
    unstated = UNSTATED if len(settings.endpoints) > 1 else 0
    if not is_computable(settings.endpoint, rows):
        return pd.Series(unstated, index=rows.index)
    given = evaluate_where(settings.endpoint, rows, pd.Series(True, index=rows.index), "endpoint =", place)
    known = {"0": UNSTATED} | {each.name.upper(): k for k, each in enumerate(settings.endpoints)}
    known |= {each.value.upper(): k for k, each in enumerate(settings.endpoints)}
    # A CMT below zero also empties that state.
    found = [known.get(cell, known.get(cell.lstrip("-"), UNKNOWN)) for cell in map(str.upper, labels(given))]
    return pd.Series(found, index=given.index, dtype=np.int64).reindex(rows.index, fill_value=unstated)


def settings_for(number: int, settings: DataSettings) -> DataSettings:
    """Return the settings for one endpoint's samples. A number as `lloq` in [data] is a concentration."""
    if not settings.endpoints:
        return settings
    endpoint = settings.endpoints[number]
    shared = len(settings.endpoints) == 1 or endpoint.unit is None or isinstance(settings.lloq, str)
    return settings.model_copy(update={"lloq": endpoint.lloq or (settings.lloq if shared else None)})


def refuse_unlabelled(number: pd.Series, rows: pd.DataFrame, place: Place) -> None:
    """Refuse any of some rows that belongs to no endpoint."""
    settings = place.settings
    if not (number < 0).any():
        return
    choices = listed(each.value for each in settings.endpoints)
    if not is_computable(str(settings.endpoint), rows):
        raise place.error(
            f"each sample, and each row to predict, must say its endpoint. Add {settings.endpoint}, "
            f"with the values {choices}."
        )
    place.refuse(number == UNSTATED, f"the endpoint is missing. Give {settings.endpoint} one of {choices}.")
    cells = place.evaluate(str(settings.endpoint), rows.loc[number.index[number < 0]], "endpoint =")
    place.refuse(
        number[number < 0] == UNKNOWN,
        f"{{found}} is not the value of an endpoint ({choices}). Add it under [endpoints], or leave these "
        "rows out with observations in [data].",
        cells,
    )


def with_endpoints(events: pd.DataFrame, table: Table, place: Place) -> pd.DataFrame:
    """Number the events' endpoints, if there are several. Their samples may come one after the other."""
    if len(place.settings.endpoints) < 2:
        return events
    rows = table.values.loc[events.index.unique()]
    number = endpoint_numbers(rows, place).loc[events.index]
    evid, emptying = events["EVID"].to_numpy(), (events["state"] != "").to_numpy()
    only_subjects = (
        table.times is None and "DV" not in rows and not (rows["TIME"].any() or place.settings.timeless)
    )
    asked = ((evid == 0) | ((evid == 2) & ~emptying)) & (not only_subjects)
    if is_computable(str(place.settings.endpoint), rows):  # then a blank marks a row with another purpose
        by_compartment = "CMT" in map(str.upper, columns_of(place.settings.endpoint))  # so does the depot's
        idle = asked & (evid == 2) & ((number == UNSTATED) | ((number == UNKNOWN) & by_compartment))
        place.note(idle, "row", f"with no endpoint predicted as {place.settings.endpoints[0].name}")
        asked &= ~idle.to_numpy()
    refuse_unlabelled(number[asked], rows, place)
    events = events.assign(endpoint=np.where((evid == 0) | (evid == 2), number.clip(0), 0))
    return _merged(events, np.where(asked, events["endpoint"], UNKNOWN), place)


def _merged(events: pd.DataFrame, stream: Ints, place: Place) -> pd.DataFrame:
    """Put events in order of time, if they are out of it only because each stream is listed in turn."""
    apart = events.assign(period=stream).iloc[np.lexsort((stream, events["subject"]))]
    if not going_back(events).any() or events["period"].any() or going_back(apart).any():
        return events
    place.notes.append("Each subject's endpoints merged in order of time.")
    return events.iloc[np.lexsort((events["TIME"], events["subject"]))]
