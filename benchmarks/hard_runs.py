"""Whole `nlmebma run` commands on studies that are hard or large.

python -m benchmarks.hard_runs [CASE ...]     (all but `large` need ../shared/studies)
"""

import resource
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks import designs
from benchmarks.model_fits import chosen
from benchmarks.whole_runs import ROOT, analysis_file, cpu_seconds


def measure(analysis, out, seed):
    seconds, _ = cpu_seconds(ROOT, analysis, out, "--seed", str(seed))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    evidences = (
        f"{row.model} {row.log_evidence:.2f} ({row.log_evidence_se:.2f})"
        for row in pd.read_csv(out / "weights.csv").itertuples()
    )
    print(out.name, f"{seconds:.1f} CPU s", f"{peak:.2f} GB so far", *evidences, sep=" | ", flush=True)


def three_seeds(name, folder):
    for seed in (1, 2, 3):
        measure(analysis_file(name, folder), folder / f"{name}-{seed}", seed)


def large(folder):
    for subjects in (120, 1200):
        measure(designs.rich(folder, subjects), folder / f"subjects-{subjects}", 1)


CASES = {name: partial(three_seeds, name) for name in ("moxonidine", "phenobarbital_wide", "covariates")}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for work in chosen(CASES | {"large": large}).values():
            work(Path(scratch))
