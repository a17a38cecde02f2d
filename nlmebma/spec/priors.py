"""Proper priors, normalised on their parameter's range, and their maps to standard normal scores."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from nlmebma.arrays import Floats
from nlmebma.spec.families import FAMILIES

FamilyName = Literal["lognormal", "normal", "gamma", "student-t", "beta"]

#: Normal tail probabilities underflow just beyond this score.
_LARGEST_SCORE = 37.0
#: Within this share of the mass that a bound cuts off, differences of CDFs have lost half their
#: digits, and the density is as good as constant.
_NEAR_BOUND = 1e-8


@dataclass(frozen=True)
class _Tail:
    """One end of the range. `sign` points inwards from the bound."""

    sign: int
    bound: float
    cut: float  # the untruncated probability beyond the bound


@dataclass(frozen=True)
class Prior:
    """A distribution cut to [lower, upper] and normalised there.

    The `arguments` are, by family: lognormal (log median, log_sd); normal (mean, sd); gamma
    (shape, rate); student-t (df, location, scale); beta (a, b), stretched over the range.
    """

    family: FamilyName
    arguments: tuple[float, ...]
    lower: float = -np.inf
    upper: float = np.inf
    text: str = field(default="", compare=False)  # as the user wrote it

    def __post_init__(self) -> None:
        if self.family in ("lognormal", "gamma") and self.lower < 0:
            object.__setattr__(self, "lower", 0.0)

    def __str__(self) -> str:
        return self.text or f"{self.family}({', '.join(f'{value:g}' for value in self.arguments)})"

    @cached_property
    def mass(self) -> float:
        """The untruncated family's probability of the range."""
        return 1 - sum(tail.cut for tail in self._tails)

    @property
    def log_mass(self) -> float:
        """The log of `mass`: what normalising subtracts from the family's log density."""
        return float(np.log(self.mass))

    def logpdf(self, x: ArrayLike) -> Floats:
        """Return the normalised log density, which is -inf outside the range."""
        x = np.asarray(x, dtype=float)
        inside = (x >= self.lower) & (x <= self.upper) & np.isfinite(x)
        return np.where(inside, self._call("logpdf", x) - self.log_mass, -np.inf)

    def to_score(self, x: ArrayLike) -> Floats:
        """Return Φ⁻¹(CDF(x)), which is standard normal when x follows the prior."""
        x = np.clip(np.asarray(x, dtype=float), self.lower, self.upper)
        if self._is_whole_gaussian:
            mean, sd = self.arguments
            with np.errstate(divide="ignore"):
                return ((np.log(x) if self.family == "lognormal" else x) - mean) / sd
        below = x < self._median
        score = np.empty_like(x)
        for tail, side in zip(self._tails, (below, ~below), strict=True):
            score[side] = tail.sign * special.ndtri(self._mass_to(x[side], tail) / self.mass)
        return score

    def from_score(self, u: ArrayLike) -> Floats:
        """Invert `to_score`. Values stay strictly inside the range, however large the score."""
        u = np.asarray(u, dtype=float)
        if self._is_whole_gaussian:
            mean, sd = self.arguments
            x = mean + sd * u
            return np.exp(np.clip(x, -700, 700)) if self.family == "lognormal" else x
        masses = self.mass * special.ndtr(-np.minimum(np.abs(u), _LARGEST_SCORE))
        below = u < 0
        x = np.empty_like(u)
        for tail, side in zip(self._tails, (below, ~below), strict=True):
            x[side] = self._value_at(masses[side], tail)
        return np.clip(x, np.nextafter(self.lower, np.inf), np.nextafter(self.upper, -np.inf))

    def with_spread(self, factor: float) -> "Prior | None":
        """Return this prior with its SD or scale multiplied by `factor`, on the same range.

        None stands for a spread that cannot be changed: a uniform's, or a beta's that would
        have to pile up at its bounds.
        """
        arguments: tuple[float, ...]
        if self.family == "beta":
            a, b = self.arguments
            ratio = ((a + b + 1) / factor**2 - 1) / (a + b)
            if a == b == 1 or min(a, b) * ratio < min(a, b, 1):
                return None
            arguments = (a * ratio, b * ratio)
        elif self.family == "gamma":
            shape, rate = self.arguments  # an exponential stays one; other gammas keep their mean
            arguments = (1.0, rate / factor) if shape == 1 else (shape / factor**2, rate / factor**2)
        else:
            arguments = (*self.arguments[:-1], self.arguments[-1] * factor)
        changed = replace(self, arguments=arguments, text=f"{self}, spread × {factor:g}")
        return changed if changed.mass > 1e-12 else None

    @property
    def _is_whole_gaussian(self) -> bool:
        support = {"normal": -np.inf, "lognormal": 0.0}.get(self.family)
        return self.lower == support and self.upper == np.inf

    @cached_property
    def _tails(self) -> tuple[_Tail, _Tail]:
        return (
            _Tail(1, self.lower, float(self._call("cdf", self.lower))),
            _Tail(-1, self.upper, float(self._call("sf", self.upper))),
        )

    @cached_property
    def _density_at(self) -> dict[_Tail, float]:
        """The untruncated density at each bound that cuts something off."""
        with np.errstate(over="ignore"):
            return {tail: float(np.exp(self._call("logpdf", tail.bound))) for tail in self._tails if tail.cut}

    @cached_property
    def _median(self) -> float:
        return float(self.from_score(0.0))

    def _call(self, function: str, x: ArrayLike) -> Floats:
        stretch = (self.lower, self.upper) if self.family == "beta" else ()
        with np.errstate(all="ignore"):
            return getattr(FAMILIES[self.family], function)(np.asarray(x), *self.arguments, *stretch)

    def _mass_to(self, x: Floats, tail: _Tail) -> Floats:
        """Return the untruncated probability between a tail's bound and x."""
        masses = self._call("cdf" if tail.sign > 0 else "sf", x) - tail.cut
        if not tail.cut:
            return masses
        return np.where(
            masses < _NEAR_BOUND * tail.cut, np.abs(x - tail.bound) * self._density_at[tail], masses
        )

    def _value_at(self, masses: Floats, tail: _Tail) -> Floats:
        """Invert `_mass_to`."""
        x = self._call("ppf" if tail.sign > 0 else "isf", tail.cut + masses)
        if (near := masses < _NEAR_BOUND * tail.cut).any():
            x[near] = tail.bound + tail.sign * masses[near] / self._density_at[tail]
        return x
