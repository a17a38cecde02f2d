"""Whether the predictions can be trusted, and whether averaging helped."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from nlmebma.assessment.calibration import FEWEST_SUBJECTS, judge
from nlmebma.assessment.validate import Validation
from nlmebma.averaging.tables import has_best
from nlmebma.records.comparison import extrapolated, repeated_subjects
from nlmebma.records.refusals import counted
from nlmebma.report.checked_study import CheckedStudy
from nlmebma.report.findings.finding import Finding, Tone
from nlmebma.report.wording import fixed, joined, percent, quoted

_LEVELS = {"new": "new subjects", "forecast": "forecasts"}
_LARGE_SHARE = 0.25  # of the variance, between models
_DOUBTFUL_COVERAGE = 0.85
_NO_REAL_GAIN = 0.005  # in log score per sample


def prediction_findings(study: CheckedStudy) -> Iterator[Finding]:
    """The variance between models, calibration, the gain from averaging, and any warnings."""
    several, validation = len(study.ensemble.candidates) > 1, study.validation
    if (several or study.ensemble.has_families) and study.predicted is not None and study.average is not None:
        yield _variance(study.predicted[0], study.average["share"].dropna())
    if validation is None:
        lacking = "There are no external data" if study.external is None else "No unseen subject has a DV"
        untested = "calibration and the gain from averaging are" if several else "calibration is"
        yield Finding("Calibration", f"{lacking}, so {untested} untested.", "caution")
    else:
        judges = [_calibration, *[_averaging if has_best(study.ensemble) else _against_each] * several]
        for make, (endpoint, part) in product(judges, validation.by_endpoint().items()):
            finding = make(part)
            yield replace(finding, text=f"{endpoint}: {finding.text}") if endpoint else finding
    yield from _flagged_rows(study)
    yield from _external_subjects(study)


def _variance(data: str, share: pd.Series) -> Finding:
    if share.empty:
        return Finding(
            "Variance", "The predictive variance cannot be split: it is zero, or under log-t errors infinite."
        )
    text = (
        f"Differences between models make up {percent(share.mean())} of a new subject's predictive variance, "
        f"averaged over the {data} rows"
    )
    if percent(share.max()) != percent(share.mean()):
        text += f", and {percent(share.max())} at most"
    return Finding("Variance", f"{text}.", "caution" if share.max() >= _LARGE_SHARE else "plain")


def _calibration(validation: Validation) -> Finding:
    lines = {level: validation.overall(level).loc["average"] for level in validation.levels}
    verdicts = {level: judge(line) for level, line in lines.items()}
    first = next(iter(lines.values()))
    facts = (
        f"Of {counted(first['n'], 'sample')} from {counted(first['subjects'], 'external subject')}, "
        f"the 95% intervals held {joined(_held(level, line) for level, line in lines.items())}."
    )
    failures: dict[tuple[str, ...], list[str]] = {}
    for level, verdict in verdicts.items():
        if verdict.faults:
            failures.setdefault(verdict.faults, []).append(_LEVELS[level])
    tone: Tone = "caution"
    if failures:
        each = (f"for {joined(who)}: {joined(faults)}" for faults, who in failures.items())
        lead, tone = "Calibration failed " + ". It also failed ".join(each), "alarm"
    elif all(verdict.verdict == "calibrated" for verdict in verdicts.values()):
        lead, tone = "Predictions were calibrated", "good"
    elif first["subjects"] < FEWEST_SUBJECTS:
        lead = "There are too few external subjects to judge calibration"
    elif min(line["coverage_95"] for line in lines.values()) < _DOUBTFUL_COVERAGE:
        lead = "Calibration is doubtful, but the external data cannot settle it"
    else:
        lead, tone = (
            "There is no clear sign of miscalibration, but the external data cannot settle it",
            "plain",
        )
    return Finding("Calibration", f"{lead}. {facts}", tone)


def _held(level: str, line: pd.Series) -> str:
    text = f"{percent(line['coverage_95'])} for {_LEVELS[level]}"
    low, high = line["coverage_95_low"], line["coverage_95_high"]
    return f"{text} ({percent(low)} to {percent(high)})" if low < high else text


def _averaging(validation: Validation) -> Finding:
    gains = validation.differences.query("model == 'average' and against == 'best' and metric == 'log_score'")
    outcomes: dict[str, list[str]] = {}
    figures = []
    for gain in gains.drop_duplicates("level").itertuples():
        outcome = _outcome(validation, gain.difference, gain.low, gain.high)
        outcomes.setdefault(outcome, []).append(_LEVELS[gain.level])
        low, high = fixed(gain.low, 3), fixed(gain.high, 3)
        interval = "" if low == high else f" ({low} to {high})"
        figures.append(f"{fixed(gain.difference, 3)}{interval} for {_LEVELS[gain.level]}")
    verdict = joined(f"{what} for {who[0]}" if len(outcomes) > 1 else what for what, who in outcomes.items())
    best = validation.ensemble.best
    rival = "family, itself an average" if validation.ensemble.candidates[best].optional else "single model"
    text = (
        f"Against the best {rival}, {quoted(best)}, averaging {verdict}. "
        f"Its gain in log score per sample was {joined(figures)}."
    )
    tone: Tone = "caution" if "did worse" in outcomes else "good" if "did better" in outcomes else "plain"
    return Finding("Averaging", text, tone)


def _against_each(validation: Validation) -> Finding:
    """With no best model to single out, the average meets every candidate."""
    gains = validation.differences.query("model == 'average' and metric == 'log_score'")
    gains = gains[gains["against"].isin(validation.ensemble.ranked)].drop_duplicates(["level", "against"])
    sentences, worse = ["With no training data there is no best single model to compare with."], False
    if validation.metrics["subjects"].max() < FEWEST_SUBJECTS:
        return Finding("Averaging", f"{sentences[0]} So few subjects cannot show whether averaging helps.")
    for level, own in gains.groupby("level", sort=False):
        outcomes: dict[str, list[str]] = {}
        for gain in own.itertuples():
            outcome = _outcome(validation, gain.difference, gain.low, gain.high)
            outcomes.setdefault(outcome, []).append(quoted(gain.against))
        each = "; ".join(f"{what} against {joined(names)}" for what, names in outcomes.items())
        sentences.append(f"For {_LEVELS[str(level)]}, the average {each}.")
        worse |= "did worse" in outcomes
    return Finding("Averaging", " ".join(sentences), "caution" if worse else "plain")


def _outcome(validation: Validation, gain: float, low: float, high: float) -> str:
    if validation.metrics["subjects"].max() < FEWEST_SUBJECTS:
        return "cannot be judged on so few subjects"
    if abs(gain) < _NO_REAL_GAIN and max(-low, high) < 4 * _NO_REAL_GAIN:
        return "made no real difference"
    if low > 0 or gain == np.inf:
        return "did better"
    return "did worse" if high < 0 else "was not clearly better or worse"


def _flagged_rows(study: CheckedStudy) -> Iterator[Finding]:
    rows = study.average if study.validation is None else study.validation.rows
    if rows is None:
        return

    def where(flag: str) -> str:
        flagged = rows[rows[flag]].drop_duplicates("row")
        first = flagged.iloc[0]
        return f"{counted(len(flagged), 'row')}, such as ID {first['ID']} at time {first['TIME']:g}"

    if rows["multimodal"].any():
        text = (
            f"The averaged prediction is multimodal for {where('multimodal')}. Its mean may be an unlikely "
            "value there: use probabilities or quantiles."
        )
        yield Finding("Shape", text, "caution")
    if rows["rests_on_priors"].any():
        text = (
            f"Candidates that the data cannot tell apart predict very different values for "
            f"{where('rests_on_priors')}. The answer there rests on the model priors."
        )
        yield Finding("Divergence", text, "caution")


def _external_subjects(study: CheckedStudy) -> Iterator[Finding]:
    ensemble, external = study.ensemble, study.external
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
        text = "Some external subjects are training subjects. They are scored apart, in validation.csv."
        yield Finding("Overlap", text, "caution")
