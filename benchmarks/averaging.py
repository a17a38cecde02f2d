"""Does averaging predict better than choosing one model?

    python benchmarks/averaging.py [--studies 40] [--splits 10] [--only NAME]...

Small sparse studies are simulated, with the truth inside and outside the candidate set, and the real
studies are split at random again and again. Each is scored on subjects that no candidate was fitted to.
Errors are standard errors over the repeats. Splits of one real study share subjects, so theirs are
inflated by the correction of Nadeau and Bengio.
"""

import argparse
import logging
import time

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from nlmebma import Analysis, UntrustworthyError
from nlmebma.assessment.validate import validate
from nlmebma.averaging.ensemble import combine
from nlmebma.files import packaged
from nlmebma.inference.fit import fit_candidate
from nlmebma.records.study_data import read_study

METHODS = ["average", "stacking", "best"]
TRAINING, EXTERNAL, HOLDOUT = 12, 30, 0.5
COLUMNS = ["ID", "TIME", "AMT", "DV", "CRCL", "AGE"]


def lognormal(median: float, log_sd: float = 1) -> dict:
    return {"prior": "lognormal", "median": median, "log_sd": log_sd}


def power(on: list[str], covariate: str, reference: float, value: float | None = None) -> dict:
    exponent = {"prior": "normal", "mean": 0, "sd": 0.5} if value is None else value
    return {"on": on, "covariate": covariate, "form": "power", "reference": reference, "value": exponent}


def simulated(inside: bool, seed: int) -> Analysis:
    """Two samples after one bolus. Inside, the truth is one of the candidates, drawn from its prior."""
    rng = np.random.default_rng([inside, seed])
    exponents = rng.normal(0, 0.5, 2) * (np.eye(3)[rng.integers(3), 1:] if inside else 1)
    clearance, volume, omega, sigma = np.exp(rng.normal(np.log([3, 30, 0.25, 0.15]), 0.3))
    rows = []
    for subject in range(TRAINING + EXTERNAL):
        relative = np.exp(rng.normal(0, 0.4, 2))
        cl = clearance * np.prod(relative**exponents) * np.exp(omega * rng.normal())
        times = np.array([rng.uniform(0.5, 3), rng.uniform(8, 16)])
        curve = 100 / volume * np.exp(-cl / volume * times)
        if not inside:  # both covariates act, and there is a distribution phase
            curve += 50 / volume * np.exp(-times)
        dv = curve * np.exp(sigma * rng.normal(size=2))
        covariates = relative * [90, 50]
        rows += [(subject, 0, 100, np.nan, *covariates)]
        rows += [(subject, at, 0, value, *covariates) for at, value in zip(times, dv, strict=True)]
    spreads = {"omega": lognormal(0.25, 0.3), "sigma_log": lognormal(0.15, 0.3)}
    return Analysis(
        seed=seed,
        data={"train": pd.DataFrame(rows, columns=COLUMNS), "route": "iv", "holdout": f"ID >= {TRAINING}"},
        parameters={"CL": lognormal(3, 0.3), "V": lognormal(30, 0.3), **spreads},
        effects={"renal": power(["CL"], "CRCL", 90), "age": power(["CL"], "AGE", 50)},
        defaults={"compartments": 1, "random": ["CL"], "error": "lognormal"},
        models={"none": {}, "renal": {"effects": ["renal"]}, "age": {"effects": ["age"]}},
    )


def real(name: str, seed: int) -> Analysis:
    """Half of a study's subjects, and three forms of the effect of weight."""
    medians = {
        "phenobarbital": {"CL": 0.005, "V": 1.4},
        "theophylline": {"CL": 3, "V": 30, "KA": 1},
        "warfarin": {"CL": 0.15, "V": 8, "KA": 1},
    }[name]
    oral, weight = "KA" in medians, 1.4 if name == "phenobarbital" else 70
    spreads = {"omega": {"prior": "halfnormal", "scale": 0.5}, "sigma_add": lognormal(1.5)}
    return Analysis(
        seed=seed,
        data={"train": f"{name}.csv", "route": "oral" if oral else "iv", "holdout": HOLDOUT},
        base=packaged("data"),
        parameters={key: lognormal(median) for key, median in medians.items()} | spreads,
        effects={"size_cl": power(["CL"], "WT", weight, 0.75), "size_v": power(["V"], "WT", weight, 1)},
        defaults={"compartments": 1, "random": list(medians), "error": "additive"},
        models={"none": {}, "volume": {"effects": ["size_v"]}, "both": {"effects": ["size_cl", "size_v"]}},
    )


def score(analysis: Analysis) -> pd.DataFrame:
    train, external = read_study(analysis)
    assert external is not None
    fits = {
        name: fit_candidate(each, train, seed=analysis.seed) for name, each in analysis.candidates.items()
    }
    ensemble = combine(analysis.candidates, fits, train, analysis.seed)
    table = validate(ensemble, external, draws=1000).summary().set_index(["level", "model"])
    gain = table["log_score"].sub(table["log_score"].xs("best", level="model"), level="level")
    return table.assign(gain=gain, top_weight=ensemble.weights["weight"].max()).reset_index()


def main() -> None:
    designs = ["inside", "outside", "phenobarbital", "theophylline", "warfarin"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=40, help="simulated studies of each kind")
    parser.add_argument("--splits", type=int, default=10, help="splits of each real study")
    parser.add_argument("--only", action="append", choices=designs)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print(
        "| Design | Level | Method | 95% coverage | Log score | Gain over best |\n|---|---|---|---|---|---|"
    )
    for design in options.only or designs:
        is_real, start, tables = design in designs[2:], time.perf_counter(), []
        repeats = options.splits if is_real else options.studies
        for seed in range(1, repeats + 1):
            try:
                tables.append(score(real(design, seed) if is_real else simulated(design == "inside", seed)))
            except UntrustworthyError as error:
                print(f"{design}, seed {seed}, refused: {error}")
        table = pd.concat(tables)
        inflation = 1 / len(tables) + is_real * HOLDOUT / (1 - HOLDOUT)
        for (level, method), part in table[table["model"].isin(METHODS)].groupby(
            ["level", "model"], sort=False
        ):
            cells = (
                f"{part[column].mean():.3f} ± {np.sqrt(part[column].var() * inflation):.3f}"
                for column in ("coverage_95", "log_score", "gain")
            )
            print(f"| {design} | {level} | {method} | {' | '.join(cells)} |")
        print(
            f"{design}: {len(tables)} of {repeats}, mean top weight {table['top_weight'].mean():.2f}, "
            f"{time.perf_counter() - start:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
