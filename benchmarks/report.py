"""The CPU time of `nlmebma report`, beside that of another checkout, from the same fits.

python -m benchmarks.report --beside CHECKOUT [FOLDER ...]

Each folder holds results that CHECKOUT wrote, and is copied. With none, it fits the demo and theophylline.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.known import CASES

ROOT = Path(__file__).parents[1]
REPEATS = 3  # of which the quickest counts, so that compiling the Python files does not


def cpu_seconds(checkout, *arguments):
    environment = os.environ | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-P", "-m", "nlmebma", *arguments]
    subprocess.run(command, env=environment, capture_output=True, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def fitted(checkout, scratch):
    for analysis in (ROOT / "data/demo.toml", CASES / "theophylline.toml"):
        cpu_seconds(checkout, "run", analysis, "--out", scratch / analysis.stem)
        yield scratch / analysis.stem


def measure(checkout, folder):
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch) / "results")
        seconds = min(cpu_seconds(checkout, "report", copy) for _ in range(REPEATS))
        return seconds, len(list((copy / "plots").iterdir()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, required=True)
    parser.add_argument("folders", nargs="*", type=Path)
    options = parser.parse_args()
    print("| Study | Beside, s | Its plots | Ours, s | Our plots | Ratio |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as fits:
        for folder in options.folders or fitted(options.beside, Path(fits)):
            (theirs, their_plots), (ours, plots) = (measure(each, folder) for each in (options.beside, ROOT))
            cells = (folder.name, f"{theirs:.1f}", their_plots, f"{ours:.1f}", plots, f"{theirs / ours:.1f}×")
            print("|", " | ".join(map(str, cells)), "|", flush=True)
