"""Time predictions, exposure and dosing, with each command's peak memory.

    python -m benchmarks.predictions [FOLDER] [--quick]
    python -m benchmarks.predictions [FOLDER] --beside CHECKOUT [--only STUDY ...]
    python -m benchmarks.predictions [FOLDER] --cores

FOLDER keeps the fits for the next run. --quick leaves out the 10,000 subjects. --beside compares CPU time and
Monte Carlo error with a checkout of commit 84816aa, which makes the fits that both then predict from.
--cores compares two cores with one.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import nlmebma

ROOT = Path(__file__).parents[1]
CASES = ROOT / "benchmarks" / "cases"
VANCOMYCIN = ROOT / "examples" / "vancomycin"
TIMES = np.geomspace(0.25, 48, 20).round(2)


def simulate(subjects, seed):
    """A bolus into two compartments, sampled 20 times."""
    rng = np.random.default_rng(seed)
    CL, V = np.array([4, 30])[:, None, None] * rng.lognormal(0, 0.3, (2, subjects, 1))
    k, k12, k21 = CL / V, 10 / V, 10 / 60
    total = k + k12 + k21
    alpha, beta = (total + np.sqrt(total**2 - 4 * k * k21) * np.array([1, -1])[:, None, None]) / 2
    f = (
        1000
        / V
        * ((alpha - k21) * np.exp(-alpha * TIMES) + (k21 - beta) * np.exp(-beta * TIMES))
        / (alpha - beta)
    )
    return as_table(TIMES, 1000, f * rng.lognormal(0, 0.15, f.shape), seed)


def simulate_oral(subjects, seed):
    """An oral dose into one compartment, with three random effects, sampled 10 times."""
    rng, times = np.random.default_rng(seed), TIMES[1::2]
    spreads = np.array([0.3, 0.2, 0.6])[:, None, None]
    CL, V, KA = np.array([3, 30, 1.5])[:, None, None] * rng.lognormal(0, spreads, (3, subjects, 1))
    f = 300 / V * KA / (KA - CL / V) * (np.exp(-CL / V * times) - np.exp(-KA * times))
    return as_table(times, 300, f * rng.lognormal(0, 0.15, f.shape), seed)


def as_table(times, amount, dv, seed):
    subjects, rows = len(dv), len(times) + 1
    return pd.DataFrame(
        {
            "ID": np.arange(subjects).repeat(rows) + 100_000 * seed,
            "TIME": np.tile([0, *times], subjects),
            "AMT": np.tile([amount] + [0] * len(times), subjects),
            "DV": np.column_stack([np.full(subjects, np.nan), dv]).ravel().round(4),
        }
    )


def fitted(folder):
    """Four estimated candidates, so that every draw carries population uncertainty."""
    medians = {"CL": 4, "V": 30, "Q": 10, "VP": 60}
    parameters = {name: {"prior": "lognormal", "median": m, "log_sd": 1} for name, m in medians.items()}
    parameters |= {
        name: {"prior": "halfnormal", "scale": 0.5} for name in ("omega", "sigma_prop", "sigma_log")
    }
    models = {
        f"{error}_{n}": {"compartments": n, "error": error, "random": ["CL", "V"]}
        for n in (1, 2)
        for error in ("proportional", "lognormal")
    }
    analysis = nlmebma.Analysis(
        data={"train": simulate(16, 0), "route": "iv"}, parameters=parameters, models=models
    )
    return nlmebma.run(analysis, out=folder, jobs=1)


def published(folder):
    """Two fixed oral candidates, one with a random lag, whose subjects are far from normal."""
    sds = {
        "omega_CL": 0.3,
        "omega_V": 0.2,
        "omega_KA": 0.6,
        "omega_LAG": 0.5,
        "sigma_add": 0.01,
        "sigma_prop": 0.15,
    }
    parameters = {"CL": 3, "V": 30, "KA": 1.5, "LAG": 0.2} | {name: {"sd": sd} for name, sd in sds.items()}
    plain = {"compartments": 1, "error": "combined", "random": ["CL", "V", "KA"]}
    models = {"plain": plain, "lagged": plain | {"lag": True, "random": ["CL", "V", "KA", "LAG"]}}
    analysis = nlmebma.Analysis(data={"route": "oral"}, parameters=parameters, models=models)
    return nlmebma.run(analysis, out=folder, jobs=1)


def real(name):
    """A real study's fit, and its own subjects, relabelled and nudged so that they count as unseen."""

    def subjects(n, _seed):
        table = pd.read_csv(ROOT / "data" / f"{name}.csv", na_values=".")
        table = table[table["ID"].isin(table["ID"].unique()[:n])]
        return table.assign(ID=table["ID"] + 1000, DV=table["DV"] * 1.001)

    return lambda folder: nlmebma.run(CASES / f"{name}.toml", out=folder, jobs=1), subjects


