#!/usr/bin/env python3
"""Fit one candidate of an analysis file the conventional way and print what it cost, as JSON.

Default CmdStan NUTS, 4 chains of 1000 + 1000, started from draws near the prior medians.
Handles what the files in cases/ use, except estimated covariate effects.

usage: run.py ANALYSIS.toml MODEL [--seed S] [--build DIR] [--data-only OUT.json]
"""

import argparse
import json
import resource
import shutil
import tempfile
import tomllib
from pathlib import Path

import cmdstanpy
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats


def stan_data(path: Path, name: str) -> dict:
    spec = tomllib.loads(path.read_text())
    model = spec.get("defaults", {}) | spec["models"][name]
    two, oral = model["compartments"] == 2, spec["data"]["route"] == "oral"
    pk = ["CL", "V"] + ["Q", "VP"] * two + ["KA"] * oral
    rows = pd.read_csv(path.parent / spec["data"]["train"], na_values=".")
    obs, doses = rows[rows.EVID == 0], rows[rows.EVID == 1]
    first = rows.groupby("ID", sort=False).first()
    log_size = np.zeros((len(pk), len(first)))
    for effect in (spec["effects"][e] for e in model.get("effects", [])):
        for p in set(effect["on"]) & set(pk):
            log_size[pk.index(p)] += effect["value"] * np.log(
                first[effect["covariate"]] / effect["reference"]
            )
    sigmas = ["sigma_log"] if model["error"] == "lognormal" else ["sigma_add", "sigma_prop"]

    def starts(part: pd.DataFrame) -> np.ndarray:
        return np.cumsum([1, *part.groupby("ID", sort=False).size()])

    return {
        "two": int(two),
        "oral": int(oral),
        "lognormal_error": int(len(sigmas) == 1),
        "n_subjects": len(first),
        "n_obs": len(obs),
        "n_doses": len(doses),
        "n_pk": len(pk),
        "n_random": len(model["random"]),
        "random_on": [pk.index(p) + 1 for p in model["random"]],
        "obs_start": starts(obs),
        "dose_start": starts(doses),
        "obs_time": obs.TIME,
        "dv": obs.DV,
        "dose_time": doses.TIME,
        "amt": doses.AMT,
        "rate": doses.get("RATE", np.zeros(len(doses))),
        "log_size": log_size,
        "prior_median": [spec["parameters"][p]["median"] for p in pk],
        "sigma_scale": [spec["parameters"][s]["scale"] for s in sigmas],
    }


def child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fit(data: dict, seed: int, build: Path) -> dict:
    source = build / "conventional.stan"
    build.mkdir(parents=True, exist_ok=True)
    if not source.exists():
        shutil.copy(Path(__file__).with_name(source.name), source)
    model = cmdstanpy.CmdStanModel(stan_file=source)
    rng = np.random.default_rng(seed)
    inits = [
        {
            "log_theta": np.log(data["prior_median"]) + rng.normal(0, 0.3, data["n_pk"]),
            "omega": np.full(data["n_random"], 0.3),
            "sigma": data["sigma_scale"],
            "z": rng.normal(0, 0.3, (data["n_random"], data["n_subjects"])),
        }
        for _ in range(4)
    ]
    before = child_cpu_seconds()
    result = model.sample(data, chains=4, parallel_chains=1, seed=seed, inits=inits, show_progress=False)
    cpu = child_cpu_seconds() - before
    draws = np.hstack([result.stan_variable(v) for v in ("log_theta", "omega", "sigma")]).T.reshape(
        -1, 4, 1000
    )
    ess = float(array_stats.ess(draws, method="bulk").min())
    return {
        "cpu_seconds": round(cpu, 1),
        "min_ess_bulk": round(ess),
        "ess_per_cpu_second": round(ess / cpu, 2),
        "max_rhat": round(float(array_stats.rhat(draws).max()), 3),
        "divergences": int(result.divergences.sum()),
    }


if __name__ == "__main__":
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("analysis", type=Path)
    cli.add_argument("model")
    cli.add_argument("--seed", type=int, default=1)
    cli.add_argument("--build", type=Path, default=Path(tempfile.gettempdir()) / "conventional-stan")
    cli.add_argument("--data-only", type=Path)
    args = cli.parse_args()
    data = stan_data(args.analysis, args.model)
    if args.data_only:
        cmdstanpy.write_stan_json(args.data_only, data)
    else:
        print(
            json.dumps(
                {"analysis": args.analysis.stem, "model": args.model} | fit(data, args.seed, args.build)
            )
        )
