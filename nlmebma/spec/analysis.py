"""An analysis: the data's layout and the candidates, from a TOML file or from Python."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import Field, NonNegativeInt

from nlmebma.errors import InputError
from nlmebma.spec.candidate import Candidate
from nlmebma.spec.candidate_set import build_candidates
from nlmebma.spec.choices import SEED_HINT, Choices
from nlmebma.spec.cluster_settings import ClusterSettings
from nlmebma.spec.copies import (
    COPY_NAME,
    DATA_ROLES,
    Locate,
    among_copies,
    copy_name,
    relative_to,
    without_absolute_paths,
)
from nlmebma.spec.data_settings import DataSettings
from nlmebma.spec.dosing_settings import DosingSettings
from nlmebma.spec.endpoints import read_endpoints
from nlmebma.spec.expressions import columns_of
from nlmebma.spec.grid import read_grid
from nlmebma.spec.implied import with_implied
from nlmebma.spec.prior_tables import PriorTable
from nlmebma.spec.report_settings import ReportSettings
from nlmebma.spec.resolve import Declarations
from nlmebma.spec.structures import read_structure
from nlmebma.spec.tables import Table, located, read_table
from nlmebma.spec.text_files import read_text
from nlmebma.spec.toml_text import parse_toml, toml_text

MAX_STRUCTURES = 20

_HINTS = {
    **{key: f"`{key}` belongs under [data]." for key in DataSettings.model_fields},
    **{key: f"`{key}` belongs under [defaults] or [models.NAME]." for key in Choices.model_fields},
    "priors": "Priors belong under [parameters].",
}


class _Document(Table):
    seed: NonNegativeInt = 1
    precision: Annotated[float, Field(ge=0.002, le=1)] | None = None
    data: dict[str, Any] = {}
    endpoints: dict[str, Any] = {}
    parameters: dict[str, Any] = {}
    effects: dict[str, Any] = {}
    structures: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    models: dict[str, Any] = {}
    grid: dict[str, Any] = {}
    dosing: dict[str, Any] = {}
    cluster: dict[str, Any] = {}
    report: dict[str, Any] = {}


class Analysis:
    """A validated analysis. The tables of the analysis file are given as a mapping or as keywords.

    `train` and `external` under `data` may be DataFrames. Paths are relative to `base`.

        Analysis(
            data={"train": frame, "route": "iv"},
            parameters={"CL": {"prior": "lognormal", "median": 3, "log_sd": 1}, ...},
            models={"one": {"compartments": 1, "random": ["CL"], "error": "combined"}},
        )
    """

    text: str  # as TOML
    source: str  # the file's name, for messages
    seed: int
    precision: float | None  # the standard error that every candidate's log evidence must reach
    data: DataSettings
    dosing: DosingSettings
    cluster: ClusterSettings
    report: ReportSettings
    candidates: dict[str, Candidate]  # their prior probabilities sum to 1
    notes: tuple[str, ...]  # what was written and not used, worded for the user
    starter_priors: tuple[str, ...]  # the entries whose priors are still as `init` wrote them

    def __init__(
        self, tables: Mapping[str, Any] | None = None, *, base: str | Path = ".", **keywords: Any
    ) -> None:
        if not isinstance(tables, Mapping | None):
            raise InputError("Analysis takes tables. To read a file, use Analysis.from_file(path).")
        document = {**(tables or {}), **keywords}
        frames = {}
        if isinstance(data := document.get("data"), Mapping):
            frames = {
                role: data[role].copy() for role in DATA_ROLES if isinstance(data.get(role), pd.DataFrame)
            }
            document["data"] = {**data, **{role: f"{role}.csv" for role in frames}}
        with located("Analysis"):
            text = toml_text(document)
        self._read(text, "Analysis", relative_to(Path(base)), frames, None)

    @classmethod
    def from_file(cls, path: str | Path) -> "Analysis":
        """Read an analysis file. Its paths are relative to its own folder."""
        return cls._from_text(Path(path), relative_to(Path(path).parent))

    @classmethod
    def from_copies(cls, folder: Path, *, records_stored: bool = True) -> "Analysis":
        """Read an analysis from the folder that holds its `copies`, and its records or its data files."""
        folder = folder.absolute()
        return cls._from_text(folder / COPY_NAME, among_copies(folder, records_stored=records_stored))

    @property
    def train(self) -> Path | pd.DataFrame | None:
        """The training data."""
        return self._frames.get("train", self.data.train)

    @property
    def external(self) -> Path | pd.DataFrame | None:
        """The external data."""
        return self._frames.get("external", self.data.external)

    @property
    def files(self) -> list[Path]:
        """The analysis file, if there is one, and the files that it names."""
        named = (path for role, (_, path) in self._files.items() if role not in self._frames)
        return [*([self._path] if self._path else []), *named]

    @property
    def columns(self) -> tuple[str, ...]:
        """The covariates that the analysis reads, or asks to have shown."""
        ranges = (name for candidate in self.candidates.values() for name, _, _ in candidate.valid)
        return (
            *(name for candidate in self.candidates.values() for name in candidate.columns),
            *columns_of(*ranges, *self.data.derive.values(), self.data.holdout),
            *self.data.levels,
            *self.report.columns,
        )

    def copies(self) -> dict[str, bytes]:
        """Return the analysis file, with no absolute path, and its Stan files, for `from_copies`."""
        names = {role: name for role, (name, _) in self._files.items()}
        # A Stan file is copied as it was read, whatever has happened to it since.
        stan = {copy_name(role, names[role]): text.encode() for role, text in self._sources.items() if text}
        return {COPY_NAME: without_absolute_paths(self.text, names.values()).encode()} | stan

    def check_sources(self) -> None:
        """Refuse to weigh a fixed candidate on training data unless it says where its values came from."""
        if self.train is None or len(self.candidates) == 1:
            return
        for name, candidate in self.candidates.items():
            if not (candidate.estimated or candidate.source):
                raise InputError(
                    f"{self.source}: {name} has every parameter fixed, and competes on the training data. "
                    'Say which other data its values came from, as in source = "the phase 1 study", in its '
                    "table. Estimates from these same data cannot compete: they were chosen to fit them, "
                    "and pay nothing for their uncertainty, so they would win falsely. If that is what they "
                    "are, give the parameters priors instead."
                )

    def with_seed(self, seed: int) -> "Analysis":
        """Return this analysis with another seed. Its text stays as it was written."""
        changed = copy.copy(self)
        changed.seed = read_table(_Document, {"seed": seed}).seed
        return changed

    def __repr__(self) -> str:
        return f"<Analysis {self.source}: {', '.join(self.candidates)}>"

    @classmethod
    def _from_text(cls, path: Path, locate: Locate) -> "Analysis":
        analysis = cls.__new__(cls)
        analysis._read(read_text(path), str(path), locate, {}, path)
        return analysis

    def _read(
        self, text: str, source: str, locate: Locate, frames: dict[str, pd.DataFrame], path: Path | None
    ) -> None:
        self.text, self.source, self._frames, self._path = text, source, frames, path
        self._files: dict[str, tuple[str, Path]] = {}

        def find(role: str, name: str) -> Path:
            if not name.isprintable():
                raise InputError(f'{name!r} is not a path. In "double quotes", write / in place of \\.')
            self._files[role] = name, locate(role, name)
            return self._files[role][1]

        with located(source):
            document = read_table(_Document, parse_toml(text), hints=_HINTS)
            self.seed, self.precision = document.seed, document.precision
            self.dosing = read_table(DosingSettings, document.dosing, "dosing")
            self.cluster = read_table(ClusterSettings, document.cluster, "cluster")
            self.report = read_table(ReportSettings, document.report, "report")
            self.data = _data_settings({"data": document.data, "endpoints": document.endpoints}, find)
            if len(document.structures) > MAX_STRUCTURES:
                raise InputError(f"structures: the limit is {MAX_STRUCTURES}, since each is compiled.")
            structures = {
                name: read_structure(name, table, partial(find, f"structures/{name}"))
                for name, table in document.structures.items()
            }
            self._sources = {f"structures/{name}": structure.source for name, structure in structures.items()}
            declared = Declarations(self.data, structures, document.effects, document.parameters)
            built = build_candidates(declared, document.defaults, document.models, read_grid(document.grid))
            self.candidates, self.notes = built.candidates, built.notes
            self.data = with_implied(self.data, self.candidates.values())
            untouched = (e.key for e in built.used if isinstance(e.value, PriorTable) and e.value.starter)
            self.starter_priors = tuple(dict.fromkeys(untouched))
            self._check_training_data()

    def _check_training_data(self) -> None:
        for name, candidate in self.candidates.items():
            if self.train is None and candidate.varying:
                unknown = ", ".join(row.name for row in candidate.estimated) or "which effects are in"
                other = "fix every parameter" if candidate.estimated else "use a grid that needs no families"
                raise InputError(
                    f"{name} estimates {unknown}. That needs data: "
                    f'under [data], write train = "FILE", or {other}.'
                )


def read_data_settings(path: Path) -> DataSettings:
    """Return only the [data] table of an analysis file, whose other tables may be unfinished."""
    text = read_text(path)
    with suppress(InputError):  # when they are finished, they say more
        return Analysis.from_file(path).data
    with located(str(path)):
        return _data_settings(parse_toml(text), relative_to(path.parent))


def _data_settings(document: dict[str, Any], locate: Locate) -> DataSettings:
    table = document.get("data", {})
    data = read_table(DataSettings, table, "data", hints=SEED_HINT)
    for key in table:
        if DataSettings.model_fields[key].exclude:
            advice = " [endpoints] is a table of its own." if key == "endpoints" else ""
            raise InputError(f"data.{key}: unknown key.{advice}")
    data = data.model_copy(update={"endpoints": read_endpoints(document.get("endpoints", {}), data.endpoint)})
    return data.model_copy(update={role: locate(role, table[role]) for role in DATA_ROLES if role in table})
