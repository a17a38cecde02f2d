"""AUC, peak, trough and time above a threshold over a window, per simulated subject and then mixed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nlmebma.arrays import Floats, Ints
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.dosing.endpoints import endpoint_column, target_endpoint
from nlmebma.dosing.levels import review
from nlmebma.dosing.patients import as_patients, check_dosing
from nlmebma.dosing.windows import Windows, draw_windows
from nlmebma.errors import InputError
from nlmebma.model.model import Model
from nlmebma.prediction import summary
from nlmebma.prediction.added_rows import with_times
from nlmebma.prediction.groups import Group, each_candidate
from nlmebma.prediction.job import Job
from nlmebma.prediction.mixing import Mixing
from nlmebma.prediction.moments import Moment, dated, plain, times_of
from nlmebma.prediction.population import Population
from nlmebma.prediction.weighing import Weighing, weigh
from nlmebma.prediction.what_if import WhatIf
from nlmebma.records.records import Records
from nlmebma.spec.data_settings import Between
from nlmebma.stats.components import Draws
from nlmebma.stats.mixture import Mixture

if TYPE_CHECKING:
    import xarray

METRICS = ("auc", "cmax", "cmin", "time_above")


@dataclass(frozen=True, eq=False)
class ExposureJob:
    """A checked request for the exposure of a job's subjects."""

    job: Job
    start: Moment
    end: Moment
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not np.isfinite(self.threshold):
            raise InputError(f"The threshold must be a finite concentration, not {self.threshold}.")
        check_dosing(self.job, "exposure")
        self.job.note_records()
        self.job.note_clocks()

    @cached_property
    def window(self) -> Floats:
        """Each subject's `start` and `end`."""
        return window_of(self.job.records, self.start, self.end)

    @property
    def metrics(self) -> tuple[str, ...]:
        """Those of the `METRICS` that were asked for."""
        return METRICS[: 3 if self.threshold is None else 4]

    def blocks(self) -> Iterator[tuple[Ints, dict[str, Floats], Weighing, list[Floats]]]:
        """Yield a few subjects at a time, with each candidate's (draws, subjects, metrics), the weights, and
        each family's variance between its models."""
        job, width = self.job, len(self.metrics)

        def windowed(subjects: Ints) -> Group:
            extended = with_times(job.records.select(subjects), self.window[subjects])
            return Group(subjects, extended.records, (extended.added[:, 0], extended.added[:, 1]))

        def work(group: Group, population: Population) -> Windows:
            model = Model(population.candidate, group.records, group.window)
            return draw_windows(job, population, group.subjects, model, self.threshold)

        groups = map(windowed, job.groups(np.full(job.records.n_subjects, len(METRICS)), together=True))
        for (subjects, *_), done in each_candidate(job, work, groups):
            parts, supports, surprises, between = map(list, zip(*done.values(), strict=True))
            weighing = weigh(
                job, subjects, supports, surprises, len(subjects) * width, subjects.repeat(width)
            )
            yield subjects, dict(zip(done, parts, strict=True)), weighing, between

    def draws(self, n: int | None) -> "xarray.Dataset":
        """`Exposure.draws` for the job's one endpoint."""
        job, metrics = self.job, self.metrics
        n, everyone = job.draws if n is None else n, np.arange(job.records.n_subjects)
        mixing = Mixing(job, n, len(everyone) * len(metrics))
        value = np.empty((n, len(everyone), len(metrics)))
        for subjects, parts, weighing, _ in self.blocks():
            for at, (subject, weights) in enumerate(
                zip(subjects, weighing.weights.T[:: len(metrics)], strict=True)
            ):
                for (slots, picks), part in zip(mixing.choose(subject, weights), parts.values(), strict=True):
                    value[slots, subject] = part[picks, at]
        draws = mixing.dataset(
            everyone, {"value": (("draw", "subject", "metric"), value)}, metric=list(metrics)
        )
        return draws.assign_attrs({"from": plain(self.start), "to": plain(self.end)})


@dataclass(frozen=True, eq=False)
class Exposure(summary.Result):
    """Per subject and metric, a line for each candidate and one for their average."""

    asked: list[ExposureJob]  # one for each endpoint
    levels: pd.DataFrame  # the samples that were used, beside their forecasts

    def draws(self, n: int | None = None) -> "xarray.Dataset":
        """`n` joint draws from the average: `value` (draw, subject, metric) and `model` (draw, subject).

        With several endpoints, `value` has that dimension first.
        """
        import xarray

        each = [asked.draws(n) for asked in self.asked]
        if len(each) == 1:
            return each[0]
        names = pd.Index([own.name for own in self.asked[0].job.records.endpoints], name="endpoint")
        return each[0].assign(value=xarray.concat([own["value"] for own in each], names))


