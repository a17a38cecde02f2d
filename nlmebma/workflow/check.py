"""What can be said about an analysis without fitting it."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nlmebma.arrays import Floats, Ints
from nlmebma.inference.prior_scores import Space
from nlmebma.inference.subsets.space import FamilySpace
from nlmebma.model.model import Model
from nlmebma.prediction.job import only_samples
from nlmebma.records.comparison import extrapolation_messages, repeated_subjects
from nlmebma.records.records import Records
from nlmebma.records.refusals import counted, listed
from nlmebma.records.study_data import read_study
from nlmebma.spec.analysis import Analysis
from nlmebma.spec.candidate import Candidate
from nlmebma.workflow.stray_samples import stray_samples

log = logging.getLogger(__name__)

_DRAWS = 400
#: Subjects are taken evenly from the file until they have about this many records.
_MOST_RECORDS = 500
_RANGE = (0.01, 0.5, 0.99)
#: Wide priors cover almost anything, so this large a gap from their median also counts as disagreement.
_LARGEST_RATIO = 30


@dataclass(frozen=True)
class PriorCheck:
    """A typical subject's highest sample, beside the same figure predicted from a candidate's priors."""

    observed: float
    low: float  # the central 98% of the simulations; NaN when none could be evaluated
    median: float
    high: float
    unsolved: tuple[str, ...] = ()  # the subjects that no simulation could predict

    @property
    def ratio(self) -> float:
        """The priors' median over the data's figure; NaN unless both are positive."""
        return self.median / self.observed if self.median > 0 and self.observed > 0 else np.nan

    @property
    def agrees(self) -> bool:
        """Whether the priors predict values of the data's size."""
        far = self.ratio > _LARGEST_RATIO or self.ratio < 1 / _LARGEST_RATIO
        return self.low <= self.observed <= self.high and not far


