"""What fitting one candidate produces."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from nlmebma.arrays import Floats

Route = Literal["nuts", "importance", "fixed"]

LOSO_COLUMNS = ["ID", "elpd", "se", "pareto_k", "method"]
SENSITIVITY_COLUMNS = ["entry", "spread", "log_evidence", "se", "method"]


@dataclass(frozen=True, eq=False)
class Posterior:
    """Equally weighted draws, chain after chain.

    A candidate with nothing to estimate has one row of `values`, and `effects` has many rows that
    all belong to it.
    """

    route: Route
    chains: int
    values: Floats  # (draws, parameters): the candidate's whole table, fixed entries included
    effects: Floats  # (draws, training subjects, effects): standardised, as `Model` takes them
    draws: dict[str, Floats]  # (chain, draw) per estimated parameter; correlations are not partial here
    diagnostics: pd.DataFrame  # indexed like `draws`: ess_bulk, ess_tail, rhat
    divergences: int = 0


@dataclass(frozen=True)
class Evidence:
    """A log marginal likelihood with its Monte Carlo standard error."""

    log_evidence: float
    se: float
    method: Literal["bridge", "importance", "subject integrals", "no data"]


@dataclass(frozen=True, eq=False)
class Fit:
    """One candidate's trustworthy results, which never depend on the other candidates."""

    posterior: Posterior
    evidence: Evidence
    data_hash: str  # of the training records; empty when there are none
    loso: pd.DataFrame  # a row per training subject
    prior_sensitivity: pd.DataFrame  # a row per prior of the analysis file and spread (0.5 or 2)
    timings: pd.DataFrame  # stage, cpu_seconds, wall_seconds
    notes: tuple[str, ...] = ()  # why a route was taken, worded for the user