def exposure(
    ensemble: Ensemble,
    records: Records,
    start: Moment,
    end: Moment,
    *,
    level: str = "individual",
    weights: str = "bma",
    draws: int = 4000,
    threshold: float | None = None,
    endpoint: str | None = None,
    as_of: Moment | None = None,
    covariates: Between | None = None,
    level_half_life: float | None = None,
    what_if: WhatIf | None = None,
    seed: int | None = None,
) -> Exposure:
    """Summarise each subject's concentration between two times, without residual error.

    With a `threshold`, the time above it is a fourth metric. Every endpoint is summarised, unless there
    is a threshold or `endpoint` names one. `covariates` and `level_half_life` are as
    in `dose`, and the other options are `predict`'s.
    """
    job = Job(
        ensemble,
        records,
        level=level,
        weights=weights,
        draws=draws,
        as_of=as_of,
        what_if=what_if,
        seed=seed,
        only_valid=True,
    )
    job = as_patients(job, covariates, level_half_life)
    every = endpoint is None and threshold is None
    numbers = range(records.n_endpoints) if every else [target_endpoint(records, endpoint)[0]]
    asked = [ExposureJob(replace(job, endpoint=k, checked=True), start, end, threshold) for k in numbers]
    tables, levels = [_table(each) for each in asked], pd.DataFrame()
    for place, each in enumerate(asked if job.samples_used.any() else ()):
        tables[place], levels = _with_outliers(each, tables[place])
    table = pd.concat(tables, ignore_index=True)
    job.note_rests_on_priors(table["ID"][table["rests_on_priors"]].unique())
    return Exposure(table, tuple(job.notes), asked, levels)


def _table(asked: ExposureJob) -> pd.DataFrame:
    job, records, metrics = asked.job, asked.job.records, asked.metrics
    extrapolated = np.logical_or.reduceat(job.extrapolated, records.starts[:-1])
    tables = []
    for subjects, parts, weighing, between in asked.blocks():
        subject = np.repeat(subjects, len(metrics))
        components = {
            name: Draws(part.reshape(job.draws, -1), between=own)
            for (name, part), own in zip(parts.items(), between, strict=True)
        }
        mixture = Mixture(components, weighing.weights)
        columns = summary.summarise(mixture, weighing, {})
        start, end = asked.window[subject].T
        keys = {
            "ID": [records.ids[i] for i in subject],
            **endpoint_column(records, job.endpoint),
            "metric": metrics * len(subjects),
            "from": start,
            "to": end,
            **dated(records, subject, from_date=start, to_date=end),
            **({} if asked.threshold is None else {"threshold": asked.threshold}),
            **job.labels(subject, residual=False),
            "extrapolated": extrapolated[subject],
        }
        columns |= summary.flags(
            columns, weighing, np.isin(subject, records.events["subject"].to_numpy()[weighing.unexplained])
        )
        tables.append(summary.table(pd.DataFrame(keys), "model", [*parts, summary.AVERAGE], columns))
    return pd.concat(tables, ignore_index=True)


def _with_outliers(asked: ExposureJob, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Add the medians without any outlying levels, and return all the levels beside their forecasts."""
    job, reviewed = asked.job, []
    table = table.assign(outliers=0, q50_without_outliers=table["q50"])
    for subject, levels in review(job).items():
        name = job.records.ids[subject]
        reviewed.append(levels.table)
        if levels.drift:
            job.note(f"ID {name}: {levels.drift}.", kind="patients whose levels drift")
        if len(levels.outliers):
            own = table["ID"] == name
            without = _table(replace(asked, job=levels.without_outliers(job, subject)))["q50"].to_numpy()
            table.loc[own, "outliers"], table.loc[own, "q50_without_outliers"] = len(levels.outliers), without
            auc = table[own & (table["model"] == summary.AVERAGE)].iloc[0]
            job.note(
                f"ID {name}: {levels.doubt}. Without it, the median AUC is "
                f"{auc['q50_without_outliers']:.4g}, not {auc['q50']:.4g} (column q50_without_outliers).",
                kind="outlying levels",
            )
    return table, pd.concat(reviewed, ignore_index=True)


def window_of(records: Records, start: Moment, end: Moment) -> Floats:
    """Each subject's two times, (subjects, 2)."""
    window = np.column_stack([times_of(records, start, "--from"), times_of(records, end, "--to")])
    if (window[:, 0] >= window[:, 1]).any():
        raise InputError(f"The window runs from {start} to {end}. Give finite times, with --to after --from.")
    return window
