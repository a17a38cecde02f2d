"""What the benchmarks of model features share: wide priors, one timed fit, and a choice of cases."""

import sys

from nlmebma.inference.fit import fit_candidate
from nlmebma.records.study_data import read_study

SPREADS = {
    "omega": {"prior": "halfnormal", "scale": 1},
    "kappa": {"prior": "halfnormal", "scale": 0.5},
    "correlation": {"prior": "lkj", "eta": 1},
    "sigma_add": {"prior": "halfnormal", "scale": 1},
    "sigma_prop": {"prior": "halfnormal", "scale": 0.5},
    "sigma_log": {"prior": "halfnormal", "scale": 0.5},
}
COEFFICIENT = {"prior": "normal", "mean": 0, "sd": 1}


def wide(**medians):
    """Return lognormal priors that span a factor of seven either way."""
    return {name: {"prior": "lognormal", "median": median, "log_sd": 1} for name, median in medians.items()}


def fit(analysis, name):
    """Fit one candidate, print its cost and evidence, and return the fit with the training records."""
    train, _ = read_study(analysis)
    result = fit_candidate(analysis.candidates[name], train, seed=analysis.seed)
    seconds = result.timings["cpu_seconds"].sum()
    print(
        f"\n{name}: {train.summary}; {result.posterior.route}, {seconds:.0f} CPU s; "
        f"log evidence {result.evidence.log_evidence:.3f} ± {result.evidence.se:.3f}",
        flush=True,
    )
    return result, train


def chosen(cases):
    """Return the cases named on the command line, or all of them."""
    return {name: cases[name] for name in sys.argv[1:] or cases}
