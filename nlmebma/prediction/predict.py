"""Predictive distributions for a file's rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nlmebma.averaging.ensemble import Ensemble
from nlmebma.errors import InputError
from nlmebma.prediction import summary
from nlmebma.prediction.added_rows import Extended, with_grid
from nlmebma.prediction.blocks import Block
from nlmebma.prediction.job import Job
from nlmebma.prediction.moments import Moment
from nlmebma.prediction.stream import blocks
from nlmebma.prediction.subjects import mixed_draws, subject_parameters
from nlmebma.prediction.what_if import WhatIf
from nlmebma.records.between_rows import under_rule
from nlmebma.records.records import Records

if TYPE_CHECKING:
    import xarray


def predict(
    ensemble: Ensemble,
    records: Records,
    *,
    level: str = "new",
    residual: bool = True,
    weights: str = "bma",
    draws: int = 4000,
    above: float | Sequence[float | str] = (),
    as_of: Moment | None = None,
    times: ArrayLike | None = None,
    covariates: str | None = None,
    what_if: WhatIf | None = None,
    seed: int | None = None,
    left_out: bool = False,
) -> "Prediction":
    """Predict the EVID 0 and 2 rows, and every subject at `times`, with `draws` draws per candidate.

    `above` adds the probability of exceeding each threshold. `as_of` limits the samples that condition
    level "individual". `left_out` also summarises the average without each candidate. The seed is the
    analysis's unless one is given, and so is the rule for `covariates` between two values.
    """
    job = Job(
        ensemble,
        under_rule(records, covariates),
        level=level,
        weights=weights,
        draws=draws,
        as_of=as_of,
        what_if=what_if,
        seed=seed,
    )
    prediction = Prediction(job, residual=residual, above=above, times=times, left_out=left_out)
    prediction.summary()
    return prediction


class Prediction:
    """Summaries of a job's rows. Draws are not kept: asking for them simulates the same ones again."""

    def __init__(
        self,
        job: Job,
        *,
        residual: bool = True,
        above: float | Sequence[float | str] = (),
        times: ArrayLike | None = None,
        left_out: bool = False,
    ) -> None:
        self._job = job
        self._residual = bool(residual) and job.level != "mean"
        self._above = thresholds(above)
        self._extended: Extended = with_grid(job, times)
        self._wants_left_out = left_out
        self._left_out: list[pd.DataFrame] = []
        if not self._extended.records.is_predicted.any():
            raise InputError(
                f"{job.records.source} has no rows to predict. Add rows with EVID 0 or 2 at the times you "
                "want, or give a grid of times (--times 0:24:0.5)."
            )
        job.note_records()

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the numbers should know."""
        return tuple(self._job.notes)

    def summary(self) -> pd.DataFrame:
        """Per predicted row, in file order: a line for each candidate and one for their average."""
        return self._summary.copy()

    @cached_property
    def _summary(self) -> pd.DataFrame:
        return pd.concat(self.pieces(), ignore_index=True)

    @property
    def left_out(self) -> pd.DataFrame:
        """Per row, the average with each candidate left out; `left_out` is empty for the full average."""
        if not self._wants_left_out:
            raise InputError("Predict with left_out=True to get the averages without each candidate.")
        return pd.concat(self._left_out, ignore_index=True)

    def pieces(self) -> Iterator[pd.DataFrame]:
        """The summary a few subjects at a time, for files too large to summarise in memory."""
        job, names = self._job, list(self._job.ensemble.candidates)
        self._left_out, on_priors = [], []
        for block in blocks(job, self._extended.records, residual=self._residual):
            mixture, keys = block.mixture(), self._keys(block)
            columns = summary.summarise(mixture, block.weighing, self._above)
            if self._wants_left_out:
                reduced = summary.without_each(mixture, block.weighing.log_weights)
                self._left_out.append(summary.table(keys, "left_out", [*names, ""], reduced))
            for name, draws in block.candidates.items():
                if draws.why_no_moment:
                    job.note(
                        f"Model {name}: {draws.why_no_moment}, so those cells are empty. Use the quantiles."
                    )
            origin = self._extended.origin[block.rows]
            unexplained = np.isin(origin, block.unexplained) & keys["row"].notna().to_numpy()
            columns |= summary.flags(columns, block.weighing, unexplained)
            on_priors.extend(keys["ID"][columns["rests_on_priors"][-1]].unique())
            yield summary.table(keys, "model", [*names, summary.AVERAGE], columns)
        job.note_rests_on_priors(on_priors)

    def _keys(self, block: Block) -> pd.DataFrame:
        events = self._extended.records.events
        row, subject, dv, time = (
            events[name].to_numpy()[block.rows] for name in ("row", "subject", "DV", "TIME")
        )
        keys = {
            "row": pd.arrays.IntegerArray(row, row == 0) if self._extended.added.size else row,
            "ID": [self._job.records.ids[i] for i in subject],
            "TIME": time,
            **self._extended.records.row_labels(block.rows),
            "DV": dv,
        }
        extrapolated = self._job.extrapolated[self._extended.origin[block.rows]]
        return pd.DataFrame(
            keys | self._job.labels(subject, residual=self._residual) | {"extrapolated": extrapolated}
        )

    def draws(self, n: int | None = None) -> "xarray.Dataset":
        """`n` draws from the average, each one model and one population for all the subjects."""
        return mixed_draws(
            self._job, self._extended.records, self._residual, self._job.draws if n is None else n
        )

    def subject_parameters(self) -> pd.DataFrame:
        """Each subject's parameters under each candidate; in a forecast, given all their samples."""
        return subject_parameters(self._job)

    def _repr_html_(self) -> str:
        return str(self._summary._repr_html_())

    def __repr__(self) -> str:
        return repr(self._summary)


def thresholds(above: float | Sequence[float | str]) -> dict[str, float]:
    """Each threshold under its name as it was typed."""
    named = {}
    for threshold in np.ravel(np.array(above, dtype=object)):
        try:
            named[str(threshold)] = float(threshold)
        except (TypeError, ValueError):
            named[str(threshold)] = np.nan
        if not np.isfinite(named[str(threshold)]):
            raise InputError(f"--above takes a number, such as 20 or 0.5, not {threshold!r}.")
    return named
