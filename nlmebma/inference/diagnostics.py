"""Draws as a posterior, and the standard that it must meet."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from nlmebma.arrays import Floats
from nlmebma.inference.results import Posterior, Route
from nlmebma.model.sampler import CHAINS
from nlmebma.spec.candidate import Candidate
from nlmebma.spec.correlations import reported_values

LARGEST_RHAT = 1.01
SMALLEST_ESS = 400
LARGEST_DIVERGENT_SHARE = 0.005


def as_posterior(
    candidate: Candidate,
    route: Route,
    values: Floats,
    effects: Floats,
    *,
    divergences: int = 0,
    most_ess: float = np.inf,
) -> Posterior:
    """Name and diagnose draws. Resampled ones pass their weights' effective size as `most_ess`."""
    names = [parameter.name for parameter in candidate.estimated]
    table = pd.DataFrame(index=pd.Index(names, name="parameter"), columns=["ess_bulk", "ess_tail", "rhat"])
    if not names:
        return Posterior(route, 1, values, effects, {}, table.astype(float))
    columns = [candidate.parameter_names.index(name) for name in names]
    draws = reported_values(candidate, values)[:, columns].T.reshape(len(names), CHAINS, -1)
    with np.errstate(invalid="ignore", divide="ignore"):
        table["ess_bulk"] = np.minimum(array_stats.ess(draws, method="bulk"), most_ess)
        table["ess_tail"] = np.minimum(array_stats.ess(draws, method="tail", prob=0.05), most_ess)
        table["rhat"] = array_stats.rhat(draws)
    return Posterior(route, CHAINS, values, effects, dict(zip(names, draws, strict=True)), table, divergences)


def shortfall(posterior: Posterior) -> str:
    """What keeps a posterior from being accepted, in words; empty if nothing does."""
    table = posterior.diagnostics
    rhat, ess = table["rhat"].fillna(np.inf), table[["ess_bulk", "ess_tail"]].fillna(0).min(axis=1)
    if rhat.max() > LARGEST_RHAT:
        return f"R-hat of {rhat.idxmax()} is {rhat.max():.3f}"
    if ess.min() < SMALLEST_ESS:
        return f"the effective sample size of {ess.idxmin()} is {ess.min():.0f}"
    if posterior.divergences > LARGEST_DIVERGENT_SHARE * len(posterior.values):
        return f"{posterior.divergences} of {len(posterior.values)} transitions diverged"
    return ""
