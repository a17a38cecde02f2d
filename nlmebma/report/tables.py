"""The page's tables, as frames of finished text."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nlmebma.assessment.rows import mixtures_of
from nlmebma.assessment.validate import Validation
from nlmebma.averaging.inclusion import open_questions
from nlmebma.averaging.sensitivity import weights_without_each
from nlmebma.averaging.tables import has_best
from nlmebma.report.checked_study import CheckedStudy
from nlmebma.report.figures.exposure import exposure_titles
from nlmebma.report.figures.shared import with_unit
from nlmebma.report.wording import MISSING, fixed, number, percent

MOST_LINES = 8
_UNSIMULATED = 0.01  # the weight of candidates with no predictions that a shift may ignore
_ROUTES = {"nuts": "NUTS", "importance": "importance sampling", "fixed": "all fixed"}


def _with_error(value: float, error: float) -> str:
    return fixed(value) + ("" if np.isnan(error) else f" ± {fixed(error)}")


def _relative(share: float) -> str:
    return MISSING if np.isnan(share) else f"{fixed(100 * share, 1)}%"


def weights(study: CheckedStudy) -> pd.DataFrame:
    """Most probable first."""
    stacking = study.tables["stacking"].set_index("model")
    table = pd.DataFrame(
        {
            "Model": name,
            "Prior": fixed(row.prior_probability, 3),
            "Weight": fixed(row.weight, 3),
            "Monte Carlo range": f"{fixed(row.weight_low, 3)} to {fixed(row.weight_high, 3)}",
            "Log evidence": _with_error(row.log_evidence, row.log_evidence_se),
            "Left-out score": fixed(row.elpd_loso),
            "Gap to the top": _with_error(row.elpd_diff, row.elpd_diff_se) if row.elpd_diff else "",
            "Stacking (range)": "{} ({} to {})".format(*(fixed(share) for share in stacking.loc[name])),
        }
        for name, row in study.ensemble.weights.loc[study.ensemble.ranked].iterrows()
    )
    return table[["Model", "Prior", "Weight"]] if study.ensemble.train is None else table


def inclusion(study: CheckedStudy) -> pd.DataFrame:
    """The features on which the candidates differ."""
    return pd.DataFrame(
        {
            "Feature": f"{row.kind}: {row.feature}",
            "Candidates": row.candidates,
            "Prior": fixed(row.prior_probability, 3),
            "Posterior": fixed(row.posterior_probability, 3),
            "Monte Carlo range": f"{fixed(row.posterior_low, 3)} to {fixed(row.posterior_high, 3)}",
            "Log Bayes factor": fixed(row.log_bayes_factor),
        }
        for row in open_questions(study.tables["inclusion"]).itertuples()
    )


def left_out(study: CheckedStudy) -> pd.DataFrame:
    """What leaving out each of the leading candidates does to the weights and the predicted means."""
    ensemble, without = study.ensemble, weights_without_each(study.ensemble)
    rivals = study.tables["sensitivity_model_priors"].set_index("model")
    means = None if study.predicted is None else study.predicted[2].pivot(columns="model", values="mean")
    lines = []
    for name in [name for name in ensemble.ranked if name in without.index][:MOST_LINES]:
        shares = without.loc[name]
        lines.append(
            {
                "Candidate": name,
                "Leader without it": f"{shares.idxmax()} ({fixed(shares.max(), 3)})",
                "Largest shift in a mean, SDs": fixed(_largest_shift(study, means, shares)),
                "Prior odds at which it leads": number(rivals["tipping_prior_odds"].get(name, np.nan)),
            }
        )
    table = pd.DataFrame(lines)
    return table if has_best(ensemble) else table.filter(regex="^(Candidate|Largest)")


def _largest_shift(study: CheckedStudy, means: pd.DataFrame | None, weights: pd.Series) -> float:
    if means is None or study.average is None:
        return np.nan
    average, present = study.average, weights[weights > 0]
    spread = np.sqrt(average["var_within"] + average["var_between"])
    if present[~present.index.isin(means.columns)].sum() > _UNSIMULATED:
        return np.nan
    present = present[present.index.isin(means.columns)]
    present /= present.sum()
    return ((means[present.index] @ present - average["mean"]).abs() / spread.where(spread > 0)).max()


def validation(result: Validation, level: str) -> pd.DataFrame:
    """The mixtures with their intervals, then the candidates, most probable first."""
    formats: dict[str, tuple[str, Callable[[float], str]]] = {
        "coverage_50": ("50% coverage", percent),
        "coverage_95": ("95% coverage", percent),
        "width_95": ("95% width", number),
        "log_score": ("Log score", partial(fixed, decimals=3)),
        "crps": ("CRPS", number),
        "bias": ("Bias", partial(number, digits=2)),
        "rmse": ("RMSE", number),
        "relative_bias": ("Relative bias", _relative),
        "relative_rmse": ("Relative RMSE", _relative),
    }
    metrics, lines = result.overall(level), []
    ensemble = result.ensemble
    for name in [*mixtures_of(ensemble), *ensemble.ranked] if len(ensemble.candidates) > 1 else ["average"]:
        row = metrics.loc[name]
        cells = {heading: text(row[metric]) for metric, (heading, text) in formats.items()}
        lines.append({"Model": name, **cells, "Calibration": row["calibration"]})
        if name == "average" and row["subjects"] > 1:
            for end, word in (("low", "from"), ("high", "to")):
                cells = {heading: text(row[f"{metric}_{end}"]) for metric, (heading, text) in formats.items()}
                lines.append({"Model": f"\N{EM SPACE}{word}", **cells, "Calibration": ""})
    return pd.DataFrame(lines)


def derived(study: CheckedStudy) -> pd.DataFrame:
    """A line for the average and each candidate, and a column for each quantity that it has."""
    ranked = study.ensemble.ranked
    lines: dict[str, dict[str, str]] = {name: {} for name in [*["average"] * (len(ranked) > 1), *ranked]}
    for row in study.derived[study.derived["model"].isin(lines)].to_dict("records"):
        heading = with_unit(row["quantity"].replace("half_life", "Half-life"), row["unit"])
        lines[row["model"]][heading] = (
            f"{number(row['q50'])} ({number(row['q2.5'])} to {number(row['q97.5'])})"
        )
    return pd.DataFrame({"Model": name, **cells} for name, cells in lines.items() if cells).fillna(MISSING)


def covariate_effects(effects: pd.DataFrame) -> pd.DataFrame:
    """The numbers of the covariate forest plot."""
    return pd.DataFrame(
        {
            "Covariate": row["covariate"],
            "Value": row["value"],
            "Reference": row["reference"],
            "Exposure": row["title"],
            "Ratio": number(row["q50"]),
            "95% interval": f"{number(row['q2.5'])} to {number(row['q97.5'])}",
            "In the band": percent(row["p_within"]),
        }
        for row in effects.assign(title=exposure_titles(effects)).to_dict("records")
    )


def diagnostics(study: CheckedStudy) -> pd.DataFrame:
    """How each candidate's numbers were obtained, and its worst diagnostics."""
    lines, parameters = [], study.tables["parameters"]
    for name in study.ensemble.ranked:
        fit = study.ensemble.fits[name]
        worst = parameters.loc[parameters["model"] == name, ["ess_bulk", "ess_tail", "rhat"]].astype(float)
        loso = fit.loso.reindex(columns=["pareto_k", "method"])
        refitted = loso["method"] == "refitted"
        lines.append(
            {
                "Model": name,
                "Draws by": _ROUTES[fit.posterior.route],
                "Evidence by": fit.evidence.method,
                "Its error": fixed(fit.evidence.se, 3),
                "Least ESS": fixed(worst[["ess_bulk", "ess_tail"]].min().min(), 0),
                "Largest R-hat": fixed(worst["rhat"].max(), 3),
                "Divergences": fit.posterior.divergences if fit.posterior.route == "nuts" else MISSING,
                "Largest Pareto k": fixed(loso["pareto_k"][~refitted].astype(float).max()),
                "Subjects refitted": refitted.sum() or MISSING,
            }
        )
    return without_empty_columns(pd.DataFrame(lines))


def without_empty_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out what applies to no line."""
    return table.loc[:, ~table.isin(["", MISSING]).all()]


def manifest(entries: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A line per entry. A mapping of plain values two levels down stays on one line."""
    for key, value in entries.items():
        if isinstance(value, list | tuple):
            yield from manifest(
                {str(number): each for number, each in enumerate(value, 1)}, f"{prefix}{key}: "
            )
        elif not isinstance(value, Mapping):
            yield f"{prefix}{key}", str(value)
        elif prefix and not any(isinstance(each, Mapping) for each in value.values()):
            yield f"{prefix}{key}", ", ".join(f"{name} {each}" for name, each in value.items())
        else:
            yield from manifest(value, f"{prefix}{key}: ")
