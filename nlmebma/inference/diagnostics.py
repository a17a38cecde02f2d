"""Draws as a posterior, with the diagnostics that can fail on their route."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nlmebma.arrays import Floats
from nlmebma.inference.goals import Goal
from nlmebma.inference.prior_scores import Space
from nlmebma.inference.results import Evidence, Posterior, Route
from nlmebma.inference.weighted import Sample
from nlmebma.model.sampler import CHAINS, Chains
from nlmebma.spec.candidate import Candidate
from nlmebma.spec.correlations import reported_values
from nlmebma.stats.psis import normalise, resample_in_order

LARGEST_DIVERGENT_SHARE = 0.005
#: Draws that are resampled for each effective one. This many lose under a twentieth of the weights' ESS.
_DRAWS_PER_EFFECTIVE = 4
_RESAMPLED_SHARE = 0.95


def as_posterior(
    candidate: Candidate, route: Route, chains: int, values: Floats, effects: Floats, ess: float = np.nan
) -> Posterior:
    """Name the draws."""
    names = list(candidate.varying)
    table = pd.DataFrame(
        {"ess_bulk": ess, "ess_tail": ess, "rhat": np.nan}, index=pd.Index(names, name="parameter")
    )
    columns = reported_values(candidate, values).T.reshape(len(candidate.parameters), chains, -1)
    draws = {name: columns[candidate.parameter_names.index(name)] for name in names}
    return Posterior(route, chains, values, effects, draws, table)


def from_chains(candidate: Candidate, chains: Chains) -> Posterior:
    from arviz_stats.base import array_stats  # slow to import, and predicting never needs it

    posterior = as_posterior(candidate, "nuts", CHAINS, chains.values, chains.effects)
    draws = np.array(list(posterior.draws.values()))
    with np.errstate(invalid="ignore", divide="ignore"):
        posterior.diagnostics["ess_bulk"] = array_stats.ess(draws, method="bulk")
        posterior.diagnostics["ess_tail"] = array_stats.ess(draws, method="tail", prob=0.05)
        posterior.diagnostics["rhat"] = array_stats.rhat(draws)
    stats = {name: column.reshape(CHAINS, -1) for name, column in chains.stats.items()}
    return replace(posterior, divergences=int(stats["diverging"].sum()), sample_stats=stats)


def from_sample(candidate: Candidate, space: Space, sample: Sample, rng: np.random.Generator) -> Posterior:
    """Resample. The ESS is that of the repeats, and no R-hat could fail."""
    kept = resample_in_order(normalise(sample.log_weights), int(_DRAWS_PER_EFFECTIVE * sample.ess), rng)
    ess = min(sample.ess, len(kept) ** 2 / float(np.sum(np.bincount(kept) ** 2)))
    values = space.values(sample.scores[kept])
    posterior = as_posterior(candidate, "importance", 1, values, sample.effects[kept], ess)
    return replace(posterior, log_likelihood=sample.log_likelihood[kept])


def sample_shortfall(sample: Sample, goal: Goal) -> float:
    """The factor by which weighted draws must still grow to meet the goal."""
    return max(goal.ess / _RESAMPLED_SHARE / sample.ess, (sample.se / goal.se) ** 2)


def smallest_ess(posterior: Posterior) -> pd.Series:
    """Of each parameter's bulk and tails."""
    return posterior.diagnostics[["ess_bulk", "ess_tail"]].fillna(0).min(axis=1)


def ran_out_note(posterior: Posterior, evidence: Evidence, goal: Goal) -> tuple[str, ...]:
    """What to tell the user if the budget ended before the goal was met; else nothing."""
    ess = smallest_ess(posterior).min()
    if not (evidence.se > goal.se or ess < goal.ess):
        return ()
    return (
        f"Its budget ran out at a standard error of {evidence.se:.2f}"
        + ("" if np.isnan(ess) else f" and an effective sample size of {ess:.0f}")
        + ". Narrower priors, or fewer random effects, would make it easier to fit.",
    )


def shortfall(posterior: Posterior, goal: Goal) -> str:
    """What keeps chains from being accepted, in words; empty if nothing does."""
    rhat, ess = posterior.diagnostics["rhat"].fillna(np.inf), smallest_ess(posterior)
    if rhat.max() > goal.rhat:
        return f"R-hat of {rhat.idxmax()} is {rhat.max():.3f}"
    if ess.min() < goal.ess:
        return f"the effective sample size of {ess.idxmin()} is {ess.min():.0f}"
    if posterior.divergences > LARGEST_DIVERGENT_SHARE * len(posterior.values):
        return f"{posterior.divergences} of {len(posterior.values)} transitions diverged"
    return ""
