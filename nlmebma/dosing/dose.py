"""Try regimens against a target, for a patient with a history or for a population."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nlmebma.averaging.ensemble import Ensemble
from nlmebma.dosing.advice import Advice, advise
from nlmebma.dosing.cohort import Cohort
from nlmebma.dosing.courses import Manner, last_dose_times
from nlmebma.dosing.endpoints import target_endpoint
from nlmebma.dosing.first_dose import FirstDose
from nlmebma.dosing.levels import review
from nlmebma.dosing.patients import (
    as_patients,
    check_dose_columns,
    check_dosing,
    check_steady_state,
    unranged,
)
from nlmebma.dosing.regimens import Regimen
from nlmebma.dosing.request import Options, Request, checked
from nlmebma.dosing.targets import METRICS
from nlmebma.dosing.trial import Trial
from nlmebma.dosing.verdict import POPULATION, Verdict
from nlmebma.errors import InputError
from nlmebma.prediction import summary
from nlmebma.prediction.job import MOST_CELLS, Job
from nlmebma.prediction.what_if import WhatIf
from nlmebma.records.records import Records
from nlmebma.records.refusals import listed
from nlmebma.spec.data_settings import Between
from nlmebma.spec.dosing_settings import DosingSettings

_POPULATION_DRAWS = 20_000
_LEAST_DRAWS_EACH = 200  # they share population draws, of which too few would be noticed


@dataclass(frozen=True, eq=False)
class DoseTable(summary.Result):
    """Every regimen's attainment, and the verdicts by ID ("population" for pooled subjects)."""

    target: str
    best: dict[str, Regimen]  # only where one can be given when it is due
    withheld: dict[str, str]  # why there is none
    after_hold: dict[str, Regimen]  # what to give once a hold is over
    first_dose: dict[str, FirstDose]  # whether to hold or load
    advice: dict[str, str]  # all of that in words
    levels: pd.DataFrame  # the patients' levels beside their forecasts
    without_outliers: pd.DataFrame  # `table` without them, for the patients who have some
    samples: pd.DataFrame  # sampling times, if asked for, with each patient's most useful first


