"""Replicates of a study under the average, and their visual predictive check."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nlmebma.arrays import Floats, Ints
from nlmebma.assessment.rows import observed_in, replicates
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.errors import InputError
from nlmebma.prediction.stream import stream_draws
from nlmebma.records.records import Records
from nlmebma.stats.vpc import choose_bins, vpc

MOST_PANELS = 12


@dataclass(frozen=True, eq=False)
class Replicates:
    """A study's samples, simulated again. Each replicate has one candidate and one population draw."""

    records: Records
    samples: Ints  # positions in `records.events`
    simulated: Floats  # (replicates, samples)
    typical: Floats  # (samples,) the median prediction without residual error

    def vpc(
        self,
        *,
        corrected: bool = False,
        against: str = "TIME",
        by: str | None = None,
        bins: int | None = None,
    ) -> pd.DataFrame:
        """The check's statistics per `stratum` and bin; `against` and `by` are columns or expressions.

        Prediction correction divides by the typical prediction, so it leaves out the samples where
        that is not positive, and counts them in `attrs["left_out"]`.
        """
        used = self.typical > 0 if corrected else np.ones(len(self.samples), dtype=bool)
        if not used.any():
            raise InputError("Prediction correction needs positive predictions, and there are none.")
        if bins is not None and bins < 1:
            raise InputError(f"bins must be at least 1, not {bins}.")
        samples = self.records.take(self.samples)
        x, observed = samples.covariate(against), observed_in(samples)
        strata = np.full(len(x), "all") if by is None else samples.category(by)
        names = np.unique(strata[used])
        if len(names) > MOST_PANELS:
            raise InputError(f"{by} has {len(names):,} values; a check has at most {MOST_PANELS} strata.")
        tables = []
        for name in names:
            own = np.flatnonzero(used & (strata == name))
            typical = self.typical[own] if corrected else None
            table = vpc(x[own], choose_bins(x[own], bins), observed[own], self.simulated[:, own], typical)
            tables.append(table.assign(stratum=name))
        table = pd.concat(tables, ignore_index=True)
        table.attrs |= {"corrected": corrected, "left_out": int((~used).sum())}
        return table


def replicate_study(
    ensemble: Ensemble, records: Records, *, weights: str = "bma", n: int = 500
) -> Replicates:
    """Simulate a file's samples `n` times, for unseen subjects with its doses and covariates."""
    has_dv = records.is_observation
    if not has_dv.any():
        raise InputError(f"{records.source} has no observations to check the predictions against.")
    shares = ensemble.weights_for(weights).to_numpy()
    simulated, typical = [], []
    for block in stream_draws(ensemble, records, draws=n):
        own, keep = block.candidates.values(), has_dv[block.rows]
        simulated.append(replicates([draws.simulated for draws in own], shares, ensemble.seed)[:, keep])
        noiseless = replicates([draws.prediction for draws in own], shares, ensemble.seed)
        typical.append(np.median(noiseless[:, keep], axis=0))
    return Replicates(records, np.flatnonzero(has_dv), np.hstack(simulated), np.concatenate(typical))
