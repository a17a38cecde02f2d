"""Time every command and public function but fitting, on a small and a large input.

python -m benchmarks.commands
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import nlmebma

HEADER = """\
| Work | Sizes | Small: CPU s (wall) | Large: CPU s (wall) | CPU ratio | Size ratio |
|---|---|---|---|---|---|"""
DOSING = "--dose 1:5:1 --every 12,24 --trough 15:30 --next-dose 400"

#: Gets ready for an input of some size, and returns the work to time.
Case = Callable[[int], Callable[[], object]]


def seconds(work: Callable[[], object]) -> tuple[float, float]:
    """Return CPU seconds, children included, and wall seconds."""

    def clocks() -> np.ndarray:
        return np.array([time.process_time() + sum(os.times()[2:4]), time.perf_counter()])

    before = clocks()
    work()
    cpu, wall = clocks() - before
    return cpu, wall


def row(name: str, case: Case, sizes: tuple[int, ...], unit: str) -> None:
    times = [seconds(case(size)) for size in sizes]
    cells = [f"{cpu:.3g} ({wall:.3g})" for cpu, wall in times]
    ratios = [f"{times[1][0] / times[0][0]:.1f}", f"{sizes[1] / sizes[0]:g}"] if len(sizes) > 1 else [""] * 3
    shown = f"{' and '.join(f'{size:,}' for size in sizes)} {unit}" if unit else ""
    print(f"| {' | '.join([name, shown, *cells, *ratios])} |", flush=True)


def command(folder: Path, line: str) -> None:
    done = subprocess.run([sys.executable, "-m", "nlmebma", *line.split()], cwd=folder, capture_output=True)
    if done.returncode:
        sys.exit(f"nlmebma {line} failed:\n{done.stderr.decode()}")


def write_inputs(folder: Path, subjects: int) -> None:
    """Write N.csv, the demo's subjects over and over at other weights, and N.toml, an analysis of it."""
    by_subject = [rows for _, rows in pd.read_csv(folder / "demo/phenobarbital.csv", dtype=str).groupby("ID")]
    factors = np.random.default_rng(1).uniform(0.95, 1.05, subjects)
    pieces = [by_subject[i % len(by_subject)].assign(ID=f"N{i}", factor=factors[i]) for i in range(subjects)]
    frame = pd.concat(pieces)
    frame["WT"] = (frame["WT"].astype(float) * frame.pop("factor")).round(3)
    frame.to_csv(folder / f"{subjects}.csv", index=False)
    analysis = (folder / "demo/demo.toml").read_text()
    (folder / f"{subjects}.toml").write_text(analysis.replace("phenobarbital.csv", f"{subjects}.csv"))


def time_commands(folder: Path) -> None:
    def typed(line: str) -> Case:
        def prepare(size: int) -> Callable[[], None]:
            if not (folder / f"{size}.csv").exists():
                write_inputs(folder, size)
            return partial(command, folder, line.format(n=size))

        return prepare

    row("`demo`", lambda _: partial(command, folder, "demo --out demo"), (1,), "")
    for name, line in {
        "`--help`": "--help",
        "`doctor`": "doctor",
        "`run`, nothing to redo": "run demo/demo.toml --out demo",
        "`report` of the demo": "report demo",
    }.items():
        row(name, typed(line), (1,), "")
    for name, line, sizes in [
        ("`data`", "data {n}.csv", (80, 8000)),
        ("`init`", "init {n}.csv --route iv --out starter{n}.toml", (80, 8000)),
        ("`check`", "check {n}.toml", (80, 8000)),
        ("`submit --dry-run`", "submit {n}.toml --out queued{n} --scheduler slurm --dry-run", (80, 8000)),
        ("`status`", "status queued{n}", (80, 8000)),
        ("`predict`", "predict demo {n}.csv", (80, 800)),
        ("`predict --level forecast`", "predict demo {n}.csv --level forecast", (8, 80)),
        ("`exposure`", "exposure demo {n}.csv --from 0 --to 24", (8, 80)),
        ("`dose`, 10 regimens each", f"dose demo {{n}}.csv {DOSING}", (2, 20)),
        ("`validate`", "validate demo {n}.csv", (8, 80)),
    ]:
        row(name, typed(line), sizes, "subjects")

    def new_external(size: int) -> Callable[[], None]:
        # The demo's own training records, so that its fits are reused.
        data = pd.read_csv(folder / "demo/phenobarbital.csv", dtype=str)
        kept = data["ID"].isin(nlmebma.load(folder / "demo").train.ids)
        data[kept].to_csv(folder / "demo/train.csv", index=False)
        analysis = (folder / "demo/demo.toml").read_text().replace("phenobarbital.csv", "train.csv")
        changed = analysis.replace("holdout = 0.25", f'external = "../{size}.csv"')
        (folder / "demo/external.toml").write_text(changed)
        return partial(command, folder, "run demo/external.toml --out demo")

    row("`run`, new external data", new_external, (8, 80), "subjects")


def time_functions(folder: Path) -> None:
    rng = np.random.default_rng(1)

    def mixture(method: str, argument: float) -> Case:
        def prepare(draws: int) -> Callable[[], object]:
            components = list(rng.normal(np.arange(4)[:, None], 1, (4, draws)))
            return lambda: getattr(nlmebma.Mixture(components, [0.4, 0.3, 0.2, 0.1]), method)(argument)

        return prepare

    def bridge(draws: int) -> Callable[[], object]:
        chains = rng.standard_normal((4, draws // 4, 10))
        return partial(nlmebma.bridge_sampling, chains, lambda x: -0.5 * (x**2).sum(axis=1), vectorised=True)

    def weights(models: int) -> Callable[[], object]:
        return partial(nlmebma.model_weights, rng.standard_normal(models))

    def stacking(subjects: int) -> Callable[[], object]:
        return partial(nlmebma.stacking_weights, rng.standard_normal((subjects, 32)))

    def analysis(candidates: int) -> Callable[[], object]:
        models = {f"m{i}": {"parameters": {"CL": 1 + i}} for i in range(candidates)}
        return partial(
            nlmebma.Analysis,
            data={"route": "iv"},
            parameters={"V": 20, "sigma_add": {"sd": 1}},
            defaults={"compartments": 1, "random": [], "error": "additive"},
            models=models,
        )

    cases: list[tuple[str, Case, tuple[int, ...], str]] = [
        ("`load`, with its weights", lambda _: lambda: nlmebma.load(folder / "demo").weights, (1,), ""),
        ("`Analysis`", analysis, (5, 500), "candidates"),
        ("`model_weights`", weights, (1000, 100_000), "models"),
        ("`stacking_weights`, 32 models", stacking, (100, 10_000), "subjects"),
        ("`bridge_sampling`", bridge, (4000, 400_000), "draws"),
        ("`Mixture.cdf`", mixture("cdf", 1.0), (4000, 400_000), "draws"),
        ("`Mixture.quantile`", mixture("quantile", 0.975), (4000, 400_000), "draws"),
        ("`Mixture.hdi`", mixture("hdi", 0.95), (4000, 400_000), "draws"),
        ("`Mixture.resample`", mixture("resample", 4000), (4000, 400_000), "draws"),
    ]
    for name, case, sizes, unit in cases:
        case(sizes[0])()  # so that imports are not timed
        row(name, case, sizes, unit)


def main() -> None:
    print(HEADER)
    with tempfile.TemporaryDirectory() as temporary:
        command(Path(temporary), "doctor")  # compiles, if need be, outside the timings
        time_commands(Path(temporary))
        time_functions(Path(temporary))


if __name__ == "__main__":
    main()