def dose(
    ensemble: Ensemble,
    records: Records,
    *,
    defaults: DosingSettings | None = None,
    population: bool = False,
    level: str | None = None,
    weights: str = "bma",
    draws: int | None = None,
    covariates: Between | None = None,
    level_half_life: float | None = None,
    what_if: WhatIf | None = None,
    seed: int | None = None,
    **options: Any,
) -> DoseTable:
    """Try every combination of `doses`, `intervals` and `infusions` against the targets, all at once.

    The `options` are those of `nlmebma.dosing.request.Options`, with `defaults` for any left out. Targets
    hold at steady state, or over a `window` from `next_dose` on. Each subject is a patient, conditioned on
    their samples up to `next_dose`, unless `population` pools them as new subjects.
    """
    defaults = defaults or DosingSettings()
    asked = Options.of(options, defaults)
    request, level = checked(asked, records), _level(level, population=population)
    if population and request.next_sample:
        raise InputError("A sampling time is chosen for a patient, not for a population. Leave one out.")
    if draws is None:
        draws = max(_POPULATION_DRAWS // records.n_subjects, _LEAST_DRAWS_EACH) if population else 4000
    if not (records.is_dose | records.is_observation).any():
        records = records.overwritten(records.starts[:1], EVID=1)  # an empty dose, for the checks
    as_of = asked.next_dose if level == "individual" else None
    endpoint, _ = target_endpoint(records, asked.endpoint)
    job = Job(
        ensemble,
        records,
        level=level,
        weights=weights,
        draws=draws,
        as_of=as_of,
        what_if=what_if,
        seed=seed,
        only_valid=not population,
        endpoint=endpoint,
    )
    job = as_patients(
        job, covariates, defaults.level_half_life if level_half_life is None else level_half_life
    )
    check_dosing(job, "dose")
    check_dose_columns(job)
    if request.window is None:
        check_steady_state(job)
    _note_assumptions(job, request, defaults)

    obstacle = ""
    if lacking := unranged(job):
        columns = [name for own in lacking.values() for name in own]
        obstacle = (
            f"model {listed(lacking)} has no `valid` range for {listed(columns)}, so a wrong unit would go "
            f"unnoticed; add valid = {{ {columns[0]} = [LOW, HIGH] }} to the analysis file"
        )
    if population:
        return _result(job, {POPULATION: _pooled(request, job, obstacle)})
    job.check_size(np.full(records.n_subjects, len(request.regimens)))
    levels = review(job)
    advice = {name: advise(request, job, i, levels.get(i), obstacle) for i, name in enumerate(records.ids)}
    return _result(job, advice)


def _level(level: str | None, *, population: bool) -> str:
    if population and level not in (None, "new"):
        need = "A population is made of new subjects"
    elif level == "mean":
        need = "A dose is given to a subject, not to a mean"
    else:
        return level or ("new" if population else "individual")
    raise InputError(f"{need}, so --level {level} does not apply. Leave --level out.")


def _note_assumptions(job: Job, request: Request, defaults: DosingSettings) -> None:
    job.note_records()
    records, ids = job.records, np.array(job.records.ids)
    if unused := [name for name in METRICS if getattr(defaults, name) and name not in request.target.ranges]:
        job.note(f"The targets given replace the analysis's, so its {listed(unused)} target does not apply.")
    as_bolus = request.iv and not request.regimens[0].infusion and not Manner.of(records, iv=True).rate.all()
    if as_bolus and (records.events["RATE"] != 0).any():
        job.note("The file's doses are infusions, but a regimen without --infusion is given as a bolus.")
    if "auc24" in request.target.ranges and records.units.time is None:
        job.note("AUC per 24 h takes TIME to be in hours. If it is not, give `units` under [data].")
    if request.next_dose is not None:
        job.note_clocks()
        if (planned := last_dose_times(records) >= request.next_dose).any():
            job.note(f"The regimen replaces the doses of ID {listed(ids[planned])} from --next-dose on.")
        if job.level == "individual" and (later := records.is_observation & ~job.conditioning).any():
            job.note(
                f"The samples of ID {listed(records.events['ID'][later])} after --next-dose are not used."
            )


def _pooled(request: Request, job: Job, obstacle: str) -> Advice:
    everyone = np.arange(job.records.n_subjects)
    cells = len(job.ensemble.candidates) * job.draws * len(everyone) * len(request.regimens)
    if cells > MOST_CELLS // 4:  # each has a peak, a trough and an AUC, and perhaps more
        raise InputError(
            f"Candidates × draws × subjects × regimens is {cells:,}, and the limit for a population "
            f"is {MOST_CELLS // 4:,}. Try fewer regimens, subjects or draws."
        )
    sizes = np.ones(len(everyone)) if request.weights is None else request.weights
    groups = job.groups(np.full(len(everyone), len(request.regimens)))
    trials = [Trial(request, Cohort(job, group), request.regimens, sizes[group]) for group in groups]
    values = {
        name: np.concatenate([each.values[name] for each in trials], axis=2) for name in trials[0].values
    }
    verdict = Verdict(POPULATION, everyone, trials[0], values, obstacle)
    return Advice(verdict.table(), verdict.in_words())


def _result(job: Job, advice: dict[str, Advice]) -> DoseTable:
    def joined(part: str) -> pd.DataFrame:
        tables = [table for each in advice.values() if (table := getattr(each, part)) is not None]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    table = joined("table")
    if len(on_priors := table["ID"][table["rests_on_priors"]].unique()):
        job.note(
            f"For ID {listed(on_priors)}, another regimen would do clearly better under other model priors "
            "(column rests_on_priors). Read each candidate's own probability."
        )

    def named(column: str) -> dict[str, Regimen]:
        lines = table.loc[table[column], ["ID", *Regimen._fields]]
        return {name: Regimen(*line) for name, *line in lines.itertuples(index=False)}

    withheld = table[table["withheld"] != ""]
    return DoseTable(
        table,
        tuple(job.notes),
        target=table["target"].iloc[0],
        best=named("best"),
        after_hold=named("after_hold"),
        withheld=dict(zip(withheld["ID"], withheld["withheld"], strict=True)),
        first_dose={name: each.first for name, each in advice.items() if each.first},
        advice={name: each.text for name, each in advice.items()},
        levels=joined("levels"),
        without_outliers=joined("without_outliers"),
        samples=joined("samples"),
    )
