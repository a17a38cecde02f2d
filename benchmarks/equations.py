"""Structures that are equations: their evidence, the CPU time of a whole run, and the cost of a subject.

python -m benchmarks.equations [--rscript RSCRIPT] [--beside CHECKOUT] [PART ...]

The parts are evaluation, compilation, theophylline, saturable120, nimotuzumab and turnover. They read other
people's data from ../shared. With an Rscript that has nlmixr2, its SAEM follows our runs of saturable120 and
turnover. With a checkout of 0.1.0 whose built-in program is compiled, its compilation follows ours.
"""

import argparse
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

from benchmarks.known import CASES
from benchmarks.whole_runs import ROOT, cpu_seconds
from nlmebma.inference.prior_scores import Space
from nlmebma.model.model import Model
from nlmebma.records.study_data import read_study
from nlmebma.spec.analysis import Analysis
from nlmebma.toolchain.build import build

STUDIES = ROOT.resolve().parent / "shared" / "studies"
RESTATED = {
    "parameters": ["CL", "V", "KA"],
    "dose_into": {"oral": "gut"},
    "equations": "d/dt(gut) = -KA * gut\nd/dt(body) = KA * gut - CL * C\nC = body / V",
}
#: nlmixr2's FOCEi estimates, and the standard errors of their logs, from the studies' README.
FOCEI = {
    "saturable120": {"VMAX": (931, 0.048), "KM": (224, 0.076), "V": (65.5, 0.028)},
    "turnover": {"CL": (0.135, 0.063), "V": (7.59, 0.050), "KA": (0.55, 0.26)}
    | {"BASE": (96.2, 0.013), "KOUT": (0.0512, 0.023), "IC50": (1.15, 0.099)},
}


def tables_of(path, *models):
    """An analysis file's tables, with only some of its candidates."""
    tables = tomllib.loads(path.read_text())
    tables["data"]["train"] = str(path.parent / tables["data"]["train"])
    return tables | {"models": {name: tables["models"][name] for name in models}}


def restated_theophylline():
    models = {"restated": {"structure": "restated", "random": ["CL", "V", "KA"]}}
    return tables_of(CASES / "theophylline.toml") | {"structures": {"restated": RESTATED}, "models": models}


RUNS = {
    "theophylline": restated_theophylline,
    "saturable120": partial(tables_of, STUDIES / "saturable120.toml", "saturable"),
    "nimotuzumab": partial(tables_of, STUDIES / "nimotuzumab.toml", "linear", "parallel"),
    "turnover": partial(tables_of, STUDIES / "warfarin_pkpd.toml", "turnover"),
}


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def whole_run(name, rscript):
    tables, before = RUNS[name](), children_seconds()
    for candidate in Analysis(tables).candidates.values():
        build(candidate.structure)
    compiling = children_seconds() - before
    with tempfile.TemporaryDirectory() as scratch:
        analysis, out = Path(scratch, "analysis.toml"), Path(scratch, "out")
        analysis.write_text(tomli_w.dumps(tables))
        ours, _ = cpu_seconds(ROOT, analysis, out)
        print(f"compiling {compiling:.0f} CPU s; run {ours:.1f} CPU s")
        print(pd.read_csv(out / "timings.csv").groupby("stage")["cpu_seconds"].sum().round(1).to_dict())
        print(pd.read_csv(out / "weights.csv")[["model", "log_evidence", "log_evidence_se"]])
        medians = pd.read_csv(out / "parameters.csv").pivot(index="model", columns="parameter", values="q50")
    print(medians)
    if name in FOCEI:
        gaps = {key: np.log(medians[key].item() / value) / se for key, (value, se) in FOCEI[name].items()}
        verdict = "within" if max(map(abs, gaps.values())) < 2 else "NOT WITHIN"
        print(f"{verdict} two standard errors of FOCEi:", *(f"{key} {gap:+.2f}" for key, gap in gaps.items()))
        if rscript:
            theirs = saem_seconds(rscript, name, tables["data"]["train"])
            print(f"SAEM {theirs:.1f} CPU s; our run takes {ours / theirs:.2f} of that")


def saem_seconds(rscript, name, data):
    """R finds its compiler on the path, which for conda's is beside Rscript."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment["PATH"] = os.pathsep.join([str(rscript.absolute().parent), environment["PATH"]])
    command = [rscript, Path(__file__).with_name("saem.R"), name, data]
    printed = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    *estimates, seconds = printed.splitlines()
    print(*estimates, sep="\n")
    return float(seconds)


def compilation(beside):
    """Equations that are new to the cache and, in another checkout, the same model as a new Stan file."""
    unseen = f"{random.random():.15f}"
    equations = f"C = body / V\nd/dt(body) = -VMAX * C / (KM + C + {unseen}e-9)"
    structure = {"parameters": ["VMAX", "KM", "V"], "dose_into": {"iv": "body"}, "equations": equations}
    tables = RUNS["saturable120"]() | {"structures": {"new": structure}}
    tables["models"] = {"new": {"structure": "new", "random": ["V"], "error": "proportional"}}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "equations.toml").write_text(tomli_w.dumps(tables))
        ours = compiling_seconds(ROOT, Path(scratch, "equations.toml"))
        print(f"equations {ours:.1f} CPU s", flush=True)
        if beside:
            example = shutil.copytree(beside / "examples" / "michaelis_menten", Path(scratch, "example"))
            for file in example.glob("*.stan"):
                file.write_text(f"{file.read_text()}\n// {unseen}\n")
            theirs = compiling_seconds(beside, example / "analysis.toml")
            print(f"beside {theirs:.1f} CPU s; ours takes {ours / theirs:.2f} of that")


def compiling_seconds(checkout, analysis):
    """What `doctor` takes when it has to compile, less what it takes when it has not."""
    command = [sys.executable, "-P", "-m", "nlmebma", "doctor", analysis]
    readings = [children_seconds()]
    for _ in range(2):
        subprocess.run(
            command, env=os.environ | {"PYTHONPATH": str(checkout)}, capture_output=True, check=True
        )
        readings.append(children_seconds())
    first, second = np.diff(readings)
    return first - second


def evaluation():
    """Microseconds for one subject's likelihood, at the priors' medians."""
    linear = [tables_of(CASES / f"{name}.toml", "one", "two") for name in ("theophylline", "infusion120")]
    for tables in [*linear, *(make() for make in RUNS.values())]:
        analysis = Analysis(tables)
        for name, candidate in analysis.candidates.items():
            model, space = Model(candidate, read_study(analysis)[0]), Space(candidate)
            values = space.values(np.zeros((20, space.size)))
            z = np.random.default_rng(0).standard_normal((20, 32, model.n_subjects, model.n_effects))
            seconds = []
            for _ in range(4):
                start = time.process_time()
                subjects = model.log_likelihood(values, z).size
                seconds.append(time.process_time() - start)
            print(f"{model.records.source} {name}: {1e6 * min(seconds) / subjects:.2f} µs", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", type=Path)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("parts", nargs="*", default=["evaluation", "compilation", *RUNS])
    options = parser.parse_args()
    parts = {"evaluation": evaluation, "compilation": partial(compilation, options.beside)}
    parts |= {name: partial(whole_run, name, options.rscript) for name in RUNS}
    for title in options.parts:
        print(f"\n{title}", flush=True)
        parts[title]()
