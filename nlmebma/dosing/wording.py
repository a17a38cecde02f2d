"""Advice for one patient, in words."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from nlmebma.dosing.endpoints import endpoint_column
from nlmebma.dosing.first_dose import FirstDose, Hold
from nlmebma.dosing.regimens import Regimen
from nlmebma.dosing.trial import Trial
from nlmebma.prediction.moments import dated


def rounded(value: float) -> str:
    """To three significant digits, with no exponent. Trailing zeros stay, since they are significant."""
    return format(Decimal(f"{value:.2e}"), "f") if value and np.isfinite(value) else f"{value:g}"


@dataclass(frozen=True)
class Wording:
    """Amounts and times in the units and on the calendar of a trial's first subject."""

    trial: Trial
    per_kg: bool = False  # whether a regimen's dose is

    def _with_unit(self, number: str, kind: str) -> str:
        return f"{number} {getattr(self.trial.history.units, kind) or ''}".strip()

    def time(self, time: float) -> str:
        """A moment."""
        stamps = dated(self.trial.history, np.zeros(1, dtype=np.int64), date=np.array([time]))
        return stamps["date"][0] if stamps and stamps["date"][0] else f"time {time:.5g}"

    def given(self, dose: float, infusion: float) -> str:
        """One dose."""
        route = "iv" if self.trial.request.iv else "oral"
        how = f"over {self._with_unit(f'{float(rounded(infusion)):g}', 'time')}" if infusion else route
        return f"{self._with_unit(f'{dose:.10g}', 'amount')}{' per kg' * self.per_kg} {how}"

    def regimen(self, regimen: Regimen) -> str:
        """A regimen."""
        count = self.trial.request.count
        every = self._with_unit(f"{regimen.interval:g}", "time")
        return f"{self.given(regimen.dose, regimen.infusion)} every {every}" + (
            f" × {count}" if count else ""
        )

    def target(self) -> str:
        """The target, and when it holds."""
        request, job = self.trial.request, self.trial.cohort.job
        target = ": ".join([*endpoint_column(job.records, job.endpoint).values(), str(request.target)])
        if request.window is None:
            return f"{target} at steady state"
        start, end = map(self.time, request.window[self.trial.cohort.subjects[0]])
        since = "" if list(request.target.ranges) == ["cumulative_auc"] else f" from {start}"
        return f"{target}{since} to {end.removeprefix('time ') if since else end}"

    def hold(self, hold: Hold) -> str:
        """A hold, as the reason why no regimen is to be given now."""
        level = self._with_unit(f"{hold.level:g}", "concentration")
        return f"hold all doses until the level has fallen to {level}, at about {self.time(hold.until)}"

    def first_dose(self, first: FirstDose) -> str:
        """What to do now, if that is anything but to begin."""
        if hold := first.hold:
            wait = self._with_unit(f"{hold.until - first.due:.3g}", "time")
            until, earliest, latest = map(self.time, (hold.until, hold.earliest, hold.latest))
            span = f"{earliest} to {latest if hold.latest < np.inf else 'much later'}".replace("time ", "")
            return (
                f"Hold: give no dose at {self.time(first.due)}. Wait until the level has fallen to "
                f"{self._with_unit(f'{hold.level:g}', 'concentration')}, which is expected {wait} later, at "
                f"{until} (95% interval {span}). Measure it before restarting."
            )
        if load := first.load:
            return (
                f"Loading dose: give {self.given(load.dose, load.infusion)} at {self.time(first.due)}, "
                "in place of the regimen's first. The first interval then meets the target with "
                f"probability {load.p_with:.0%}, against {load.p_without:.0%}."
            )
        return ""
