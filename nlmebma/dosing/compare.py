"""Ratios of geometric mean exposure between groups of subjects, taken within each joint draw."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from nlmebma.arrays import Floats
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.dosing.endpoints import target_endpoint
from nlmebma.dosing.exposure import ExposureJob
from nlmebma.dosing.groups import Groups, groups_of
from nlmebma.dosing.ratios import BIOEQUIVALENCE, ERRORS, ESTIMATES, and_for_average, summarise_ratios
from nlmebma.errors import InputError
from nlmebma.prediction import summary
from nlmebma.prediction.job import Job
from nlmebma.prediction.moments import Moment, plain
from nlmebma.prediction.weighing import Weighing
from nlmebma.records.between_rows import under_rule
from nlmebma.records.records import Records
from nlmebma.records.refusals import listed
from nlmebma.spec.candidate import Candidate
from nlmebma.spec.data_settings import Between
from nlmebma.spec.expressions import columns_of

LEVELS = ("typical", "mean", "new", "fitted")
_ROUNDING = 1e-12
_LEAST_PERCENT = 10  # a range from here or more that holds 100 is in percent


class Comparison(summary.Result):
    """Per group and metric, a line for each candidate and one for their average."""


def compare(
    ensemble: Ensemble,
    records: Records,
    start: Moment,
    end: Moment,
    *,
    by: str,
    reference: str | float,
    within: tuple[float | None, float | None] = BIOEQUIVALENCE,
    level: str = "typical",
    weights: str = "bma",
    draws: int = 4000,
    endpoint: str | None = None,
    covariates: Between | None = None,
    seed: int | None = None,
) -> Comparison:
    """Give each group's geometric mean AUC, peak and trough as a ratio to the `reference` group's.

    `by` is a column or an expression with one value for each subject. `p_within` is the probability that
    the ratio lies `within` the range, ends included.
    """
    if level not in LEVELS:
        raise InputError(
            f"Cannot compare at level {level!r}: the groups must share each draw of the model and the "
            f"population. Choose from {', '.join(LEVELS)}."
        )
    low, high = _checked_range(within)
    groups = groups_of(records, by, reference)
    number, label = target_endpoint(records, endpoint)
    asked = ExposureJob(
        Job(
            ensemble,
            under_rule(records, covariates),
            level=level,
            weights=weights,
            draws=draws,
            seed=seed,
            endpoint=number,
        ),
        start,
        end,
    )
    ratios, weighing = _ratios(asked, groups)
    keys = pd.MultiIndex.from_product([groups.others, asked.metrics], names=["group", "metric"])

    columns = summarise_ratios(ratios, weighing, (low, high))
    if (empty := np.isnan(columns["q50"]).any(axis=0)).any():
        asked.job.note(
            f"The ratio of {listed(keys.get_level_values('metric')[empty])} is left empty "
            "where some subject's value is not above zero, as in a window that opens before any drug arrives."
        )
    separates = np.array(list(_separating(asked.job, groups, ratios)))
    columns["separates"] = and_for_average(np.repeat(separates.T, len(asked.metrics), axis=1), weighing)

    names = [*ensemble.candidates, summary.AVERAGE]
    shown = {name: columns[name] for name in (*ESTIMATES, "weight", "separates", *ERRORS)}
    about = {
        **label,
        "reference": groups.reference,
        "from": plain(start),
        "to": plain(end),
        "within_low": low,
        "within_high": high,
    }
    table = summary.table(keys.to_frame(index=False), "model", names, shown)
    return Comparison(table.assign(**about, level=level, weighting=weights), tuple(asked.job.notes))


def _checked_range(within: tuple[float | None, float | None]) -> tuple[float, float]:
    if np.array(within, dtype=object).shape != (2,):
        raise InputError(f"within takes two ends, as in within=(0.8, 1.25), not {within!r}.")
    low, high = within
    low, high = low or 0.0, np.inf if high is None else high
    if not 0 <= low < high or _LEAST_PERCENT <= low < 100 < high < np.inf:
        raise InputError(
            f"The range {low:g}:{high:g} is not one of ratios. Write it as in --within 0.8:1.25."
        )
    return low, high


def _ratios(asked: ExposureJob, groups: Groups) -> tuple[Floats, Weighing]:
    """Return the (candidates, draws, other groups × metrics) ratios, NaN where there is none, and weights."""
    job = asked.job
    logs = np.zeros((len(job.ensemble.candidates), job.draws, len(groups.names), len(asked.metrics)))
    sizes = np.bincount(groups.of_subject)
    for subjects, parts, own, _ in asked.blocks():
        values, weighing = np.array(list(parts.values())), own
        values = np.log(np.where(values > 0, values, np.nan))
        for group in np.unique(groups.of_subject[subjects]):
            logs[:, :, group] += values[:, :, groups.of_subject[subjects] == group].sum(axis=2) / sizes[group]
    ratios = np.exp(logs[:, :, 1:] - logs[:, :, :1]).reshape(len(logs), job.draws, -1)
    first = np.zeros(ratios.shape[-1], dtype=np.int64)  # no samples condition anyone, so all rows weigh alike
    return ratios, weighing.at(first)


def _separating(job: Job, groups: Groups, ratios: Floats) -> Iterator[list[bool]]:
    """Yield, for each group but the reference, which candidates can tell the two apart; note the rest."""
    candidates, weights = job.ensemble.candidates, job.ensemble.weights_for(job.weights)
    # Where some candidate reads the grouping itself, a chance imbalance in weight is not what is asked about.
    grouping = {name.upper() for name in columns_of(groups.by)}
    direct = {name for name, each in candidates.items() if grouping & set(map(str.upper, each.columns))}
    # An effect may be out in some draws, or act on nothing that these doses use.
    moved = (np.abs(ratios - 1) > _ROUNDING).reshape(*ratios.shape[:2], len(groups.others), -1)
    always_moved = np.asarray(moved.any(axis=3)).min(axis=1)
    for group, name in enumerate(groups.others, start=1):
        able = {
            model: always_moved[k, group - 1]
            and (model in direct or not direct)
            and _reads_a_difference(candidate, groups, group)
            for k, (model, candidate) in enumerate(candidates.items())
        }
        if blind := [model for model in candidates if not able[model]]:
            job.note(
                f"In {listed(blind)}, with {weights[blind].sum():.1%} of the weight, no effect "
                f"{f'of {groups.by} ' if direct else ''}is sure to separate the group {name} from "
                f"{groups.reference}. For subjects who are otherwise alike, that puts mass at a ratio of 1 "
                "by assumption. For bioequivalence, the effect must be in every candidate."
            )
        yield list(able.values())


def _reads_a_difference(candidate: Candidate, groups: Groups, group: int) -> bool:
    expressions = {*candidate.structure.columns, *(effect.covariate for effect in candidate.effects)}
    return any(groups.differ_in(expression, group) for expression in expressions)
