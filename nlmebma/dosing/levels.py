"""A patient's levels beside their forecasts, and what it means when they disagree."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from nlmebma.prediction.blocks import Block
from nlmebma.prediction.job import Job, only_samples
from nlmebma.prediction.moments import dated
from nlmebma.prediction.stream import blocks
from nlmebma.prediction.summary import QUANTILES
from nlmebma.records.records import Records
from nlmebma.records.refusals import rows_text

_OUTLYING = 3.0  # in SDs of a forecast: one level in 370 by chance
_RUN = 2.8  # in SDs of a run's mean; docs/accuracy.md has the rates of alarms that it gives
_IN_A_RUN = 0.5  # the SDs by which each level of a run must miss, so that one outlier makes no run
_LONGEST_RUN = 6
_HALF_LIVES = 2  # after which the levels before a run weigh too little to hold the fit back
_DRAWS = 2000  # enough to tell a tail of _OUTLYING


@dataclass(frozen=True, eq=False)
class Levels:
    """One patient's conditioning samples, each forecast from those before it."""

    table: pd.DataFrame  # indexed by position in the job's events

    @property
    def outliers(self) -> pd.DataFrame:
        """The levels that are far from their forecasts and part of no run."""
        return self.table[self.table["flag"] == "outlier"]

    @property
    def drift(self) -> str:
        """In words, the run of recent levels that contradicts earlier ones that still count; or ""."""
        in_run = self.table["flag"] == "run"
        run, earlier = self.table[in_run], self.table[~in_run].iloc[-1]
        if run.empty or earlier["weight"] <= 0.5**_HALF_LIVES:
            return ""
        half_life = (run["TIME"].iloc[-1] - earlier["TIME"]) / _HALF_LIVES
        return (
            f"the last {len(run)} levels ({_values(run['DV'])}) are all "
            f"{'above' if run['z'].iloc[-1] > 0 else 'below'} their forecasts ({_values(run['q50'])}), "
            "so the earlier levels no longer describe this patient. Check the doses, times and covariates"
            + f", or follow the recent levels with a --level-half-life under {half_life:.3g}"
            * bool(half_life > 0)
        )

    @property
    def doubt(self) -> str:
        """The outliers in words."""
        return " and ".join(
            f"the level of {level['DV']:g} in {rows_text([level['row']])} was forecast at "
            f"{level['q2.5']:.3g} to {level['q97.5']:.3g}"
            for _, level in self.outliers.iterrows()
        )

    def without_outliers(self, job: Job, subject: int) -> Job:
        """A job for this patient alone, who has no such levels."""
        kept = np.setdiff1d(self.table.index, self.outliers.index) - job.records.starts[subject]
        alone = job.alone(subject)
        return replace(alone, records=only_samples(alone.records, kept))


def review(job: Job) -> dict[int, Levels]:
    """Forecast each of the samples that condition a job's subjects, for those who have any."""
    if not job.samples_used.any():
        return {}
    records = only_samples(job.records, np.flatnonzero(job.conditioning))
    forecasting = replace(job, records=records, level="forecast", as_of=None, draws=_DRAWS, checked=True)
    table = pd.concat(
        _beside_forecasts(records, block) for block in blocks(forecasting, records, residual=True)
    )
    table = table[job.conditioning[table.index]]
    subject = records.events["subject"].to_numpy()[table.index]
    series = table["z"].groupby([subject, records.endpoint_index[table.index]])
    table = table.assign(flag=series.transform(lambda own: flags(own.to_numpy())))
    return {int(each): Levels(table[subject == each]) for each in np.unique(subject)}


def _beside_forecasts(records: Records, block: Block) -> pd.DataFrame:
    events, mixture = records.events.iloc[block.rows], block.mixture()
    quantiles = mixture.quantile(np.array(list(QUANTILES.values()))[:, None])
    below = mixture.cdf(events["DV"].fillna(0).to_numpy()).clip(0.1 / _DRAWS, 1 - 0.1 / _DRAWS)
    z = ndtri(below)
    return events[["ID", "row", "TIME", "DV", "CENS"]].assign(
        **records.row_labels(block.rows),
        **dated(records, events["subject"].to_numpy(), date=events["TIME"].to_numpy()),
        **dict(zip(QUANTILES, quantiles, strict=True)),
        z=np.where(z * events["CENS"] > 0, 0, z),  # a limit on the far side of a forecast agrees with it
        weight=records.error_scales[block.rows] ** -2.0,
    )


def flags(z: np.ndarray) -> np.ndarray:
    """Mark the last levels as a "run" if they miss together, and any other far miss as an "outlier".

    If the model holds, the z of successive forecasts are independent standard normals. A run needs an
    earlier level to contradict.
    """
    marks = np.where(np.abs(z) > _OUTLYING, "outlier", "").astype(object)
    recent = (z * np.sign(z[-1]))[:0:-1][:_LONGEST_RUN]
    recent = recent[np.minimum.accumulate(recent) > _IN_A_RUN]
    strength = (np.cumsum(recent) / np.sqrt(np.arange(len(recent)) + 1))[1:]
    if len(strength) and strength.max() > _RUN:
        marks[-2 - strength.argmax() :] = "run"
    return marks


def _values(levels: pd.Series) -> str:
    return ", ".join(f"{level:.3g}" for level in levels)
