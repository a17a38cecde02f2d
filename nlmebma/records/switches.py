"""The rows by which NONMEM switches a compartment on, to start a collection such as of urine."""

import numpy as np
import pandas as pd

from nlmebma.records.doses import column_or
from nlmebma.records.names import is_dose
from nlmebma.records.refusals import Place
from nlmebma.records.routes import entered_states


def with_switches(events: pd.DataFrame, values: pd.DataFrame, place: Place) -> pd.DataFrame:
    """Start each collection where NONMEM would, which keeps a compartment empty until it is switched on.

    A switch has EVID 2, and is the first row in its state after an emptying or before any dose. It is
    at the time of the emptying, or a sample follows; otherwise it is only a time to predict.
    """
    emptied = events["state"].where(~is_dose(events), "")
    if (emptied == "").all():
        return events
    rows = events.assign(
        state=emptied + entered_states(values, place).loc[events.index].to_numpy(),
        off=emptied != "",
        dosed=is_dose(events).groupby(events["subject"].to_numpy()).cummax(),
        EVID=column_or("EVID", values, np.nan, place).loc[events.index].to_numpy(),
    ).reset_index(drop=True)
    states = [rows[key] for key in ("subject", "period", "state")]
    before = rows.groupby(states)[["off", "TIME"]].shift()
    after_off, at_once = before["off"] == 1, rows["TIME"] == before["TIME"]
    opening = before["off"].isna() & ~rows["dosed"] & rows["state"].isin(set(emptied) - {""})
    sampled = (rows["EVID"] == 0).groupby([*states, after_off.groupby(states).cumsum()]).transform("any")
    switch = (after_off | opening) & (at_once | sampled) & (rows["EVID"] == 2) & ~rows["off"]
    late = (switch & after_off & ~at_once).to_numpy()
    place.note(pd.Series(late, events.index), "row", "with EVID 2 read as the start of a collection")
    if "endpoint" in events:  # nothing has been collected, and its volume is zero
        events = events.assign(endpoint=np.where(switch, 0, events["endpoint"]))
    return events.assign(state=np.where(late, rows["state"], events["state"]))