STUDIES = {"iv": (fitted, simulate), "oral": (published, simulate_oral)}
#: A study, whether only three samples are kept, and how many subjects are predicted at most.
ROWS = [(name, sparse, 60 if sparse else 20) for name in STUDIES for sparse in (True, False)]
for case in ("theophylline", "warfarin", "phenobarbital"):
    STUDIES[case] = real(case)
    ROWS.append((case, False, 60))
SPARSE = [0, *TIMES[[5, 11, 17]]]
SEEDS = 6
ESTIMATES = ["mean", "q50", "q97.5"]
MOST_MEANS = 10  # subjects, at level mean


def opened(folder, name):
    return nlmebma.load(folder / name) if (folder / name).exists() else STUDIES[name][0](folder / name)


def measure(folder, name, sparse, many):
    """Print the imported nlmebma's costs and errors. Errors are shares of the SD, or of the mean level."""
    study = opened(folder, name)
    one_core = {"jobs": 1} if hasattr(study.ensemble, "cores") else {}

    def subjects(n):
        table = STUDIES[name][1](n, 1)
        return table[table["TIME"].isin(SPARSE)] if sparse else table

    def typical(errors, table):
        return float(np.sqrt(np.nanmean((errors[ESTIMATES].to_numpy() / table[["sd"]].to_numpy()) ** 2)))

    found = {}
    for level, n in (("forecast", many), ("mean", MOST_MEANS), ("validate", many)):
        given = subjects(n)
        if level == "validate":
            start = time.process_time()
            rows = study.validate(given, **one_core).rows_of("forecast")
            found[level] = {"mcse": rows["log_score_mcse"].median()}
        else:
            study.predict(subjects(1), level=level, draws=100, **one_core)  # imports
            start = time.process_time()
            table = study.predict(given, level=level, **one_core).summary().query("model == 'average'")
            errors = table.filter(like="mcse_").rename(columns=lambda column: column[5:])
            spread = table["sd"].where(table["sd"] > 0)
            scale = table["mean"].where(table["mean"] > 0) if level == "mean" else spread
            found[level] = {"mcse": typical(errors, table.assign(sd=scale))}
        found[level]["ms"] = 1000 * (time.process_time() - start) / given["ID"].nunique()
    last_two = given[given["ID"].isin(given["ID"].unique()[-2:])]
    runs = pd.concat(
        study.predict(last_two, level="forecast", seed=seed, **one_core).summary() for seed in range(SEEDS)
    ).query("model == 'average' and samples_used > 0")
    by_row = runs.select_dtypes("number").groupby("row")
    found["forecast"]["spread"] = typical(by_row.std(), by_row.mean())
    print(json.dumps(found))


def measured_with(checkout, folder, row):
    code = f"import runpy; exec({f'measure(Path({str(folder)!r}), *{row})'!r}, runpy.run_path({__file__!r}))"
    environment = os.environ | {"PYTHONPATH": str(checkout), "OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-P", "-c", code], env=environment)
    return pd.DataFrame(json.loads(printed.splitlines()[-1])).T


