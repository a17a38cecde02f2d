"""Validated dosing and sampling records."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nlmebma.arrays import Flags, Floats, Ints
from nlmebma.records.calendars import Calendar
from nlmebma.records.names import is_dose
from nlmebma.records.refusals import Place, counted, labels
from nlmebma.spec.data_settings import Between
from nlmebma.spec.endpoints import Endpoint
from nlmebma.spec.expressions import columns_of, find_column, folded
from nlmebma.spec.units import Units

#: The events' columns on an added row.
NOTHING_HAPPENS = {
    "row": 0,  # no row of the file
    "EVID": 2,
    "AMT": 0.0,
    "RATE": 0.0,
    "ADDL": 0,
    "SS": 0,
    "II": 0.0,
    "DV": np.nan,
    "CENS": 0,
    "LIMIT": np.nan,
}


@dataclass(frozen=True, eq=False)
class Records:
    """One file's records in file order, each subject's rows together.

    `events` has a RangeIndex and these columns:

    ======== ===== ==========================================================================
    row      int   the row in the file, as a spreadsheet counts
    ID       str
    subject  int   0, 1, ... in order of appearance
    period   int   0, 1, ... within a subject: one more at each reset (EVID 3 or 4)
    TIME     float never decreasing within a period
    EVID     int   0 sample, 1 dose, 2 other, 3 reset, 4 reset and dose
    AMT      float 0 unless a dose; also 0 for a constant infusion at steady state
    RATE     float 0 bolus, above 0 a rate, -1 modelled rate, -2 modelled duration
    IV       bool  a dose is intravenous rather than extravascular
    ADDL, SS int
    II       float
    DV       float NaN unless the row is an observation that counts
    CENS     int   1: the value lies below DV; -1: above DV
    LIMIT    float the other end of a censored interval, or NaN
    occasion int   0, 1, ... within a subject, by first appearance; 0 when there are none
    endpoint int   only with several: the place in `endpoints` of a sample or a row to predict
    state    str   only if CMT names any: the state that a dose enters or another row empties
    ======== ===== ==========================================================================
    """

    events: pd.DataFrame
    covariates: pd.DataFrame  # every other column, filled within subjects, on the index of `events`
    source: str  # the file's name, for messages
    unit_factor: float = 1.0  # concentration = unit_factor * amount / volume
    notes: tuple[str, ...] = ()  # what was left out or inferred, with counts, worded for the user
    units: Units = field(default_factory=Units)
    endpoints: tuple[Endpoint, ...] = ()  # none when the analysis has no [endpoints]
    predictor: str | None = None  # what takes the place of TIME, if no candidate reads that
    route: str | None = None  # None when the analysis gives none, so that IV means nothing
    observations: str | None = None  # the rule that chose the samples that count
    occasions: pd.Series | None = None  # each event's occasion as the file labels it, if it does
    renamed: tuple[str, ...] = ()  # covariates that are only the file's names for other columns
    timed_infusions: bool = False  # RATE was computed from a column of durations
    measured: pd.DataFrame = field(default_factory=pd.DataFrame)  # `covariates` before filling and deriving
    derived: dict[str, str] = field(default_factory=dict)  # covariates that follow from those, TIME and AMT
    between: Between | None = None  # the rule chosen for what holds between two values
    calendars: dict[str, Calendar] = field(default_factory=dict)  # by ID, for dates or clock times

    @property
    def error_scales(self) -> Floats:
        """Each event's multiplier of the residual SD: 1, unless `events` has a column `error_scale`."""
        return np.asarray(self.events.get("error_scale", np.ones(len(self.events))))

    @cached_property
    def starts(self) -> Ints:
        """The position in `events` of each subject's first row, and then the number of rows."""
        subject = self.events["subject"].to_numpy()
        return np.append(np.flatnonzero(np.diff(subject, prepend=-1)), len(subject))

    @cached_property
    def ids(self) -> tuple[str, ...]:
        """The subjects' IDs, in order."""
        return tuple(self.events["ID"].to_numpy()[self.starts[:-1]])

    @property
    def n_subjects(self) -> int:
        """The number of subjects."""
        return len(self.starts) - 1

    @property
    def is_observation(self) -> Flags:
        """Which events are observations that count, censored ones included."""
        return self.events["DV"].notna().to_numpy()

    @property
    def is_dose(self) -> Flags:
        """Which events are dose records."""
        return is_dose(self.events).to_numpy()

    @property
    def is_predicted(self) -> Flags:
        """Which events get a prediction: all but doses and resets."""
        return self.events["EVID"].isin((0, 2)).to_numpy()

    @property
    def n_endpoints(self) -> int:
        """The number of endpoints, which is 1 where the analysis names none."""
        return len(self.endpoints) or 1

    @property
    def endpoint_index(self) -> Ints:
        """Each event's place in `endpoints`; 0 throughout if there is only one."""
        return np.asarray(self.events.get("endpoint", np.zeros(len(self.events), dtype=np.int64)))

    @cached_property
    def abscissa(self) -> Floats:
        """What each event is plotted against: its TIME, or a direct model's predictor."""
        return self.covariate(self.predictor) if self.predictor else self.events["TIME"].to_numpy()

    def row_labels(self, positions: Ints) -> dict[str, np.ndarray]:
        """The columns that a table of some events needs beside TIME: their endpoint, and any predictor."""
        names = np.array([each.name for each in self.endpoints], dtype=object)
        endpoint = {"endpoint": names[self.endpoint_index[positions]]} if len(names) > 1 else {}
        return endpoint | ({self.predictor: self.abscissa[positions]} if self.predictor else {})

    @property
    def named_states(self) -> dict[str, Flags]:
        """The rows that name each state, in upper case. A dose enters it; any other row empties it."""
        if "state" not in self.events:
            return {}
        named = np.where(self.events["row"] > 0, self.events["state"], "")
        return {state: named == state for state in sorted(set(named) - {""})}

    @property
    def summary(self) -> str:
        """The counts of subjects, observations and dose records, in words."""
        censored = np.count_nonzero(self.events["CENS"])
        return (
            f"{counted(self.n_subjects, 'subject')}, {counted(self.is_observation.sum(), 'observation')}"
            f"{f' ({censored:,} censored)' if censored else ''}, {counted(self.is_dose.sum(), 'dose record')}"
        )

    @cached_property
    def content_hash(self) -> str:
        """A hash of what the records say, whatever the file's name, format or row numbers."""
        digest = hashlib.sha256(repr(self.unit_factor).encode())
        covariates = self.covariates[sorted(self.covariates.columns)]
        if self.between is not None:
            measured = self.measured[sorted(self.measured.columns)].add_suffix(f" {self.between}")
            covariates = covariates.assign(**measured, **{self.between: 0.0})
        for name, column in [*self.events.drop(columns="row").items(), *covariates.items()]:
            if pd.api.types.is_numeric_dtype(column):
                values = column.to_numpy(dtype=float)
                content = np.where(np.isnan(values), np.inf, values + 0.0).astype("<f8").tobytes()
            else:
                content = "\0".join(labels(column)).encode()
            digest.update(f"\0{name}\0{len(content)}\0".encode() + content)
        return digest.hexdigest()

    def select(self, subjects: Sequence[int] | Ints) -> Self:
        """Return the subjects at these indices, in that order, numbered from 0."""
        chosen = np.asarray(subjects, dtype=np.int64)
        first, sizes = self.starts[:-1][chosen], np.diff(self.starts)[chosen]
        positions = np.repeat(first - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        taken = self.take(positions)
        taken.events["subject"] = np.repeat(np.arange(len(chosen)), sizes)
        return taken

    def take(self, positions: Ints) -> Self:
        """Return the events at these positions, which may repeat; the caller keeps `events` valid."""
        return replace(
            self,
            events=self.events.take(positions).reset_index(drop=True),
            covariates=self.covariates.take(positions).reset_index(drop=True),
            measured=self.measured.reindex(positions).reset_index(drop=True),
            occasions=None
            if self.occasions is None
            else self.occasions.take(positions).reset_index(drop=True),
        )

    def with_only(self, columns: Iterable[str]) -> Self:
        """Return these records with no dates, and no covariates but the named ones, in any letter case."""
        wanted = {name.upper() for name in columns}
        kept = [name for name in self.covariates if name.upper() in wanted]
        renamed = tuple(sorted(name for name in self.renamed if name in kept))
        given, derived = self.sources(kept)
        return replace(
            self,
            covariates=self.covariates[kept],
            renamed=renamed,
            measured=self.measured.filter(given),
            derived={name: self.derived[name] for name in derived},
            calendars={},
        )

    def sources(self, columns: Iterable[str]) -> tuple[list[str], list[str]]:
        """Return the file's columns behind some covariates, and the derived ones on the way, in order."""
        known = dict.fromkeys([*self.measured.columns, *self.derived, "ID", "TIME", "AMT"])

        def found(names: Iterable[str]) -> set[str]:
            return {column for name in names if (column := find_column(name, known))}

        needed, derived = found(columns), []
        for name, formula in reversed(self.derived.items()):
            if name in needed:
                needed = (needed - {name}) | found(columns_of(formula))
                derived.append(name)
        return sorted(needed), derived[::-1]

    def overwritten(self, positions: Ints, **columns: object) -> Self:
        """Return the records with new values in some columns of some events."""
        changed = {name: self.events[name].to_numpy(copy=True) for name in columns}
        for name, value in columns.items():
            changed[name][positions] = value
        return replace(self, events=self.events.assign(**changed))

    def covariate(self, expression: str) -> Floats:
        """Return a numeric expression of the covariates, TIME and ID on each event."""
        if expression not in self._numbers:
            self._numbers[expression] = Place(self.source).numbers(self._evaluate(expression)).to_numpy()
        return self._numbers[expression].copy()

    @cached_property
    def _numbers(self) -> dict[str, Floats]:
        """Expressions already evaluated: every candidate asks for the same ones."""
        return {}

    def category(self, expression: str) -> NDArray[np.object_]:
        """Return an expression's value on each event as text; the number 1.0 is "1"."""
        return labels(self._evaluate(expression))

    def has_level(self, expression: str, levels: Sequence[str]) -> Flags:
        """Flag the events on which an expression's value is one of `levels`, in any letter case."""
        return pd.Series(folded(self.category(expression))).isin(folded(levels)).to_numpy()

    def is_numeric(self, column: str) -> bool:
        """Whether a covariate's column holds only numbers and blanks."""
        cells = self.covariates[column]
        return bool(pd.to_numeric(cells, errors="coerce").count() == cells.count())

    def as_table(self) -> pd.DataFrame:
        """Return the records in NONMEM's layout, which reads back given only `route` and `units`."""
        events = self.events
        table = events[["ID", "TIME", "EVID", "AMT", "DV"]].assign(MDV=(~self.is_observation).astype(int))
        covariates = self.covariates.drop(columns=list(set(self.renamed) - {"CMT"}), errors="ignore")
        if self.route is not None:
            central = 2 if self.route == "oral" else 1
            table["CMT"] = np.where(self.is_dose & ~events["IV"], 1, central)
            for state, rows in self.named_states.items():
                named = np.where(self.is_dose, state.lower(), f"-{state.lower()}")
                table["CMT"] = np.where(rows, named, table["CMT"].astype(object))
            covariates = covariates.drop(columns="CMT", errors="ignore")
        if self.n_endpoints > 1:
            names = pd.Series(self.row_labels(np.arange(len(events)))["endpoint"])
            covariates = covariates.assign(ENDPOINT=names.where(self.is_predicted))
        return pd.concat([table, events[["RATE", "ADDL", "II", "SS", "CENS", "LIMIT"]], covariates], axis=1)

    def by_row(self, values: np.ndarray | pd.Series, name: str = "") -> pd.Series:
        """Label one value for each event with the file's rows, as `Place` takes them."""
        return pd.Series(np.asarray(values), index=self.events["row"].to_numpy(), name=name)

    def _evaluate(self, expression: str) -> pd.Series:
        place = Place(self.source)
        needed = {name.upper() for name in columns_of(expression)}
        if "DV" in needed:
            raise place.error(
                f'"{expression}" reads DV, but an outcome may not take part in its own prediction.'
            )
        lacking = needed & {"ID", "TIME"} - set(self.covariates.columns)
        frame = self.covariates.assign(**{name: self.events[name] for name in lacking})
        return place.evaluate(expression, frame.set_axis(self.events["row"].to_numpy()), "the covariate")
