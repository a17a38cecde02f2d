"""Whatever is in a file's cells, the result is valid records or an InputError."""

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nlmebma.errors import InputError

GOOD = """\
ID TIME EVID AMT RATE ADDL II SS CMT DV MDV WT DVID DATE BLQ LIMIT
1 0 1 5 0 1 12 0 1 . 1 70 . . 0 .
1 2 0 . . . . . 2 3 0 . 1 . 0 .
1 4 0 . . . . . 2 0.1 0 . 1 . 1 .
2 0 1 5 1 0 0 0 2 . 1 60 . . 0 .
2 2 0 . . . . . 2 4 0 60 1 . 0 .
"""
CELLS = [
    "",
    "0",
    "1",
    "2",
    "3",
    "4",
    "-1",
    "101",
    "0.5",
    "1e999",
    "1,500",
    "x",
    "C",
    "#",
    '"',
    "<1",
    "BLQ",
    "8:00",
    "2024-01-01",
    "TRUE",
]
KEYS = [
    {"blq": "BLQ == 1"},
    {"lloq": 0.5},
    {"observations": "EXPOSED and DV > 0"},
    {"keep": "WT > 65"},
    {"dose": "WT"},
    {"dose_and_sample": "sample-first"},
    {"dose_and_sample": "sample-only"},
    {"blq_mdv": "censor"},
    {"occasion": "TIME > 1"},
    {"derive": {"AMT": "AMT * WT", "DV": "DV / 2", "CMT": "1 + (RATE > 0)", "BIG": "WT > 65"}},
    {"derive": {"ID": "ID + 1", "TIME": "TIME / 24", "SS": "II > 0", "EVID": "AMT > 0"}},
    {"columns": {"TINF": "RATE", "DATE": "DATE"}},
    {"route": "iv"},
]


@settings(derandomize=True, max_examples=100, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    changes=st.lists(st.tuples(st.integers(0, 5), st.integers(0, 15), st.sampled_from(CELLS)), max_size=3),
    columns=st.sets(st.integers(0, 15), max_size=6),
    rows=st.sets(st.integers(1, 5), max_size=4),
    keys=st.lists(st.sampled_from(KEYS), max_size=3),
    training=st.booleans(),
)
def test_valid_or_refused(read, changes, columns, rows, keys, training):
    grid = np.array([line.split() for line in GOOD.splitlines()], dtype=object)
    for row, column, cell in changes:
        grid[row, column] = cell
    grid = np.delete(np.delete(grid, list(rows), axis=0), list(columns), axis=1)
    try:
        records = read(
            "\n".join(map(";".join, grid)),
            training=training,
            **dict(pair for each in keys for pair in each.items()),
        )
    except InputError as error:
        assert str(error).startswith("data.csv")
        return
    events = records.events
    assert len(records.as_table()) == len(events) == len(records.covariates) > 0
    assert np.isfinite(events[["TIME", "AMT", "RATE", "II"]].to_numpy(dtype=float)).all()
    assert (events.loc[records.is_observation, "EVID"] == 0).all()
    assert (events.loc[~records.is_dose, ["AMT", "RATE", "ADDL", "SS", "II"]] == 0).all(axis=None)
    assert (events.loc[events["CENS"] != 0, "DV"] > 0).all()
    assert (events.groupby(["subject", "period"])["TIME"].diff().dropna() >= 0).all()
