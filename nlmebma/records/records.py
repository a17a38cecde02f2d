"""Validated dosing and sampling records."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False)
class Records:
    """One file's records in file order, each subject's rows together.

    `events` has a RangeIndex and these columns:

    ======== ===== ==========================================================================
    row      int   the row in the file, as a spreadsheet counts
    ID       str
    subject  int   0, 1, ... in order of appearance
    period   int   0, 1, ... within a subject: one more at each reset (EVID 3 or 4)
    TIME     float never decreasing within a period
    EVID     int   0 sample, 1 dose, 2 other, 3 reset, 4 reset and dose
    AMT      float 0 unless a dose; also 0 for a constant infusion at steady state
    RATE     float 0 bolus, above 0 a rate, -1 modelled rate, -2 modelled duration
    IV       bool  a dose is intravenous rather than extravascular
    ADDL, SS int
    II       float
    DV       float NaN unless the row is an observation that counts
    CENS     int   1: the value lies below DV; -1: above DV
    LIMIT    float the other end of a censored interval, or NaN
    occasion int   0, 1, ... within a subject, by first appearance; 0 when there are none
    ======== ===== ==========================================================================
    """

    events: pd.DataFrame
    covariates: pd.DataFrame  # every other column, filled within subjects, on the index of `events`
    source: str  # the file's name, for messages
    unit_factor: float = 1.0  # concentration = unit_factor * amount / volume
    notes: tuple[str, ...] = ()  # what was left out or inferred, with counts, worded for the user
