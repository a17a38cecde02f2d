"""A fitted study with the checks that the report makes of it, each computed once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from nlmebma.assessment.covariate_effects import CovariateEffects, covariate_effects
from nlmebma.assessment.covariates import natural_strata, used_covariates
from nlmebma.assessment.derived import derived_quantities
from nlmebma.assessment.individual import fitted_rows
from nlmebma.assessment.leading import draws_for, leading
from nlmebma.assessment.rows import score_rows
from nlmebma.assessment.validate import Validation, score_training
from nlmebma.assessment.vpc import Replicates, replicate_study
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.averaging.tables import result_tables
from nlmebma.errors import UntrustworthyError
from nlmebma.records.records import Records
from nlmebma.report.provenance import Provenance

MOST_ROWS = 5000  # that the report simulates from one file for its own checks
_DRAWS = 1024
_CELLS = 1_000_000  # rows × draws, past which the check of the training data halves its draws
_DRAWS_PER_SAMPLE = 8  # of one subject, so that their NPDE can be decorrelated
_MOST_SPLITS = 3  # that the report chooses by itself

_Check = TypeVar("_Check")


def thinned(records: Records) -> Records:
    """All the subjects, or evenly spaced ones with about `MOST_ROWS` rows to predict between them."""
    rows = records.is_predicted.sum()
    if rows <= MOST_ROWS:
        return records
    useful = records.is_observation if records.is_observation.any() else records.is_predicted
    subjects = records.events.loc[useful, "subject"].unique()
    kept = min(max(records.n_subjects * MOST_ROWS // rows, 1), len(subjects))
    return records.select(subjects[np.arange(kept) * len(subjects) // kept])


@dataclass(frozen=True, eq=False)
class CheckedStudy:
    """A study's results, and the further checks that the report makes."""

    ensemble: Ensemble
    external: Records | None
    validation: Validation | None
    provenance: Provenance
    refusals: list[str] = field(default_factory=list)  # why any check could not be made

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The result tables, by the stem of their file."""
        return result_tables(self.ensemble)

    @cached_property
    def average_of(self) -> Ensemble:
        """The candidates that make up the average, to all intents."""
        return leading(self.ensemble)

    @cached_property
    def contenders(self) -> Ensemble:
        """The same, with the runner-up however light it is."""
        return leading(self.ensemble, least=2)

    @property
    def data_sets(self) -> dict[str, Records]:
        """The "training" and "external" records, where they exist."""
        both = {"training": self.ensemble.train, "external": self.external}
        return {name: records for name, records in both.items() if records is not None}

    def covariates(self, records: Records) -> list[str]:
        """All that the page may show of a file's other columns: what the candidates read or is asked for."""
        used = used_covariates(self.ensemble.candidates.values(), records)
        return list(dict.fromkeys([*self.provenance.settings.covariates, *used]))

    @cached_property
    def training_check(self) -> Validation | None:
        """The training subjects predicted as if new. This can show a misfit, and nothing more."""
        train = self.ensemble.train
        if train is None or not train.is_observation.any():
            return None
        train = thinned(train)
        richest = train.events.groupby("subject")["DV"].count().max()
        wanted = max(_CELLS // len(train.events), _DRAWS // 2, _DRAWS_PER_SAMPLE * richest)
        draws = draws_for(self.contenders, min(wanted, _DRAWS))
        return self._unless_refused(lambda: score_training(self.contenders, train, draws))

    @cached_property
    def fitted(self) -> pd.DataFrame | None:
        """Every training sample beside its subject's own fit."""
        train = self.ensemble.train
        return None if train is None else self._unless_refused(lambda: fitted_rows(self.average_of, train))

    def _unless_refused(self, check: Callable[[], _Check]) -> _Check | None:
        try:
            return check()
        except UntrustworthyError as error:
            self.refusals.append(str(error))
            return None

    @cached_property
    def derived(self) -> pd.DataFrame:
        """Half-life and its like, for the reference subject of `covariate_effects`."""
        return derived_quantities(self.ensemble, self.ensemble.train or self.external)

    @cached_property
    def covariate_effects(self) -> CovariateEffects | None:
        """For subjects like the training ones, or else the external ones."""
        records = self.ensemble.train or self.external
        return None if records is None else covariate_effects(self.average_of, records)

    @cached_property
    def replicates(self) -> dict[str, Replicates]:
        """By data set, if it has observations."""
        observed = {name: own for name, own in self.data_sets.items() if own.is_observation.any()}
        return {name: replicate_study(self.average_of, thinned(own)) for name, own in observed.items()}

    def splits(self, data: str) -> dict[str, str | pd.Series]:
        """The ways to stratify a data set's check: those asked for, or else the natural ones."""
        if asked := self.provenance.settings.strata:
            return {by: by for by in asked}
        records = self.replicates[data].records
        used = used_covariates(self.ensemble.candidates.values(), records)  # these come first
        splits = natural_strata(records, list(dict.fromkeys([*used, *self.provenance.settings.covariates])))
        return dict(list(splits.items())[:_MOST_SPLITS])

    @cached_property
    def predicted(self) -> tuple[str, Records, pd.DataFrame] | None:
        """Which data set's rows stand for new subjects, its records, and every model's line for each row."""
        if self.validation is not None:
            rows = self.validation.rows
            return "external", self.validation.records, rows[rows["level"] == self.validation.levels[0]]
        if self.external is not None and self.external.is_predicted.any():
            records = thinned(self.external)
            return "external", records, score_rows(self.contenders, records, "new", _DRAWS)
        if self.training_check is not None:
            return "training", self.training_check.records, self.training_check.rows
        return None

    @cached_property
    def average(self) -> pd.DataFrame | None:
        """The average's lines of `predicted`, with the `share` of variance that lies between models."""
        if self.predicted is None:
            return None
        rows = self.predicted[2][self.predicted[2]["model"] == "average"]
        return rows.assign(share=rows["var_between"] / (rows["var_between"] + rows["var_within"]))