def prior_check(candidate: Candidate, records: Records, seed: int) -> PriorCheck:
    """Simulate the records' design from the candidate's priors, with normal residual error."""
    sampled = np.unique(records.events["subject"].to_numpy()[records.is_observation])
    model = Model(candidate, records.select(sampled[:: -(-len(records.events) // _MOST_RECORDS)]))
    rng = np.random.default_rng(seed)
    space = Space(candidate)
    scores = rng.standard_normal((_DRAWS, space.size))
    if candidate.optional:
        included = rng.random((_DRAWS, len(candidate.optional.names))) < candidate.optional.inclusion
        space, scores = FamilySpace(candidate), np.hstack([scores, included])
    values = space.values(scores)
    z = rng.standard_normal((_DRAWS, 1, model.n_subjects, model.n_effects))
    rows = model.simulate(values, z)
    with np.errstate(over="ignore", invalid="ignore"):  # wide priors reach absurd values
        simulated = rows.location + rows.scale * rng.standard_normal(rows.scale.shape)
        simulated = np.where(model.lognormal, np.exp(simulated), simulated)
        peaks = _peaks(simulated[:, 0, np.isin(model.rows, model.observed)], model.observed_subject)
        typical = np.median(peaks, axis=1)
    typical = typical[np.isfinite(typical)]
    low, median, high = np.quantile(typical, _RANGE) if len(typical) else np.full(3, np.nan)
    observed = _peaks(model.records.events["DV"].to_numpy()[model.observed], model.observed_subject)
    unsolved = np.asarray(model.records.ids)[~np.isfinite(peaks).any(axis=0)]
    return PriorCheck(float(np.median(observed)), low, median, high, tuple(unsolved))


def _peaks(samples: Floats, subject: Ints) -> Floats:
    """Return each subject's highest sample, along the last axis."""
    starts = np.flatnonzero(np.diff(subject, prepend=-1))
    return np.fmax.reduceat(samples, starts, axis=-1)


def findings(analysis: Analysis, *, simulate: bool = True) -> Iterator[str]:
    """Check an analysis against its data, and yield the lines of the account as they become known."""
    analysis.check_sources()
    train, external = read_study(analysis)
    for role, records in (("Training", train), ("External", external)):
        if records is not None:
            yield f"{role} data, {records.source}: {records.summary}."
            yield from (f"  {note}" for note in records.notes)
    yield from _data_warnings(analysis, train, external)
    yield f"{counted(len(analysis.candidates), 'candidate')}:"
    width = max(map(len, analysis.candidates))
    for name, candidate in analysis.candidates.items():
        yield f"  {name:<{width}}  prior {candidate.prior_probability:.3f}  estimates {_estimated(candidate)}"
    yield from analysis.notes
    if simulate:
        yield from _prior_findings(analysis, train or external, every=True)
    yield from _starter_warnings(analysis)
    yield "The analysis is valid."


def _estimated(candidate: Candidate) -> str:
    optional = candidate.optional_rows
    names = [row.name for row in candidate.estimated if row.name not in optional]
    if prior := candidate.optional:
        acts = np.isin(prior.names, [effect.name for effect in candidate.effects])
        names.append(
            f"which of {acts.sum()} effects are in (the prior expects {prior.inclusion[acts].sum():.1f})"
        )
    return ", ".join(names) or "nothing"


def warn_as_check_does(analysis: Analysis) -> None:
    """Log whatever `findings` would warn of. The programs must have been compiled, or this compiles them."""
    train, external = read_study(analysis)
    priors = "\n".join(_prior_findings(analysis, train or external, every=False))
    for warning in (*_data_warnings(analysis, train, external), priors, *_starter_warnings(analysis)):
        if warning:
            log.warning("%s", warning)


def _data_warnings(analysis: Analysis, train: Records | None, external: Records | None) -> Iterator[str]:
    for records in filter(None, (train, external)):
        yield from stray_samples(records)
    if external is not None:
        yield from extrapolation_messages(analysis.candidates.values(), external, train)
        yield from () if train is None else repeated_subjects(external, train)


def _starter_warnings(analysis: Analysis) -> Iterator[str]:
    if analysis.starter_priors:
        yield (
            f"Starter priors remain on {', '.join(analysis.starter_priors)}. Being sized from the data, "
            "they cannot reveal a wrong unit. Replace them with your own, and delete `starter = true`."
        )


def _prior_findings(analysis: Analysis, records: Records | None, *, every: bool) -> Iterator[str]:
    """Compare the priors with the data, and tell of `every` candidate or of those that disagree."""
    if records is None:
        return
    names = next(iter(analysis.candidates.values())).structure.outputs
    for endpoint in np.unique(records.endpoint_index[records.is_observation]):
        own = only_samples(records, np.flatnonzero(records.endpoint_index == endpoint))
        unit = analysis.data.endpoints[endpoint].unit if analysis.data.endpoints else None
        sample = "sample" if len(names) == 1 else f"sample of {names[endpoint]}"
        yield from _endpoint_findings(analysis, own, sample, unit or records.units.concentration, every=every)


def _gap(ratio: float) -> str:
    fold = max(ratio, 1 / ratio)
    size = f"{fold:,.1f} times" if fold >= 2 else f"{100 * abs(ratio - 1):.2g}%"
    return f"{size} too {'high' if ratio > 1 else 'low'}"


def _why_unsolved(check: PriorCheck, records: Records, sample: str) -> str:
    who = f"ID {listed(check.unsolved)}" if check.unsolved else "some subject"
    steady = "no steady state for a dose with SS, or " if (records.events["SS"] > 0).any() else ""
    return (
        f"predicts no {sample} for {who} in any of {_DRAWS} simulations. There may be {steady}"
        "a value that is not finite, such as log(0). Check the parameters, the equations and the doses."
    )


def _endpoint_findings(
    analysis: Analysis, records: Records, sample: str, unit: str | None, *, every: bool
) -> Iterator[str]:
    checks = {
        name: prior_check(candidate, records, analysis.seed)
        for name, candidate in analysis.candidates.items()
    }
    for name in [name for name, check in checks.items() if np.isnan(check.median)]:
        why = _why_unsolved(checks.pop(name), records, sample)
        yield f"{'Warning: model' if every else 'Model'} {name} {why}"
    shown = {name: check for name, check in checks.items() if every or not check.agrees}
    if not shown:
        return
    observed = f"{next(iter(checks.values())).observed:.3g} {unit or ''}".strip()
    yield f"A typical subject's highest {sample} is {observed}. The priors predict (median, central 98%):"
    width = max(map(len, shown))
    for name, check in shown.items():
        verdict = "agrees" if check.agrees else "DISAGREES"
        if not check.agrees and check.ratio > 0:
            verdict += f": {_gap(check.ratio)}"
        yield f"  {name:<{width}}  {check.median:.3g} ({check.low:.3g} to {check.high:.3g})  {verdict}"
    if all(check.agrees for check in checks.values()):
        yield "The priors predict values of the data's size."
    else:
        yield (
            f"{'Warning: the' if every else 'The'} priors do not predict values of the data's size. "
            "Check the units of the doses, samples and times (`units` under [data] converts them), then the "
            "priors and the covariates."
        )
