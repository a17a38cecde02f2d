"""The standard columns, the EVID of a dose, and other tools' names for the columns."""

import pandas as pd

#: Columns that describe a dose; a blank in one is zero, as in NONMEM. TINF is an infusion's duration.
DOSING = ("AMT", "RATE", "TINF", "ADDL", "II", "SS")
#: Columns that describe a sample.
SAMPLING = ("DV", "CENS", "LIMIT")
STANDARD = ("ID", "TIME", "EVID", "MDV", *DOSING, *SAMPLING)
#: Columns that tell endpoints apart.
ENDPOINTS = ("DVID", "YTYPE", "OBSID", "OUTEQ", "PARAMCD")
#: Monolix's and Pmetrics's numbers for a dose's route.
ADMINISTRATIONS = ("ADM", "INPUT")
#: Columns that flag samples below the limit of quantification.
BLQ_FLAGS = ("BLQ", "BQL", "BLOQ", "BLQFL", "BLQFN")
#: Columns that belong to their own row, so that a blank never takes a neighbour's value.
PER_ROW = (*STANDARD, "CMT", "DATE", *ENDPOINTS, *ADMINISTRATIONS, *BLQ_FLAGS)

#: Names from Monolix, Pmetrics, nlme and CDISC, used when the standard name is absent.
ALIASES = {
    "ID": ("USUBJID", "SUBJECT", "SUBJID", "SUBJ"),
    "TIME": ("AFRLT", "DATETIME"),
    "DV": ("CONC", "CONCENTRATION", "OBSERVATION", "Y", "OUT", "LIDV"),
    "AMT": ("AMOUNT",),
    "CENS": ("CENSORING",),
    "SS": ("STEADYSTATE", "STEADY_STATE"),
    "II": ("INTERDOSE_INTERVAL",),
    "ADDL": ("ADDITIONAL_DOSES",),
    "RATE": ("INFUSION_RATE",),
    "TINF": ("INFUSION_DURATION",),
    "EVID": ("EVENT_ID",),
}


def is_dose(events: pd.DataFrame) -> pd.Series:
    """Flag the rows whose EVID gives a dose, with or without a reset."""
    return events["EVID"].isin((1, 4))
