"""Simulated studies for the benchmarks of optional effects: a bolus, one compartment, lognormal error."""

import numpy as np
import pandas as pd
from scipy.linalg import expm

from nlmebma.spec.analysis import Analysis

DOSE, TYPICAL, OMEGA, SIGMA = 100, {"CL": 3, "V": 30}, 0.3, 0.2
#: Of an effect's coefficient. Covariates have an SD of 1, so this is 0.4 across two SDs.
PRIOR_SD = 0.2
TIMES = np.array([0.5, 4, 12, 24])


def covariates(rng, n, count, correlation=0.5):
    """Standard normal covariates. The first goes with the second, the third with the fourth, and so on."""
    x = rng.standard_normal((n, count))
    x[:, 1::2] = correlation * x[:, : count - 1 : 2] + np.sqrt(1 - correlation**2) * x[:, 1::2]
    return x


def log_concentrations(clearance, volume):
    """At `TIMES`, along a new last axis."""
    return np.log(DOSE / volume)[..., None] - (clearance / volume)[..., None] * TIMES


def simulate(rng, x, slopes):
    """Log samples (subjects, times), given `slopes` (2, covariates) on log CL and log V."""
    logs = np.log(list(TYPICAL.values())) + x @ slopes.T + OMEGA * rng.standard_normal((len(x), 2))
    return log_concentrations(*np.exp(logs).T) + SIGMA * rng.standard_normal((len(x), len(TIMES)))


def as_frame(x, log_samples):
    """The study as a data file."""
    rows = [
        (i + 1, time, DOSE * (time == 0), dv, *x[i])
        for i, own in enumerate(np.exp(log_samples))
        for time, dv in zip([0, *TIMES], [np.nan, *own], strict=True)
    ]
    return _framed(rows)


def _framed(rows):
    return pd.DataFrame(
        rows, columns=["ID", "TIME", "AMT", "DV", *(f"X{k}" for k in range(len(rows[0]) - 4))]
    )


def effect_names(count, targets=TYPICAL):
    """In the order of `slopes.ravel()`."""
    return [f"X{k}_on_{target}" for target in targets for k in range(count)]


def analysis(frame, probability, *, families=True, sd=PRIOR_SD, typical=TYPICAL, route="iv", **model):
    """Every covariate is optional on each parameter that has a random effect."""
    defaults = {"compartments": 1, "random": list(TYPICAL), "error": "lognormal"} | model
    names = effect_names(frame.shape[1] - 4, defaults["random"])
    value = {"prior": "normal", "mean": 0, "sd": sd}
    return Analysis(
        data={"train": frame, "route": route},
        parameters={
            **{name: {"prior": "lognormal", "median": m, "log_sd": 1} for name, m in typical.items()},
            "omega": {"prior": "halfnormal", "scale": 0.5},
            "sigma_log": {"prior": "halfnormal", "scale": 0.3},
        },
        effects={
            name: {"on": [on], "covariate": column, "form": "exponential", "value": value}
            for name in names
            for column, on in [name.split("_on_")]
        },
        defaults=defaults,
        grid={"optional_effects": dict.fromkeys(names, probability), "families": families},
    )


def sparse(rng, compartments):
    """120 subjects with 2 or 3 samples, and 8 covariates that are optional on three parameters each.

    One compartment is given its dose by mouth, and two as a bolus.
    """
    typical = TYPICAL | ({"KA": 1.5} if compartments == 1 else {"VP": 60, "Q": 10})
    random, x, slopes = list(typical)[:3], covariates(rng, 120, 8, 0.8), np.zeros((3, 8))
    slopes[0, [0, 2, 4]], slopes[1, [0, 6]], slopes[2, 5] = (0.2, 0.1, 0.07), (0.15, -0.1), 0.2
    logs = x @ slopes.T + OMEGA * rng.standard_normal((len(x), 3))
    rows = []
    for i, (cl, v, third) in enumerate(np.exp(logs) * [typical[name] for name in random]):
        if compartments == 1:
            rates, start = np.array([[-cl / v, third], [0, -third]]), [0, DOSE]
        else:
            q = typical["Q"]
            rates, start = np.array([[-(cl + q) / v, q / third], [q / v, -q / third]]), [DOSE, 0]
        rows.append((i + 1, 0, DOSE, np.nan, *x[i]))
        for time in np.sort(rng.choice([0.5, 1, 2, 4, 8, 12, 24, 36], rng.integers(2, 4), replace=False)):
            level = (expm(rates * time) @ start)[0] / v
            rows.append((i + 1, time, 0, level * np.exp(SIGMA * rng.standard_normal()), *x[i]))
    model = {"compartments": compartments, "random": random}
    return analysis(_framed(rows), 0.2, typical=typical, route="oral" if compartments == 1 else "iv", **model)
