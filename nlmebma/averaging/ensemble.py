"""The fitted candidates and their weights: all that a prediction needs."""

from dataclasses import dataclass

import pandas as pd

from nlmebma.inference.results import Fit
from nlmebma.records.records import Records
from nlmebma.spec.candidate import Candidate


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Candidates that were fitted to the same records, or to none."""

    candidates: dict[str, Candidate]
    fits: dict[str, Fit]
    weights: pd.DataFrame  # weights.csv, indexed by model
    train: Records | None
    seed: int
