"""The [data] table: which files an analysis reads, and how they are laid out."""

import codecs
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    field_validator,
    model_validator,
)

from nlmebma.spec.endpoints import Endpoint
from nlmebma.spec.expressions import columns_of
from nlmebma.spec.units import Units


def _parsable(expression: str) -> str:
    columns_of(expression)
    return expression


Expression = Annotated[str, AfterValidator(_parsable)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Between = Literal["next", "previous", "linear"]


class DataSettings(BaseModel):
    """The layout of every file that an analysis reads; `keep` and `holdout` apply to `train` only."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    train: Path | None = None
    external: Path | None = None
    route: Literal["oral", "iv"] | None = None  # None only for data without doses
    units: Units = Units()

    # From a file to cells.
    names: tuple[str, ...] = ()  # of the columns, for a file with no header
    sheet: str | None = None
    encoding: str | None = None  # None: UTF-8, UTF-16 or Windows-1252
    decimal: Literal[".", ","] | None = None
    thousands: Literal[".", ","] | None = None
    comment: str | None = None  # rows that start with it are skipped, and no others; "@" is any letter
    missing: tuple[str | Number, ...] = ()  # further codes for a missing value
    date_order: Literal["ymd", "dmy", "mdy", "ydm"] | None = None
    time_format: Literal["elapsed", "hours", "hhmm"] | None = None  # what a TIME with no colon is

    # From cells to standard columns.
    columns: dict[str, str] = {}  # our name = the file's name
    aliases: dict[str, str] = {}  # the same, for a name that only some files have
    drop: tuple[str, ...] = ()
    ordinary: tuple[str, ...] = ()  # columns that are only covariates, whatever they look like
    derive: dict[str, Expression | Number] = {}
    keep: Expression | None = None
    levels: dict[str, tuple[str, ...]] = {}  # the values that a text column may have

    # From standard columns to records.
    dose: Expression | Number | None = None  # one dose at time 0, for a file with no dose rows
    dose_and_sample: Literal["sample-first", "dose-first", "dose-only", "sample-only"] | None = None
    duplicate_doses: StrictBool = False  # identical doses at one time are meant
    states: dict[str, str] = {}  # a value of CMT = the state that it stands for
    endpoint: Expression | None = None
    predictor: str | None = None  # the column that a direct model is plotted against, in place of TIME
    observations: Expression | None = None
    blq: Expression | None = None
    lloq: Expression | Number | None = None
    blq_mdv: Literal["censor", "omit"] | None = None  # what becomes of BLQ rows marked MDV 1
    occasion: Expression | None = None
    covariates: Between | None = None  # what holds between two values of a covariate
    holdout: Expression | Number | None = None

    # What the rest of the analysis implies. These are not keys of [data].
    endpoints: tuple[Endpoint, ...] = Field(default=(), exclude=True)
    timeless: bool = Field(default=False, exclude=True)  # no candidate needs TIME
    independent_rows: bool = Field(default=False, exclude=True)  # nor subjects
    modelled: tuple[str, ...] = Field(default=(), exclude=True)  # columns that candidates read, in capitals

    @property
    def flags_read(self) -> tuple[str, ...]:
        """The columns read by the keys that choose samples, censor them or leave them out."""
        chosen = (self.derive.get(name) for name in self.derive if name.upper() in ("MDV", "CENS", "EVID"))
        return columns_of(self.keep, self.observations, self.blq, *chosen)

    @property
    def columns_read(self) -> tuple[str, ...]:
        """The columns read by the keys that compute something for the records."""
        return columns_of(*self.derive.values(), self.dose, self.blq, self.lloq, self.occasion, self.endpoint)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(codecs.lookup(encoding or "utf-8").name)
        except LookupError:
            raise ValueError(
                f"'{encoding}' is not a text encoding. Use one such as cp1252 or utf-16"
            ) from None
        return encoding

    @field_validator("dose", "lloq")
    @classmethod
    def _positive(cls, value: str | float | None) -> str | float | None:
        if isinstance(value, float) and value <= 0:
            raise ValueError(f"it must be above zero, found {value:g}")
        return value

    @field_validator("holdout")
    @classmethod
    def _share(cls, value: str | float | None) -> str | float | None:
        if isinstance(value, float) and not 0 < value < 1:
            raise ValueError(f"a share of the subjects lies between 0 and 1, as in 0.25; found {value:g}")
        return value

    @model_validator(mode="after")
    def _one_external_set(self) -> Self:
        if self.holdout is not None and self.external is not None:
            raise ValueError("holdout and external both give the external subjects. Remove one of them")
        return self
