"""Every plot, as a function that returns a matplotlib figure and leaves pyplot alone.

Those of a fit take a Study, and some a file or DataFrame after it; by default they use its external
data, or else its training data. `observed_predicted`, `npde`, `calibration` and `scores` take the
result of `study.validate`, and `attainment` that of `study.dose`.
"""

from nlmebma.report.figures.checks import calibration, npde, observed_predicted, scores, vpc
from nlmebma.report.figures.dosing import attainment
from nlmebma.report.figures.estimates import covariates, forest, prior_posterior, traces
from nlmebma.report.figures.predictions import mixture, profiles, subjects, variance
from nlmebma.report.figures.weighing import inclusion, sensitivity, weights

__all__ = [
    "attainment",
    "calibration",
    "covariates",
    "forest",
    "inclusion",
    "mixture",
    "npde",
    "observed_predicted",
    "prior_posterior",
    "profiles",
    "scores",
    "sensitivity",
    "subjects",
    "traces",
    "variance",
    "vpc",
    "weights",
]
