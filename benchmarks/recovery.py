"""Does each model feature recover its true value? The studies are simulated without nlmebma's code.

python -m benchmarks.recovery [CASE ...]
"""

import numpy as np
import pandas as pd
from scipy import linalg, special

from benchmarks.model_fits import COEFFICIENT, SPREADS, chosen, fit, wide
from nlmebma.spec.analysis import Analysis

SEEDS = range(1, 9)


def curve(times, p, *, oral=False, lag=0.0, duration=0.0, amount=100.0):
    """Return concentrations after one dose. The compartments are central, two peripherals and a depot."""
    system = np.diag([-p["CL"] / p["V"], -1, -1, -p.get("KA", 1)])
    system[0, 3] = p.get("KA", 0)
    for i, (flow, volume) in enumerate([("Q", "VP"), ("Q2", "VP2")], start=1):
        if flow in p:
            system[0, 0] -= p[flow] / p["V"]
            system[i, 0], system[0, i], system[i, i] = (
                p[flow] / p["V"],
                p[flow] / p[volume],
                -p[flow] / p[volume],
            )
    entry = amount * np.eye(4)[3 if oral and "KA" in p else 0]
    since = np.maximum(np.asarray(times) - lag, 0)[:, None, None]
    amounts = linalg.expm(system * since) @ entry
    if duration:
        stopped = linalg.expm(system * np.maximum(since - duration, 0)) @ entry
        amounts = np.linalg.solve(system, (amounts - stopped).T).T / duration
    return amounts[:, 0] / p["V"]


def individual(truth, rng):
    """Return the true values with an independent log-normal effect for each omega."""
    return {
        name: value * np.exp(rng.normal(0, truth.get(f"omega_{name}", 0))) for name, value in truth.items()
    }


def period(times, samples, **dose):
    """Return the rows of one dose after a washout, and its samples."""
    rows = [{"TIME": 0, "EVID": 4, "AMT": 100, **dose}]
    return pd.DataFrame(rows + [{"TIME": t, "EVID": 0, "DV": y} for t, y in zip(times, samples, strict=True)])


def combined(f, truth, rng):
    return rng.normal(f, np.hypot(truth["sigma_add"], truth["sigma_prop"] * f))


def three_compartments(rng):
    truth = {"CL": 4, "V": 5, "Q": 15, "VP": 12, "Q2": 2, "VP2": 40, "omega_CL": 0.3, "omega_V": 0.3}
    truth |= {"sigma_add": 0.01, "sigma_prop": 0.08}
    times, subjects = [0.05, 0.15, 0.3, 0.6, 1, 2, 4, 8, 12, 24, 48, 96], []
    for number in range(30):
        f = curve(times, individual(truth, rng))
        subjects.append(period(times, rng.normal(f, 0.01 + 0.08 * f)).assign(ID=number))
    model = {"compartments": 3, "random": ["CL", "V"], "error": "combined-linear"}
    return truth, subjects, {"route": "iv"}, wide(CL=3, V=10, Q=10, VP=10, Q2=1, VP2=100), {}, model


def zero_order(rng):
    """An oral and an intravenous period, so that bioavailability can be told from volume."""
    truth = {"CL": 4, "V": 30, "DUR": 2.5, "LAG": 0.7, "F": 0.6, "omega_CL": 0.3, "omega_V": 0.2}
    truth |= {"sigma_add": 0.05, "sigma_prop": 0.1}
    subjects = []
    for number in range(30):
        p, times = individual(truth, rng), np.array([0.5, 1, 2, 3, 5, 9, 24]) * rng.uniform(0.8, 1.2, 7)
        fraction = special.expit(rng.normal(special.logit(0.6), 0.5))
        oral = fraction * curve(times, p, oral=True, lag=p["LAG"], duration=p["DUR"])
        for compartment, f in ((1, oral), (2, curve(times, p))):
            subjects.append(period(times, combined(f, truth, rng), CMT=compartment).assign(ID=number))
    model = {"compartments": 1, "absorption": "zero-order", "lag": True, "bioavailability": True}
    model |= {"random": ["CL", "V", "F"], "error": "combined"}
    priors = wide(CL=3, V=50, DUR=1, LAG=1) | {"F": {"prior": "beta", "a": 1, "b": 1}}
    return truth | {"omega_F": 0.5}, subjects, {"route": "oral"}, priors, {}, model


def random_lag(rng):
    truth = {"CL": 4, "V": 30, "KA": 1.5, "LAG": 0.7, "omega_CL": 0.3, "omega_LAG": 0.4}
    truth |= {"sigma_add": 0.05, "sigma_prop": 0.1}
    times, subjects = [0.5, 1, 1.5, 2, 3, 5, 9, 24], []
    for number in range(30):
        p = individual(truth, rng)
        subjects.append(
            period(times, combined(curve(times, p, oral=True, lag=p["LAG"]), truth, rng)).assign(ID=number)
        )
    model = {"compartments": 1, "lag": True, "random": ["CL", "LAG"], "error": "combined"}
    return truth, subjects, {"route": "oral"}, wide(CL=3, V=50, KA=1, LAG=1), {}, model


