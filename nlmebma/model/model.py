"""A candidate bound to records.

Shapes: S parameter tables of P `values`; for each, K points of standardised effects z, for N subjects
with d effects (those in `random`, then each occasion's of those in `iov`); R rows.
"""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from nlmebma.arrays import Flags, Floats, Ints
from nlmebma.model import stan_data
from nlmebma.model.dosing_data import dosing_data
from nlmebma.model.error_data import error_data, observation_data
from nlmebma.model.evaluator import Evaluator, Question, json_members
from nlmebma.records.between_rows import in_steps
from nlmebma.records.records import Records
from nlmebma.spec.candidate import Candidate
from nlmebma.toolchain.build import Program, build
from nlmebma.toolchain.sources import in_users_terms


class Rows(NamedTuple):
    """Each (S, K, R). Location and scale are of DV, or of log DV under lognormal error."""

    prediction: Floats
    location: Floats
    scale: Floats
    log_density: Floats  # of DV itself, censoring included; 0 where there is none


class Model:
    """Evaluates a candidate for the subjects of some records.

    Where Stan cannot evaluate a point, predictions are NaN and log densities are -inf. `window` gives,
    per subject, the positions in `records.events` of two rows between which `exposure` is measured.
    """

    def __init__(
        self, candidate: Candidate, records: Records, window: tuple[Ints, Ints] | None = None
    ) -> None:
        self.candidate = candidate
        self.records = records
        self._window = window
        events = records.events
        occasions = stan_data.subject_occasions(records)
        effects = stan_data.effects_data(candidate, occasions)
        self._steps, self._in_steps = in_steps(records, candidate)
        epochs, self._epoch = stan_data.epoch_data(candidate, self._steps)
        self._members = json_members(stan_data.table_data(candidate) | effects | epochs)

        self.n_subjects: int = records.n_subjects
        self.n_effects: int = effects["n_effects"]
        self.subject_effects: Ints = effects["n_own_effects"]  # how many of the d each subject uses
        self.complaint = ""  # the first error that a user's Stan function raised
        self._ask_about(np.flatnonzero(np.isin(events["EVID"].to_numpy(), (0, 2))))

    def _ask_about(self, rows: Ints) -> None:
        events, errors = self.records.events, self.candidate.errors
        subject = events["subject"].to_numpy()
        self.rows: Ints = rows
        self.row_subject: Ints = subject[rows]
        self.observed: Ints = rows[~np.isnan(events["DV"].to_numpy()[rows])]
        self.observed_subject: Ints = subject[self.observed]
        self.row_endpoint: Ints = self.records.endpoint_index[rows]
        #: Which of `rows` have lognormal error, so that their location and scale are of log DV.
        self.lognormal: Flags = np.array([e.model == "lognormal" for e in errors])[self.row_endpoint]

    def only(self, rows: Ints) -> "Model":
        """The same subjects, with only these of their rows predicted, and only the samples among them."""
        narrowed = copy(self)
        for name, member in vars(Model).items():
            if isinstance(member, cached_property) and name != "program":
                vars(narrowed).pop(name, None)
        narrowed._ask_about(rows)
        return narrowed

    def nu(self, values: Floats) -> Floats | None:
        """Each row's degrees of freedom, (S, R), infinite for normal tails; None if all tails are normal."""
        names, errors = self.candidate.parameter_names, self.candidate.errors
        if not any(error.nu for error in errors):
            return None
        normal = np.full(len(values), np.inf)
        by_endpoint = np.column_stack([values[:, names.index(e.nu)] if e.nu else normal for e in errors])
        return by_endpoint[:, self.row_endpoint]

    @cached_property
    def program(self) -> Program:
        """The compiled program of the candidate's structure."""
        return build(self.candidate.structure)

    def _members_for(self, rows: Ints, window: tuple[Ints, Ints] | None = None) -> str:
        at = self._in_steps
        window = window and (at[window[0]], at[window[1]])
        data = dosing_data(self.candidate.structure, self._steps, self._epoch, at[rows], window)
        data |= error_data(self.candidate, self.records, rows) | observation_data(self.records, rows)
        return f"{self._members},{json_members(data)}"

    @cached_property
    def observed_members(self) -> str:
        """Stan's data for the observations alone, as the inside of a JSON object."""
        return self._members_for(self.observed)

    @cached_property
    def _at_observed(self) -> Evaluator:
        return Evaluator(self.program.library, self.observed_members)

    @cached_property
    def _at_rows(self) -> Evaluator:
        return Evaluator(self.program.library, self._members_for(self.rows))

    @cached_property
    def _at_no_rows(self) -> Evaluator:
        return Evaluator(self.program.library, self._members_for(self.rows[:0], self._window))

    def subset(self, subjects: Sequence[int] | Ints) -> "Model":
        """The same candidate for some of the subjects. It may have fewer occasions, so fewer effects."""
        chosen = np.asarray(subjects)
        records, window = self.records.select(chosen), None
        shift = records.starts[:-1] - self.records.starts[chosen]
        if self._window is not None:
            window = (self._window[0][chosen] + shift, self._window[1][chosen] + shift)
        part = Model(self.candidate, records, window)
        return part.only(part.rows[np.isin(part.rows - shift[part.row_subject], self.rows)])

    def log_likelihood(self, values: Floats, z: Floats) -> Floats:
        """Each subject's log likelihood, (S, K, N)."""
        return self._ask(Question.LIKELIHOOD, values, z)[0]

    def residuals(self, values: Floats, z: Floats) -> tuple[Floats, Floats]:
        """The log likelihoods, and the deviance residual of each of the `observed` rows."""
        log_likelihood, residuals = self._ask(Question.RESIDUALS, values, z)
        return log_likelihood, residuals

    def simulate(self, values: Floats, z: Floats) -> Rows:
        """Predict `rows`, with the distribution of a sample at each."""
        return Rows(*self._ask(Question.ROWS, values, z))

    def subject_parameters(self, values: Floats, z: Floats) -> Floats:
        """The structure's parameters at each subject's first record, (S, K, N, parameters)."""
        (flat,) = self._ask(Question.PARAMETERS, values, z)
        return flat.reshape(*z.shape[:3], len(self.candidate.structure.parameters))

    def exposure(self, values: Floats, z: Floats, threshold: float = np.inf, endpoint: int = 0) -> Floats:
        """An endpoint's AUC, peak, trough and time above `threshold` in each window, (S, K, N, 4)."""
        (flat,) = self._ask(Question.EXPOSURE, values, z, (threshold, endpoint + 1))
        summary = flat.reshape(*z.shape[:3], 4)
        summary[np.isnan(summary[..., 0])] = np.nan
        return summary

    def law(self, values: Floats) -> tuple[Floats, Floats]:
        """Return centre (S, N, d) and cholesky (S, d, d).

        A subject's effects are cholesky @ z. Added to centre, they give the parameters on their own
        scales at the subject's first record. An occasion's centre is 0, as is that of an impossible table.
        """
        names, n, d = self.candidate.structure.parameters, self.n_subjects, self.n_effects
        count, cut = len(values), n * len(names)
        answer = self._at_observed(Question.LAW, values, np.empty((count, 1, 0)), cut + d * d)[:, 0]
        random = [names.index(name) for name in self.candidate.random]
        typical = answer[:, :cut].reshape(count, n, len(names))[..., random]
        centre = np.zeros((count, n, d))
        centre[..., : len(random)] = np.where(np.isfinite(typical), typical, 0)
        return centre, answer[:, cut:].reshape(count, d, d)

    def _parts(self, question: Question) -> tuple[Evaluator, list[tuple[int, float]]]:
        """Who answers a question; and the width of each part of the answer, with its value on failure."""
        n, impossible = self.n_subjects, -np.inf
        match question:
            case Question.LIKELIHOOD:
                return self._at_observed, [(n, impossible)]
            case Question.RESIDUALS:
                return self._at_observed, [(n, impossible), (len(self.observed), np.nan)]
            case Question.ROWS:
                return self._at_rows, [(len(self.rows), value) for value in (*[np.nan] * 3, impossible)]
        each = 4 if question == Question.EXPOSURE else len(self.candidate.structure.parameters)
        return self._at_no_rows, [(n * each, np.nan)]

    def _ask(
        self, question: Question, values: Floats, z: Floats, details: tuple[float, int] = (0, 0)
    ) -> list[Floats]:
        if z.shape != (len(values), z.shape[1], self.n_subjects, self.n_effects):
            raise ValueError(f"effects have shape {z.shape}, which does not fit the model and its values")
        evaluator, parts = self._parts(question)
        ends = list(accumulate((width for width, _ in parts), initial=0))
        try:
            answers = evaluator(question, values, z, ends[-1], details)
            return [answers[..., first:last] for first, last in pairwise(ends)]
        except RuntimeError as error:
            if not self.candidate.structure.source:
                raise
            self.complaint = self.complaint or in_users_terms(str(error), self.candidate.structure)
        # Stan cannot catch what a user's function throws, as its ODE solvers do: halve the job to find where.
        axis = next((axis for axis, size in enumerate(z.shape[:3]) if size > 1), None)
        if axis is None:
            return [np.full((1, 1, width), failed) for width, failed in parts]
        if axis == 2:
            jobs = [(one, values, z[:, :, [i], : one.n_effects]) for i, one in enumerate(self._singles)]
        else:
            tables = np.array_split(values, 2) if axis == 0 else [values, values]
            jobs = [(self, *half) for half in zip(tables, np.array_split(z, 2, axis), strict=True)]
        answered = [model._ask(question, some, points, details) for model, some, points in jobs]
        return [np.concatenate(pieces, axis=axis) for pieces in zip(*answered, strict=True)]

    @cached_property
    def _singles(self) -> list["Model"]:
        return [self.subset([i]) for i in range(self.n_subjects)]
