"""Priors as they are written in the analysis file."""

import math
import re
from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import PositiveFloat

from nlmebma.errors import InputError
from nlmebma.spec.priors import FamilyName, Prior
from nlmebma.spec.suggestions import suggest
from nlmebma.spec.tables import Table, key_path, read_table, shown

#: A prior with less of its mass than this in the parameter's range was meant for something else.
_LEAST_MASS = 1e-4


class PriorTable(Table):
    """A table with a `prior` key. `lower` and `upper` cut any prior short."""

    family: ClassVar[FamilyName]
    order: ClassVar[tuple[str | float, ...]]  # the key, or the constant, that gives each argument
    half: ClassVar[bool] = False

    prior: str
    lower: float | None = None
    upper: float | None = None
    starter: bool = False  # `init` wrote it, and the user has not yet replaced it

    @property
    def arguments(self) -> tuple[float, ...]:
        """The arguments of `family`."""
        return tuple(getattr(self, key) if isinstance(key, str) else key for key in self.order)

    def __str__(self) -> str:
        bounds = ("lower", "upper")
        written = sorted(
            self.model_dump(exclude_unset=True, exclude={"prior", "starter"}).items(),
            key=lambda item: item[0] in bounds,
        )
        return f"{self.prior}({', '.join(f'{key} = {value:g}' for key, value in written)})"

    def on_range(self, lower: float, upper: float) -> Prior:
        """Return the prior, normalised on its part of a parameter's range."""
        low = max(lower, -math.inf if self.lower is None else self.lower, 0.0 if self.half else -math.inf)
        high = min(upper, math.inf if self.upper is None else self.upper)
        prior = Prior(self.family, self.arguments, low, high, str(self))
        if not (prior.lower < prior.upper and prior.mass >= _LEAST_MASS):
            raise InputError(
                f"{self} has next to no probability in this parameter's range, {lower:g} to {upper:g}. "
                "Priors describe the parameter itself, not its logarithm; check the numbers."
            )
        return prior


class _Lognormal(PriorTable):
    family = "lognormal"
    median: PositiveFloat
    log_sd: PositiveFloat

    @property
    def arguments(self) -> tuple[float, ...]:
        return math.log(self.median), self.log_sd


class _Normal(PriorTable):
    family = "normal"
    order = ("mean", "sd")
    mean: float
    sd: PositiveFloat


class _HalfNormal(PriorTable):
    family, half = "normal", True
    order = (0.0, "scale")
    scale: PositiveFloat


class _Gamma(PriorTable):
    family = "gamma"
    order = ("shape", "rate")
    shape: PositiveFloat
    rate: PositiveFloat


class _Exponential(PriorTable):
    family = "gamma"
    order = (1.0, "rate")
    rate: PositiveFloat


class _StudentT(PriorTable):
    family = "student-t"
    order = ("df", "location", "scale")
    df: PositiveFloat
    location: float
    scale: PositiveFloat


class _HalfT(PriorTable):
    family, half = "student-t", True
    order = ("df", 0.0, "scale")
    df: PositiveFloat
    scale: PositiveFloat


class _HalfCauchy(PriorTable):
    family, half = "student-t", True
    order = (1.0, 0.0, "scale")
    scale: PositiveFloat


class _Uniform(PriorTable):
    family = "beta"
    order = (1.0, 1.0)
    lower: float
    upper: float


class _Beta(PriorTable):
    family = "beta"
    order = ("a", "b")
    a: PositiveFloat
    b: PositiveFloat
    lower: float = 0.0
    upper: float = 1.0

    def on_range(self, lower: float, upper: float) -> Prior:
        if self.lower < lower or self.upper > upper:
            raise InputError(f"keep a beta's bounds within this parameter's range, {lower:g} to {upper:g}.")
        return super().on_range(lower, upper)


class LkjTable(Table):
    """The prior of a block of correlations."""

    prior: str
    eta: PositiveFloat

    def partial(self, given: int, size: int) -> Prior:
        """Return the prior of a partial correlation that is conditioned on `given` of `size` members."""
        shape = self.eta + (size - 2 - given) / 2
        return Prior("beta", (shape, shape), -1.0, 1.0, f"lkj(eta = {self.eta:g})")


_TABLES: dict[str, type[PriorTable]] = {
    "lognormal": _Lognormal,
    "normal": _Normal,
    "halfnormal": _HalfNormal,
    "gamma": _Gamma,
    "exponential": _Exponential,
    "uniform": _Uniform,
    "beta": _Beta,
    "student-t": _StudentT,
    "half-t": _HalfT,
    "halfcauchy": _HalfCauchy,
}


def _letters(name: object) -> str:
    """Reduce half-t, half_t, HalfStudentT and the like to one spelling."""
    return re.sub(r"[-_ ]|student", "", str(name).lower())


def read_prior(table: Mapping[str, Any], *place: str) -> PriorTable:
    """Validate the prior of one number, found under the keys `place`."""
    for name, model in _TABLES.items():
        if _letters(name) == _letters(table["prior"]):
            keys = [key for key, field in model.model_fields.items() if field.is_required()]
            hint = f"A {name} prior takes {' and '.join(keys[1:])}."
            hints = {key: suggest(key, keys, context=hint) for key in table}
            return read_table(model, table, *place, hints=hints)
    advice = suggest(str(table["prior"]), _TABLES)
    raise InputError(f"{key_path(*place)}: {shown(table['prior'])} is not a prior for this entry. {advice}")


def read_lkj(table: object, *place: str) -> LkjTable:
    """Validate the `correlation` entry."""
    if not isinstance(table, Mapping) or _letters(table.get("prior")) != "lkj":
        raise InputError(
            f'{key_path(*place)}: write {{ prior = "lkj", eta = 2 }}, or fix each pair: corr_CL_V = 0.6.'
        )
    return read_table(LkjTable, table, *place)