def beside(folder, checkout, names):
    """CPU milliseconds per subject, and errors, of the checkout and then of this one."""
    for row in (row for row in ROWS if row[0] in (names or STUDIES)):
        tables = {"old": measured_with(checkout, folder, row), "new": measured_with(ROOT, folder, row)}
        table = pd.concat(tables, axis=1).swaplevel(axis=1).sort_index(axis=1, ascending=False)
        table["times", "faster"] = table["ms", "old"] / table["ms", "new"]
        print(f"\n{row[0]}, {'3 samples' if row[1] else 'every sample'}")
        print(table.to_string(float_format="{:.4g}".format, na_rep=""), flush=True)


def cores(folder):
    """Seconds on the clock with one core and with two, the least of three tries. It needs an idle machine."""
    study, given = opened(folder, "iv"), simulate(40, 1)
    works = {
        level: partial(study.predict, given, level=level) for level in ("forecast", "individual", "mean")
    }
    for label, work in (works | {"validate": partial(study.validate, given)}).items():
        one, two = (min(timeit.repeat(partial(work, jobs=jobs), number=1, repeat=3)) for jobs in (1, 2))
        print(f"{label:<12}{one:6.2f} s {two:6.2f} s {one / two:5.2f} times", flush=True)


def in_python(label, work):
    start = time.process_time()
    work()
    print(f"{label:<58}{time.process_time() - start:8.2f} s", flush=True)


# A child's peak memory starts from its parent's, so a small go-between launches each command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{usage.ru_utime + usage.ru_stime:8.2f} s {usage.ru_maxrss / 1024:6.0f} MB")
"""


def command(label, *arguments):
    print(f"{label:<58}", end="", flush=True)
    program = Path(sys.executable).with_name("nlmebma")
    subprocess.run([sys.executable, "-c", MEASURE, program, *map(str, arguments)], check=True)


def main(folder, quick):
    published, four, patient = folder / "vancomycin", folder / "four", VANCOMYCIN / "patient.csv"
    study = nlmebma.run(VANCOMYCIN / "analysis.toml", out=published, jobs=1)
    fitted(four)
    files = {n: folder / f"{n}.csv" for n in (100, 1000, 10_000)}
    for n, path in files.items():
        simulate(n, 1).to_csv(path, index=False)
    regimens = ["--dose", "500:2000:250", "--every", "8,12,24", "--infusion", "2", "--auc24", "400:600"]

    print("CPU time on one core, 4,000 draws per candidate.\nOne patient, five published models:")
    in_python("  forecast, in Python", lambda: study.predict(patient, level="forecast"))
    command("  forecast", "predict", published, patient, "--level", "forecast")
    command(
        "  individual curve at 193 times",
        "predict",
        published,
        patient,
        "--level",
        "individual",
        "--times",
        "0:48:0.25",
    )
    command("  exposure", "exposure", published, patient, "--level", "individual", "--from", 24, "--to", 48)
    print("Subjects with 20 samples, four estimated candidates:")
    for level in ("new", "mean", "individual", "forecast"):
        command(f"  100 subjects, {level}", "predict", four, files[100], "--level", level)
    command("  100 subjects, exposure", "exposure", four, files[100], "--from", 0, "--to", 24)
    command("  1,000 subjects, dose for the population", "dose", four, files[1000], *regimens, "--population")
    for n in (1000,) if quick else (1000, 10_000):
        command(f"  {n:,} subjects, new", "predict", four, files[n])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--cores", action="store_true")
    parser.add_argument("--only", nargs="+", choices=STUDIES)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        if options.beside:
            beside(options.folder or Path(temporary), options.beside.resolve(), options.only)
        elif options.cores:
            cores(options.folder or Path(temporary))
        else:
            main(options.folder or Path(temporary), options.quick)
