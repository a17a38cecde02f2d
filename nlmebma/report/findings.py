"""The findings, in plain sentences, with anything alarming first."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from nlmebma.assessment.calibration import judge
from nlmebma.assessment.validate import Validation
from nlmebma.records.comparison import extrapolated, repeated_subjects
from nlmebma.records.place import counted
from nlmebma.report.figures.canvas import ranked
from nlmebma.report.material import Material
from nlmebma.report.wording import fixed, joined, number, percent, probability

Tone = Literal["plain", "good", "caution", "alarm"]

_LEVELS = {"new": "new subjects", "forecast": "forecasts"}
_CARRIES_WEIGHT = 0.05
_LARGE_SHIFT = 0.2  # in weight
_NO_REAL_GAIN = 0.005  # in log score per sample


@dataclass(frozen=True)
class Finding:
    """One conclusion, under a word that says what it is about."""

    topic: str
    text: str
    tone: Tone = "plain"


def findings(material: Material) -> list[Finding]:
    """What a reader must know before using the predictions."""
    found = [
        _weights(material),
        _firmness(material),
        _variance(material),
        _calibration(material.validation, material.external is not None),
        _averaging(material.validation),
        _misfit(material),
        *_cautions(material),
    ]
    return sorted(filter(None, found), key=lambda finding: finding.tone != "alarm")


def _weights(material: Material) -> Finding:
    ensemble = material.ensemble
    weights = ensemble.weights["weight"][ranked(ensemble)]
    if len(weights) == 1:
        return Finding("Weights", f"There is one candidate, {ensemble.best}, so nothing is averaged.")
    named = weights.iloc[: np.clip((weights >= _CARRIES_WEIGHT).sum(), 1, 4)]
    shares = [f"{name} ({probability(weight)})" for name, weight in named.items()]
    rest = weights.iloc[len(named) :]
    text = f"Of {len(weights)} candidates, {joined(shares)} {'carries' if len(named) == 1 else 'carry'} "
    text += "the weight." if rest.sum() < _CARRIES_WEIGHT else "the most weight."
    if len(rest):
        others = f"{rest.index[0]} has" if len(rest) == 1 else f"the other {len(rest)} share"
        text = f"{text[:-1]}; {others} {probability(rest.sum())}."
    if ensemble.train is None:
        text += " With no training data these are the model priors, which a forecast updates per subject."
    return Finding("Weights", text)


def _firmness(material: Material) -> Finding | None:
    ensemble, tables = material.ensemble, material.tables
    if len(ensemble.candidates) == 1 or ensemble.train is None:
        return None
    best, rival = ensemble.weights.loc[ensemble.best], tables["sensitivity_model_priors"].iloc[0]
    priors, subjects = (
        tables[name][tables[name]["model"] == ensemble.best]
        for name in ("sensitivity_priors", "sensitivity_subjects")
    )
    factor = rival["tipping_prior_odds"] / rival["prior_odds"] if rival["prior_odds"] else np.inf
    odds = "more than a million" if factor > 1e6 else number(factor, 2)
    sentences = [f"{rival['model']} would lead if its prior odds were {odds} times as large"]
    if probability(best["weight_low"]) != probability(best["weight_high"]):
        ends = " to ".join(probability(best[end]) for end in ("weight_low", "weight_high"))
        sentences[0] += f", and Monte Carlo error allows {ends} for {ensemble.best}"
    sentences += [_prior_sentence(priors), _subject_sentence(subjects)]
    fragile = factor < 3 or priors["leader_changes"].any() or subjects["leader_changes"].any()
    verdict = "is not firm" if fragile else "is firm" if factor >= 10 else "is moderate"
    text = f"The lead of {ensemble.best} {verdict}: " + " ".join(f"{each}." for each in sentences if each)
    return Finding("Firmness", text, "caution" if fragile else "plain")


def _prior_sentence(priors: pd.DataFrame) -> str:
    known, unknown = priors.dropna(subset="weight"), priors.loc[priors["weight"].isna(), "entry"].unique()
    clauses = []
    if len(known):
        top = known.loc[known["weight_moved"].idxmax()]
        change = "halving" if top["spread"] < 1 else "doubling"
        clause = (
            f"the parameter prior that matters most is {top['entry']}: {change} its spread moves "
            f"{probability(top['weight_moved'])} of the weight"
        )
        if top["leader_changes"]:
            clause += f" and puts {top['leader']} first"
        clauses.append(clause if top["weight_moved"] >= 0.01 else "no parameter prior moves 1% of the weight")
    if len(unknown):
        clauses.append(f"the effect of the prior of {joined(unknown)} could not be estimated")
    text = "; ".join(clauses)
    return text[:1].upper() + text[1:]


def _subject_sentence(subjects: pd.DataFrame) -> str:
    deciding = subjects[subjects["leader_changes"]].sort_values("weight_moved", ascending=False)
    if len(subjects) < 2:
        return ""
    if deciding.empty:
        top = subjects.loc[subjects["weight_moved"].fillna(0).idxmax()]
        moved = f", though ID {top['ID']} moves {percent(top['weight_moved'])} of the weight"
        return "No one subject decides the lead" + (moved if top["weight_moved"] >= _LARGE_SHIFT else "")
    top = deciding.iloc[0]
    if len(deciding) == 1:
        return f"ID {top['ID']} decides it alone: without that subject {top['leader']} leads"
    return f"Leaving out any one of {len(deciding)} subjects (ID {joined(deciding['ID'])}) changes the leader"


def _variance(material: Material) -> Finding | None:
    if material.predicted is None or material.average is None or len(material.ensemble.candidates) == 1:
        return None
    share = material.average["share"].dropna()
    if share.empty:
        return Finding(
            "Variance", "The predictive variance cannot be split between models: it is zero or infinite."
        )
    text = (
        f"Differences between models make up {percent(share.mean())} of a new subject's predictive variance, "
        f"averaged over the {material.predicted[0]} rows"
    )
    if percent(share.max()) != percent(share.mean()):
        text += f", and {percent(share.max())} at most"
    return Finding("Variance", f"{text}.", "caution" if share.max() >= 0.25 else "plain")


def _calibration(validation: Validation | None, has_external: bool) -> Finding:
    if validation is None:
        reason = "The external data hold no observations" if has_external else "There are no external data"
        text = f"{reason}, so whether predictions are calibrated, and whether averaging helps, is untested."
        return Finding("Calibration", text, "caution")
    lines = {level: validation.overall(level).loc["average"] for level in validation.levels}
    verdicts = {level: judge(line) for level, line in lines.items()}
    first = next(iter(lines.values()))
    held = joined(
        f"{percent(line['coverage_95'])} for {_LEVELS[level]}"
        + ("" if np.isnan(line["coverage_95_low"]) else f" ({_span(line, 'coverage_95')})")
        for level, line in lines.items()
    )
    facts = (
        f"Of {counted(first['n'], 'sample')} from {counted(first['subjects'], 'external subject')}, "
        f"the 95% intervals held {held}."
    )
    failures: dict[tuple[str, ...], list[str]] = {}
    for level, verdict in verdicts.items():
        if verdict.faults:
            failures.setdefault(verdict.faults, []).append(_LEVELS[level])
    if failures:
        what = " It also failed ".join(
            f"for {joined(who)}: {joined(faults)}." for faults, who in failures.items()
        )
        return Finding("Calibration", f"Calibration failed {what} {facts}", "alarm")
    if all(verdict.verdict == "calibrated" for verdict in verdicts.values()):
        return Finding("Calibration", f"Predictions were calibrated. {facts}", "good")
    doubtful = min(line["coverage_95"] for line in lines.values()) < 0.85
    lead = "Calibration is doubtful" if doubtful else "There is no clear sign of miscalibration"
    return Finding(
        "Calibration",
        f"{lead}, but the external data cannot settle it. {facts}",
        "caution" if doubtful else "plain",
    )


def _span(line: pd.Series, metric: str) -> str:
    return f"{percent(line[f'{metric}_low'])} to {percent(line[f'{metric}_high'])}"


def _averaging(validation: Validation | None) -> Finding | None:
    if validation is None or len(validation.ensemble.candidates) == 1:
        return None
    gains = validation.differences.query("model == 'average' and against == 'best' and metric == 'log_score'")
    outcomes: dict[str, list[str]] = {}
    figures = []
    for gain in gains.drop_duplicates("level").itertuples():
        if abs(gain.difference) < _NO_REAL_GAIN and not max(-gain.low, gain.high) > 10 * _NO_REAL_GAIN:
            outcome = "made no real difference"
        else:
            outcome = (
                "did better"
                if gain.low > 0
                else "did worse"
                if gain.high < 0
                else "was not clearly better or worse"
            )
        outcomes.setdefault(outcome, []).append(_LEVELS[gain.level])
        interval = "" if np.isnan(gain.low) else f" ({fixed(gain.low, 3)} to {fixed(gain.high, 3)})"
        figures.append(f"{fixed(gain.difference, 3)}{interval} for {_LEVELS[gain.level]}")
    verdict = joined(
        what + (f" for {joined(who)}" if len(outcomes) > 1 else "") for what, who in outcomes.items()
    )
    text = (
        f"Against the best single model, {validation.ensemble.best}, averaging {verdict}. "
        f"Its gain in log score per sample was {joined(figures)}."
    )
    tone: Tone = "caution" if "did worse" in outcomes else "good" if "did better" in outcomes else "plain"
    return Finding("Averaging", text, tone)


def _misfit(material: Material) -> Finding | None:
    names, missed = list(material.ensemble.candidates), []
    for data, check in (("training", material.training_check), ("external", material.validation)):
        if check and any(
            (check.overall(level).loc[names, "calibration"] == "failed").all() for level in check.levels
        ):
            missed.append(data)
    if not missed:
        return None
    who = "All candidates miss" if len(names) > 1 else "The candidate misses"
    text = (
        f"{who} the {joined(missed)} data. Weights only compare candidates with each other, and averaging "
        "cannot repair a fault that they share: check units, doses and covariates, then widen the set."
    )
    return Finding("Misfit", text, "alarm")


def _cautions(material: Material) -> Iterator[Finding]:
    ensemble, external = material.ensemble, material.external
    rows = material.average if material.validation is None else material.validation.rows
    split = None if rows is None else rows[rows["multimodal"]].drop_duplicates("row")
    if split is not None and len(split):
        first = split.iloc[0]
        text = (
            f"The averaged prediction is multimodal for {counted(len(split), 'row')}, such as "
            f"ID {first['ID']} at time {first['TIME']:g}. Its mean may be an unlikely value there: use "
            "probabilities or quantiles."
        )
        yield Finding("Shape", text, "caution")
    if material.provenance.starter_priors:
        text = (
            "Some priors are still the wide starter priors that nlmebma init wrote. The weights depend on "
            "them: replace them with what is known of this drug."
        )
        yield Finding("Priors", text, "caution")
    if external is None:
        return
    outside = extrapolated(ensemble.candidates.values(), external, ensemble.train)
    if count := external.events.loc[outside, "ID"].nunique():
        text = (
            f"Predictions for {counted(count, 'external subject')} are extrapolated: a covariate lies "
            "outside a candidate's range."
        )
        yield Finding("Range", text, "caution")
    if ensemble.train is not None and repeated_subjects(external, ensemble.train):
        yield Finding(
            "Overlap",
            "Some external subjects are also training subjects, which flatters the validation.",
            "caution",
        )
