"""Time predictions, exposure and dosing, with each command's peak memory.

    python -m benchmarks.predictions [FOLDER] [--quick]

FOLDER keeps the fits for the next run. --quick leaves out the 10,000 subjects.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import nlmebma

VANCOMYCIN = Path(__file__).parents[1] / "examples" / "vancomycin"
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
    dv = np.column_stack([np.full(subjects, np.nan), f * rng.lognormal(0, 0.15, f.shape)])
    return pd.DataFrame(
        {
            "ID": np.arange(subjects).repeat(21) + 100_000 * seed,
            "TIME": np.tile([0, *TIMES], subjects),
            "AMT": np.tile([1000] + [0] * 20, subjects),
            "DV": dv.ravel().round(4),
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
    command("  dose, 21 regimens at steady state", "dose", published, patient, *regimens)
    command(
        "  dose, 21 regimens over a window",
        "dose",
        published,
        patient,
        *regimens,
        "--next-dose",
        48,
        "--to",
        72,
    )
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
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(options.folder or Path(temporary), options.quick)
