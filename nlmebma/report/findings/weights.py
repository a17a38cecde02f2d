"""Which models carry the weight, and how firm that is."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from nlmebma.averaging.ensemble import Ensemble
from nlmebma.report.checked_study import CheckedStudy
from nlmebma.report.findings.finding import Finding
from nlmebma.report.wording import joined, number, percent, probability, quoted

_CARRIES_WEIGHT = 0.05
_LARGE_SHIFT = 0.2  # in weight
_SLIGHT_ODDS, _FIRM_ODDS = 3, 10  # of the leader against its nearest rival


def weight_findings(study: CheckedStudy) -> Iterator[Finding]:
    """What the weights are, and what they rest on."""
    ensemble = study.ensemble
    yield Finding("Weights", _shares(ensemble))
    if len(ensemble.candidates) > 1 and ensemble.train is not None:
        yield _firmness(study)
    if study.provenance.starter_priors:
        text = (
            "Some priors are still the wide starter priors that nlmebma init wrote. The weights depend on "
            "them: replace them with what is known of this drug."
        )
        yield Finding("Priors", text, "caution")


def _shares(ensemble: Ensemble) -> str:
    weights = ensemble.weights["weight"][ensemble.ranked]
    if len(weights) == 1:
        if optional := ensemble.candidates[ensemble.best].optional:
            return (
                f"{quoted(ensemble.best)} is the average of {optional.count:,} models, one for each subset."
            )
        return f"There is one candidate, {quoted(ensemble.best)}, so nothing is averaged."
    named = weights.iloc[: np.clip((weights >= _CARRIES_WEIGHT).sum(), 1, 4)]
    rest = weights.iloc[len(named) :]
    shares = joined(f"{quoted(name)} ({probability(weight)})" for name, weight in named.items())
    text = f"Of {len(weights)} candidates, {shares} {'carries' if len(named) == 1 else 'carry'} "
    text += "the weight" if rest.sum() < _CARRIES_WEIGHT else "the most weight"
    if len(rest):
        others = f"{quoted(rest.index[0])} has" if len(rest) == 1 else f"the other {len(rest)} share"
        text += f"; {others} {probability(rest.sum())}"
    if np.ptp(weights) < 1e-9:
        text = f"The {len(weights)} candidates have equal weights"
    if ensemble.train is None:
        text += (
            ". With no training data there is no best single model: these are the model priors, which a "
            "forecast updates per subject"
        )
    return f"{text}."


def _firmness(study: CheckedStudy) -> Finding:
    ensemble, tables = study.ensemble, study.tables
    best, rival = ensemble.weights.loc[ensemble.best], tables["sensitivity_model_priors"].iloc[0]
    priors, subjects = (
        tables[name][tables[name]["model"] == ensemble.best]
        for name in ("sensitivity_priors", "sensitivity_subjects")
    )
    factor = rival["tipping_prior_odds"] / rival["prior_odds"] if rival["prior_odds"] else np.inf
    odds = "more than a million" if factor > 1e6 else number(factor, 3 if factor < 1.1 else 2)
    fragile = factor < _SLIGHT_ODDS or priors["leader_changes"].any() or subjects["leader_changes"].any()
    verdict = "not firm" if fragile else "firm" if factor >= _FIRM_ODDS else "moderate"
    low, high = probability(best["weight_low"]), probability(best["weight_high"])
    sentences = [
        f"The lead of {quoted(ensemble.best)} is {verdict}: {quoted(rival['model'])} would overtake it "
        f"with prior odds {odds} times as large",
        *_on_priors(priors),
        *_on_subjects(subjects),
        *([f"Monte Carlo error allows the leader {low} to {high}"] if low != high else []),
    ]
    return Finding("Firmness", " ".join(f"{each}." for each in sentences), "caution" if fragile else "plain")


def _on_priors(priors: pd.DataFrame) -> Iterator[str]:
    known, unknown = priors.dropna(subset="weight"), priors.loc[priors["weight"].isna(), "entry"].unique()
    if len(known):
        top = known.loc[known["weight_moved"].idxmax()]
        if top["weight_moved"] < 0.01:
            yield "Halving or doubling a parameter prior's spread moves less than 1% of the weight"
        else:
            yield (
                f"The parameter prior that matters most is that of {top['entry']}: "
                f"{'halving' if top['spread'] < 1 else 'doubling'} its spread moves "
                f"{probability(top['weight_moved'])} of the weight"
            ) + (f" and puts {quoted(top['leader'])} first" if top["leader_changes"] else "")
    if len(unknown):
        yield f"The effect of the prior of {joined(unknown)} could not be estimated"


def _on_subjects(subjects: pd.DataFrame) -> Iterator[str]:
    known = subjects.dropna(subset="weight").sort_values("weight_moved", ascending=False)
    deciding = known[known["leader_changes"]]
    if len(known) < 2:
        return
    if deciding.empty:
        top = known.iloc[0]
        moved = f", though ID {top['ID']} moves {percent(top['weight_moved'])} of the weight"
        yield "No one subject decides the lead" + (moved if top["weight_moved"] >= _LARGE_SHIFT else "")
    elif len(deciding) == 1:
        top = deciding.iloc[0]
        yield f"ID {top['ID']} decides it alone: without that subject {quoted(top['leader'])} leads"
    else:
        ids = joined(deciding["ID"])
        yield f"Leaving out any one of {len(deciding):,} subjects (ID {ids}) changes the leader"
