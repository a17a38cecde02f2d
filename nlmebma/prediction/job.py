"""What to predict and for whom, checked once and shared by predictions, exposure and dosing."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nlmebma.arrays import Flags, Floats, Ints
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.errors import InputError
from nlmebma.files import digest
from nlmebma.prediction.moments import Moment, plain, times_of
from nlmebma.prediction.options import check_options
from nlmebma.prediction.population import Population
from nlmebma.prediction.validity import left_out, outside_valid
from nlmebma.prediction.what_if import WhatIf
from nlmebma.records.checks import check_linear_effects, check_predict
from nlmebma.records.comparison import extrapolated, extrapolation_messages, repeated_subjects
from nlmebma.records.records import Records
from nlmebma.records.refusals import listed
from nlmebma.stats.weights import log_weights

log = logging.getLogger(__name__)

MOST_CELLS = 100_000_000  # draws × rows × candidates held at once: one subject must fit
TIE = 1e-9  # times that differ by less are the same
_GROUP_CELLS = 2_000_000
_CONDITIONED_GROUPS = 2  # are this much larger, since each builds several models
_WORTH_A_GROUP = 400_000  # fewer cells do not repay building its models
_MOST_LOGGED = 5


@dataclass(frozen=True, eq=False)
class Job:
    """A checked request. `notes` collects what the user should know, as it is logged."""

    ensemble: Ensemble
    records: Records
    level: str = "new"
    _: KW_ONLY
    weights: str = "bma"
    draws: int = 4000
    as_of: Moment | None = None
    what_if: WhatIf | None = None
    seed: int | None = None
    only_valid: bool = False  # a candidate outside its `valid` ranges drops out, where another is within
    endpoint: int = 0  # the one whose exposure is asked for
    checked: bool = False  # it is part of a job that has been
    notes: dict[str, str] = field(default_factory=dict)  # each with its kind
    _told: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        if not self.checked:
            check_options(self)
            self._check_candidates()

    def _check_candidates(self) -> None:
        scored = only_samples(self.records, np.flatnonzero(self.conditioning))
        for name, candidate in self.ensemble.candidates.items():
            check_predict(candidate, scored, self.ensemble.train)
            check_linear_effects(candidate, self.records, self.ensemble.fits[name].posterior.values)

    def note(self, *notes: str, kind: str = "") -> None:
        """Tell the user, once. Of a `kind` that many subjects may share, only the first few are logged."""
        for note in notes:
            if note in self.notes:
                continue
            self.notes[note] = kind
            self._told[kind] += 1
            if not kind or self._told[kind] <= _MOST_LOGGED:
                log.warning(note)
            elif self._told[kind] == _MOST_LOGGED + 1:
                log.warning("There are more %s; see the output's columns, or its notes in Python.", kind)

    def note_rests_on_priors(self, ids: Sequence[str]) -> None:
        """Say that the model priors decide the answer for these subjects, if there are any."""
        if len(ids):
            self.note(
                f"For ID {listed(ids)}, candidates that the data cannot tell apart predict very different "
                "values (column rests_on_priors). The answer there rests on the model priors, not on "
                "evidence: read each candidate's own line."
            )

    def note_clocks(self) -> None:
        """Say what a stated time means for subjects whose clock restarts."""
        restarted = ~on_last_clock(self.records)[self.records.starts[:-1]]
        if restarted.any():
            ids = listed(np.array(self.records.ids)[restarted])
            self.note(f"The clock of ID {ids} goes back at a reset. Stated times refer to its last run.")

    def note_records(self) -> None:
        """Report extrapolation, and training subjects who are treated as unseen."""
        candidates, train = self.ensemble.candidates.values(), self.ensemble.train
        whole = np.flatnonzero(~self.dropped.any(axis=0))
        if len(whole):
            self.note(*extrapolation_messages(candidates, self.records.select(whole), train))
        for candidate, dropped in zip(candidates, self.dropped, strict=True):
            if dropped.any():
                self.note(left_out(candidate, self.records.select(np.flatnonzero(dropped))))
        if train is not None and self.level in ("new", "forecast", "individual"):
            self.note(*repeated_subjects(self.records, train))

    @cached_property
    def dropped(self) -> Flags:
        """Which (candidates, subjects) have no weight, under `only_valid`."""
        candidates = self.ensemble.candidates.values()
        if not self.only_valid:
            return np.zeros((len(candidates), self.records.n_subjects), dtype=bool)
        outside = np.array([outside_valid(candidate, self.records) for candidate in candidates])
        possible = np.isfinite(self.log_weights(*np.zeros((2, len(candidates), 1)))[0])
        return np.asarray(outside & (possible & ~outside).any(axis=0))

    @cached_property
    def extrapolated(self) -> Flags:
        """Which events have a covariate outside the range of some candidate that has not dropped out."""
        candidates, train = self.ensemble.candidates.values(), self.ensemble.train
        if not self.dropped.any():
            return extrapolated(candidates, self.records, train)
        outside = np.array([extrapolated([candidate], self.records, train) for candidate in candidates])
        return np.asarray((outside & ~self.dropped[:, self.records.events["subject"]]).any(axis=0))

    @cached_property
    def _as_of_times(self) -> Floats:
        if self.as_of is None or plain(self.as_of) == np.inf:
            return np.full(self.records.n_subjects, np.inf)
        return times_of(self.records, self.as_of, "--as-of")

    @cached_property
    def conditioning(self) -> Flags:
        """Which events are samples that predictions may be conditioned on."""
        used = self.records.is_observation & (self.level in ("forecast", "individual"))
        time, subject = (self.records.events[name].to_numpy() for name in ("TIME", "subject"))
        return used & (~on_last_clock(self.records) | (time <= self._as_of_times[subject] + TIE))

    @cached_property
    def samples_used(self) -> Ints:
        """How many of those each subject has."""
        return np.add.reduceat(self.conditioning.astype(np.int64), self.records.starts[:-1])

    @cached_property
    def changes(self) -> list[str]:
        """The what-if that applies to each subject, in words, or ""."""
        what_if = self.what_if or WhatIf()
        return [str(what_if) if what_if.applies_to(subject) else "" for subject in self.records.ids]

    @property
    def key(self) -> int:
        """The seed in force."""
        return int(self.ensemble.seed if self.seed is None else self.seed)

    @cached_property
    def _populations(self) -> dict[bool, dict[str, Population]]:
        made: dict[bool, dict[str, Population]] = {False: {}, True: {}}
        for name, candidate in self.ensemble.candidates.items():
            posterior, key = self.ensemble.fits[name].posterior, digest(self.key, candidate.fingerprint)
            made[False][name] = Population(candidate, posterior.values, posterior, key)
            if self.what_if is not None:
                made[True][name] = Population(
                    *self.what_if.apply(candidate, posterior.values), posterior, key
                )
        return made

    def populations(self, subjects: Ints) -> dict[str, Population]:
        """Each candidate's population, for one of the `groups`."""
        return self._populations[bool(self.changes[subjects[0]])]

    def alone(self, subject: int) -> "Job":
        """The same job for one of its subjects."""
        what_if = self.what_if if self.changes[subject] else None
        return replace(self, records=self.records.select([subject]), what_if=what_if, checked=True)

    def check_size(self, widths: Ints) -> Ints:
        """How many values each subject needs at once, given how many a draw of each has."""
        cells = widths * self.draws * len(self.ensemble.candidates)
        if cells.max() > MOST_CELLS:
            raise InputError(
                f"ID {self.records.ids[cells.argmax()]} needs {cells.max():,} values (rows × draws × "
                f"candidates); the limit for one subject is {MOST_CELLS:,}. Ask for fewer times or draws."
            )
        return cells

    def groups(self, widths: Ints, *, together: bool = False) -> Iterator[Ints]:
        """Consecutive subjects who can be simulated together, given how many numbers a draw of each has.

        One whom samples condition, or whose mean is wanted, has draws of their own: alone unless `together`.
        """
        cells, conditioned = self.check_size(widths), self.samples_used > 0
        alone = self.dropped.any(axis=0) | ((conditioned | (self.level == "mean")) & (not together))
        most = _GROUP_CELLS * (_CONDITIONED_GROUPS if conditioned.any() else 1)
        if (
            conditioned.any() or self.level == "mean"
        ):  # slow, so even one candidate should keep two cores busy
            most = min(most, max(cells.sum() // 2 + cells.max(), _WORTH_A_GROUP))
        first, total = 0, 0
        for subject, size in enumerate(cells):
            apart = alone[subject] or alone[first] or self.changes[subject] != self.changes[first]
            if subject > first and (apart or total + size > most):
                yield np.arange(first, subject)
                first, total = subject, 0
            total += size
        yield np.arange(first, len(cells))

    def log_weights(self, log_evidence: Floats, se: Floats) -> tuple[Floats, Floats]:
        """Unnormalised (candidates, rows) log weights and their errors, given the subject's own evidence."""
        if self.weights != "bma":
            fixed = log_weights(self.ensemble.weights_for(self.weights))
            return fixed[:, None] + np.zeros_like(se), np.zeros_like(se)
        study_se = self.ensemble.weights["log_evidence_se"].to_numpy()
        return self.ensemble.log_joint[:, None] + log_evidence, np.hypot(study_se[:, None], se)

    def labels(self, subject: Ints, *, residual: bool) -> dict[str, Any]:
        """The columns that say which target each of some subjects' lines is."""
        labels: dict[str, Any] = {"level": self.level, "residual": residual, "weighting": self.weights}
        if self.as_of is not None:
            labels["as_of"] = self._as_of_times[subject]
        if self.what_if is not None:
            labels["what_if"] = [self.changes[i] for i in subject]
        return labels


def only_samples(records: Records, positions: Ints) -> Records:
    """The same rows, with no observation except at `positions`."""
    events = records.events
    kept = np.isin(events.index, positions)
    dv, censored = np.where(kept, events["DV"], np.nan), np.where(kept, events["CENS"], 0)
    return replace(records, events=events.assign(DV=dv, CENS=censored))


def on_last_clock(records: Records) -> Flags:
    """Which events follow the last time that their subject's clock went back. Stated times refer to these."""
    time, subject = records.events["TIME"].to_numpy(), records.events["subject"].to_numpy()
    clock = np.cumsum(np.diff(time, prepend=time[0]) < 0)
    return np.asarray(clock == clock[records.starts[1:] - 1][subject])
