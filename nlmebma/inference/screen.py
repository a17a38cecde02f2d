"""A first look at a candidate: roughly its evidence and its estimates, for the price of one climb."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nlmebma.arrays import Floats
from nlmebma.inference.hopeless import refuse_impossible
from nlmebma.inference.likelihood import StudyLikelihood
from nlmebma.inference.prior_scores import log_prior
from nlmebma.inference.search import Regions, first_peaks
from nlmebma.inference.subsets.sharing import Shared
from nlmebma.spec.candidate import Candidate
from nlmebma.spec.correlations import reported_values
from nlmebma.stats.psis import effective_size, log_mean, resample, temper
from nlmebma.subjects.integral import Allotment

_DRAWS = 128  # that weigh the approximate posterior
_EXACT_DRAWS = 16  # at which each subject's approximation is corrected
_FITTING_SHARE = 0.2  # of the draws that must be effective, for a family's guess to be kept


@dataclass(frozen=True, eq=False)
class Screen:
    """It can be wrong by several log units, or by a whole mode. It decides only where work goes first."""

    log_evidence: float
    estimates: pd.DataFrame  # indexed by parameter: estimate, low and high, at the peak and 2 SDs from it
    regions: Regions
    allotment: Allotment | None = None  # its family's, if the regions are too: they need no more search
    inclusion: pd.DataFrame | None = None  # a family's: each optional effect's rough probability


def screen(likelihood: StudyLikelihood, rng: np.random.Generator, shared: Shared | None = None) -> Screen:
    """A subset takes what its family has `shared`, unless it lies too far from the rest for that to fit."""
    if shared:
        found, share = _screen_at(likelihood, shared.regions(likelihood), rng)
        if share > _FITTING_SHARE:
            return replace(found, allotment=shared.allotment)
    regions = first_peaks(likelihood)
    refuse_impossible(likelihood, regions)
    return _screen_at(likelihood, regions, rng)[0]


def _screen_at(
    likelihood: StudyLikelihood, regions: Regions, rng: np.random.Generator
) -> tuple[Screen, float]:
    """The screen, and the share of its draws that were effective."""
    likelihood.anchor_at(regions.scores, regions.memos)
    main, proposal = regions.main, regions.proposal()
    scores = proposal.draw(_DRAWS, rng)
    log_weights = rough_weights(likelihood, scores, log_prior(scores) - proposal.logpdf(scores), rng)
    around = main.scores + np.outer([0, -2, 2], np.sqrt(np.diag(main.covariance)))
    estimates = estimates_table(likelihood.model.candidate, likelihood.space.values(around))
    return Screen(float(log_mean(log_weights)), estimates, regions), effective_size(log_weights) / _DRAWS


def rough_weights(
    likelihood: StudyLikelihood, scores: Floats, log_ratio: Floats, rng: np.random.Generator
) -> Floats:
    """Draws' log weights by the approximation, all moved by its typical error."""
    rough = likelihood.approximate(scores)
    log_weights = log_ratio + rough.sum(axis=1)
    typical = resample(temper(log_weights, _EXACT_DRAWS), _EXACT_DRAWS, rng)
    # Subject by subject, since the noise of a whole study's product would bias it by half its variance.
    return log_weights + log_mean(likelihood.estimate(scores[typical], rng)[0] - rough[typical], axis=0).sum()


def estimates_table(candidate: Candidate, values: Floats) -> pd.DataFrame:
    """From three parameter tables: the estimates, their low ends and their high ends."""
    names = pd.Index(candidate.parameter_names, name="parameter")
    table = pd.DataFrame(reported_values(candidate, values).T, names, ["estimate", "low", "high"])
    return table[names.isin([row.name for row in candidate.estimated])]
