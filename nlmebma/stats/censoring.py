"""Observations, of which some are only known to lie beyond a limit."""

from dataclasses import dataclass

import numpy as np

from nlmebma.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Observed:
    """What is known of each row's value, and between which limits it could have been measured."""

    value: Floats  # the limit, where censored; NaN where nothing was observed
    low: Floats  # the true value lies in [low, high]
    high: Floats
    floor: Floats  # a simulated value beyond these would have been censored
    ceiling: Floats

    @classmethod
    def of(cls, dv: Floats, cens: Ints | None = None, limit: Floats | None = None) -> "Observed":
        """From the columns DV, CENS and LIMIT.

        Files state a limit on censored rows only, so a measured row takes the nearest limit in the
        file that it clears.
        """
        cens = np.zeros(len(dv), dtype=int) if cens is None else cens
        far = np.full(len(dv), np.nan) if limit is None else limit
        below, above = cens == 1, cens == -1
        floors = np.append(-np.inf, np.unique(dv[below]))
        ceilings = np.append(np.unique(dv[above]), np.inf)
        return cls(
            dv,
            np.where(below, np.fmax(far, -np.inf), dv),
            np.where(above, np.fmin(far, np.inf), dv),
            floors[np.searchsorted(floors, dv, side="right") - 1],
            ceilings[np.minimum(np.searchsorted(ceilings, dv), len(ceilings) - 1)],
        )

    def __getitem__(self, rows: Ints | Flags | slice) -> "Observed":
        return Observed(
            self.value[rows], self.low[rows], self.high[rows], self.floor[rows], self.ceiling[rows]
        )

    @property
    def censored(self) -> Flags:
        """Which rows are known only as an interval."""
        return self.low < self.high

    def as_measured(self, simulated: Floats) -> Floats:
        """Simulated values (..., rows) as the assay would report them: held at its limits."""
        return np.clip(simulated, self.floor, self.ceiling)
