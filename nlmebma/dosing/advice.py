"""All that is said about one patient: the regimen, how to begin it, their levels and the next sample."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nlmebma.dosing.choice import WORTH_SAYING
from nlmebma.dosing.first_dose import FirstDose, first_dose
from nlmebma.dosing.levels import Levels
from nlmebma.dosing.next_sample import next_sample
from nlmebma.dosing.request import Request
from nlmebma.dosing.verdict import Verdict, patient_trial
from nlmebma.dosing.wording import rounded
from nlmebma.prediction.job import Job
from nlmebma.prediction.moments import dated


@dataclass(frozen=True, eq=False)
class Advice:
    """It holds no draws, so that many patients' can be kept."""

    table: pd.DataFrame
    text: str
    first: FirstDose | None = None
    levels: pd.DataFrame | None = None
    without_outliers: pd.DataFrame | None = None
    samples: pd.DataFrame | None = None


def advise(request: Request, job: Job, subject: int, levels: Levels | None, obstacle: str) -> Advice:
    """Advise on one of a job's subjects. An `obstacle` is a reason to name no regimen for anybody."""
    verdict = _verdict(request, job, subject).because(obstacle)
    trusted = not (obstacle or verdict.average["extrapolated"].any())  # the covariates
    without, doubt = None, ""
    if levels is not None:
        verdict = verdict.because(levels.drift)
        if len(levels.outliers):
            without = _verdict(request.of_subject(subject), levels.without_outliers(job, subject), 0)
            without, other_first = _begun(without.because(obstacle or levels.drift), trusted=trusted)
            verdict, doubt = _beside(verdict, without, other_first, levels)

    verdict, first = _begun(verdict, trusted=trusted)
    lines, samples = [*_in_words(verdict, first), doubt], None
    if request.next_sample and first and verdict.leader is not None and not verdict.unsound:
        trial, allowed = verdict.trial, (verdict.average["exceeds"] == "").to_numpy()
        samples = next_sample(trial, trial.regimens[verdict.leader], first, allowed)
        lines.append(_about_samples(verdict, samples))
    return Advice(
        verdict.table().assign(
            **_columns(verdict, first), outliers=0 if levels is None else len(levels.outliers)
        ),
        "\n".join(filter(None, lines)),
        first,
        None if levels is None else levels.table,
        None if without is None else without.table(),
        samples,
    )


def _verdict(request: Request, job: Job, subject: int) -> Verdict:
    trial = patient_trial(request, job, subject)
    return Verdict(job.records.ids[subject], trial.cohort.subjects, trial, trial.values)


def _begun(verdict: Verdict, *, trusted: bool) -> tuple[Verdict, FirstDose | None]:
    """Work out how the leading regimen begins. One that must wait is not the best, which is given on time."""
    if verdict.leader is None or not trusted:
        return verdict, None
    trial = verdict.trial
    may_load = verdict.chosen is not None and trial.request.window is None
    first = first_dose(trial, trial.regimens[verdict.leader], may_load=may_load)
    return (replace(verdict, hold=verdict.wording.hold(first.hold)) if first.hold else verdict), first


def _in_words(verdict: Verdict, first: FirstDose | None) -> list[str]:
    beginning = verdict.wording.first_dose(first) if first else ""
    return [line for line in (beginning, verdict.in_words()) if line]


def _beside(
    verdict: Verdict, without: Verdict, first: FirstDose | None, levels: Levels
) -> tuple[Verdict, str]:
    """Say what the outliers do to the answer, and withhold one that depends on them."""
    target, line, attained = verdict.trial.request.target, verdict.leader, without.average["p_within"]
    if line is None or without.leader is None:
        return verdict, ""
    if attained[without.leader] - attained[line] > WORTH_SAYING:
        verdict = verdict.because("the choice depends on an outlying level; check or repeat it")
    medians = (rounded(each.average["q50"][line]) for each in (without, verdict))
    return verdict, (
        f"Outlier: {levels.doubt}. Check its value, and when and from where it was drawn. Without it, "
        f"{verdict.wording.regimen(verdict.trial.regimens[line])} gives a median {target.name(target.lead)} "
        f"of {', not '.join(medians)}, and the answer is:"
        + "".join(f"\n  {each}" for each in _in_words(without, first))
    )


def _about_samples(verdict: Verdict, samples: pd.DataFrame) -> str:
    top, wording = samples.iloc[0], verdict.wording
    assert verdict.leader is not None
    return (
        f"Next level: at {wording.time(top['TIME'])}, before any dose due then. It is expected to raise the "
        f"probability of meeting the target from {top['p_now']:.0%} to {top['p_after']:.0%}"
        + f", if {wording.regimen(verdict.trial.regimens[verdict.leader])} is given meanwhile"
        * (verdict.chosen is None and verdict.trial.request.window is None)
        + "."
    )


def _columns(verdict: Verdict, first: FirstDose | None) -> dict[str, object]:
    hold, load = (first.hold, first.load) if first else (None, None)
    until = np.array([hold.until if hold else np.nan])
    stamps = dated(verdict.trial.history, np.zeros(1, dtype=np.int64), hold_until_date=until)
    return {
        "hold_until": until[0],
        **{name: stamp[0] for name, stamp in stamps.items()},
        "loading_dose": load.dose if load else np.nan,
    }