def covariates(rng):
    """Linear, categorical and maturation effects, correlated effects, and Student-t errors."""
    truth = {"CL": 4, "V": 30, "fat": 0.02, "gene_poor": -0.7, "gene_rapid": 0.4, "growth_half": 48}
    truth |= {
        "growth_hill": 3.4,
        "omega_CL": 0.3,
        "omega_V": 0.2,
        "corr_CL_V": 0.6,
        "sigma_log": 0.1,
        "nu": 4,
    }
    times, subjects = [0.5, 2, 5, 9, 14, 24], []
    for number in range(80):
        bmi, gene = rng.uniform(15, 40), ("normal", "poor", "rapid")[number % 3]
        weeks = np.exp(rng.uniform(np.log(25), np.log(200)))
        eta = rng.multivariate_normal([0, 0], [[0.09, 0.036], [0.036, 0.04]])
        clearance = 4 * np.exp(truth.get(f"gene_{gene}", 0) + eta[0]) * weeks**3.4 / (weeks**3.4 + 48**3.4)
        f = curve(times, {"CL": clearance, "V": 30 * (1 + 0.02 * (bmi - 25)) * np.exp(eta[1])})
        samples = f * np.exp(0.1 * rng.standard_t(4, len(times)))
        subjects.append(period(times, samples).assign(ID=number, BMI=bmi, GENE=gene, PMA=weeks))
    slope = {"prior": "uniform", "lower": -0.05, "upper": 0.05}
    levels = {"reference": "normal", "levels": ["poor", "rapid"], "value": COEFFICIENT}
    effects = {
        "fat": {"on": ["V"], "covariate": "BMI", "form": "linear", "reference": 25, "value": slope},
        "gene": {"on": ["CL"], "covariate": "GENE", "form": "categorical", **levels},
        "growth": {"on": ["CL"], "covariate": "PMA", "form": "maturation", **wide(half=40, hill=2)},
    }
    model = {"compartments": 1, "effects": list(effects), "random": ["CL", "V"], "correlated": [["CL", "V"]]}
    model |= {"error": "lognormal", "tails": "student-t"}
    priors = wide(CL=3, V=50) | {"nu": {"prior": "gamma", "shape": 2, "rate": 0.1}}
    return truth, subjects, {"route": "iv"}, priors, effects, model


def occasions(rng):
    """Four infusions for each subject: two of a modelled duration and two at a modelled rate."""
    truth = {"CL": 4, "V": 30, "DUR_IV": 1.5, "RIN_IV": 40, "omega_CL": 0.3, "omega_V": 0.2, "kappa_CL": 0.2}
    truth |= {"sigma_log": 0.1}
    times, subjects = [0.5, 1, 4, 9, 20], []
    for number in range(25):
        p = individual(truth, rng)
        for occasion, (code, duration) in enumerate([(-2, 1.5), (-1, 100 / 40)] * 2):
            f = curve(times, p | {"CL": p["CL"] * rng.lognormal(0, 0.2)}, duration=duration)
            subjects.append(
                period(times, rng.lognormal(np.log(f), 0.1), RATE=code).assign(ID=number, OCC=occasion)
            )
    model = {"compartments": 1, "duration_iv": True, "rate_iv": True, "random": ["CL", "V"], "iov": ["CL"]}
    data = {"route": "iv", "occasion": "OCC"}
    return truth, subjects, data, wide(CL=3, V=50, DUR_IV=1, RIN_IV=100), {}, model | {"error": "lognormal"}


def replicate(name, simulate, seed):
    """Simulate and fit one study, and yield each parameter's posterior beside its true value."""
    truth, subjects, data, priors, effects, model = simulate(np.random.default_rng(seed))
    data["train"] = pd.concat(subjects, ignore_index=True)
    analysis = Analysis(
        seed=seed, data=data, parameters=SPREADS | priors, effects=effects, models={name: model}
    )
    for parameter, draws in fit(analysis, name)[0].posterior.draws.items():
        low, median, high = np.quantile(draws, [0.025, 0.5, 0.975])
        true = truth[parameter]
        yield parameter, true, median, (median - true) / draws.std(), low <= true <= high


def main():
    cases = (three_compartments, zero_order, random_lag, covariates, occasions)
    for name, simulate in chosen({case.__name__: case for case in cases}).items():
        rows = [row for seed in SEEDS for row in replicate(name, simulate, seed)]
        table = pd.DataFrame(rows, columns=["parameter", "true", "median", "z", "covered"])
        print(table.groupby("parameter", sort=False).mean().round(3))
        print(
            f"95% intervals cover {table['covered'].sum()} of {len(table)}; z has SD {table['z'].std():.2f}"
        )


if __name__ == "__main__":
    main()
