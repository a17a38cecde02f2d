"""Families of optional effects against other answers, and at full size.

python -m benchmarks.families [CASE ...]

gibbs: 30 effects over five seeds, against a Gibbs sampler (needs ../shared/studies).
sparse-one, sparse-two: 24 effects and 2 or 3 samples a subject; five seeds against their stated errors.
plain, collinear, strong: six effects, against 64 separate fits.
small: 64 subsets as candidates, with and without sharing their work.
large: 100 effects on 500 subjects.
quinidine, remifentanil: `init --screen` on real studies (needs ../shared/reference).
"""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from benchmarks import covariate_studies as studies
from benchmarks.clinical import STUDIES
from benchmarks.model_fits import chosen, fit
from benchmarks.other_software import REFERENCE
from nlmebma.averaging.ensemble import combine
from nlmebma.averaging.inclusion import inclusion_probabilities
from nlmebma.averaging.relevance import REAL_WEIGHT
from nlmebma.inference.fit import fit_candidate, screen_candidate, share_work
from nlmebma.inference.goals import Goal
from nlmebma.prediction.predict import predict
from nlmebma.records.remedies import line
from nlmebma.records.study_data import read_study
from nlmebma.spec.analysis import Analysis
from nlmebma.stats.weights import model_weights
from nlmebma.workflow.starter import starter_text

#: For fits that are only compared: importance sampling, and no work on leave-one-out or sensitivity.
PLAIN = replace(Goal.light(), se=0.05, ess=400, variant_se=np.inf)


def inclusion(result):
    return result.inclusion[result.inclusion["entry"] == ""].set_index("effect")[["probability", "se"]]


def gibbs():
    folder = REFERENCE.parent / "studies"
    known = pd.read_csv(folder / "covariates_inclusion.csv", index_col="effect")
    for seed in range(1, 6):
        found = inclusion(fit(Analysis.from_file(folder / "covariates.toml").with_seed(seed), "family")[0])
        miss = found["probability"] - known["inclusion"]
        z = miss / np.hypot(found["se"], known["se"])
        print(f"largest miss {miss.abs().max():.3f}; in errors, RMS {np.sqrt(z @ z / len(z)):.2f}")


def seeds(compartments):
    analysis = studies.sparse(np.random.default_rng(1), compartments)
    fits = [fit(analysis.with_seed(seed), "family")[0] for seed in range(1, 6)]
    found, se = np.transpose([inclusion(each) for each in fits], (2, 0, 1))
    spread = np.sqrt(np.mean(found.var(axis=0, ddof=1) / np.mean(se**2, axis=0)))
    print(f"Inclusion: largest miss of the mean {np.abs(found - found.mean(axis=0)).max():.3f}", end="; ")
    print(f"largest error {se.max():.3f}; spread over stated error {spread:.2f}")
    evidence, se = np.transpose([(each.evidence.log_evidence, each.evidence.se) for each in fits])
    print(f"Evidence: spread over stated error {evidence.std(ddof=1) / np.sqrt(np.mean(se**2)):.2f}")


def against_separate_fits(correlation, slopes):
    rng = np.random.default_rng(1)
    x = studies.covariates(rng, 24, 3, correlation)
    frame = studies.as_frame(x, studies.simulate(rng, x, np.array(slopes)))
    together, apart = (studies.analysis(frame, 0.3, families=each, sd=0.4) for each in (True, False))
    family, train = fit(together, "family")
    fits = {
        name: fit_candidate(each, train, seed=seed, goal=PLAIN)
        for seed, (name, each) in enumerate(apart.candidates.items())
    }
    one, many = (
        combine(together.candidates, {"family": family}, train, 1),
        combine(apart.candidates, fits, train, 1),
    )
    error = np.linalg.norm(many.weights["weight"] * many.weights["log_evidence_se"])
    print(f"64 separate fits: log evidence {logsumexp(many.log_joint):.3f} ± {error:.3f}")
    print(f"The model with every effect has a weight of {many.weights['weight'].iloc[-1]:.1e}")
    tables = [
        inclusion_probabilities(each).set_index("feature").loc[studies.effect_names(3)]
        for each in (one, many)
    ]
    miss = tables[0]["posterior_probability"] - tables[1]["posterior_probability"]
    se = np.hypot(*((each["posterior_high"] - each["posterior_low"]) / 3.92 for each in tables))
    print(
        "inclusion",
        *tables[0]["posterior_probability"].round(3),
        f"largest miss {miss.abs().max():.3f}",
        end="",
    )
    print(f", or {(miss.abs() / np.maximum(se, 1e-3)).max():.1f} errors")
    edge = train.select([np.argmax(np.sum(x**2, axis=1))])
    for level in ("typical", "new"):
        a, b = (
            predict(each, edge, level=level).summary().query("model == 'average'") for each in (one, many)
        )
        z = [
            (a[name].to_numpy() - b[name].to_numpy())
            / np.hypot(a[f"mcse_{name}"].to_numpy(), b[f"mcse_{name}"])
            for name in ("q2.5", "q50", "q97.5")
        ]
        shares = [(each["var_between"] / each["sd"] ** 2).mean() for each in (a, b)]
        print(
            f"{level}: quantiles within {np.abs(z).max():.1f} errors; share between models",
            np.round(shares, 3),
        )


def large():
    rng = np.random.default_rng(1)
    x, slopes = studies.covariates(rng, 500, 50, 0.8), np.zeros(100)
    slopes[rng.choice(100, 12, replace=False)] = np.linspace(0.02, 0.3, 12)
    frame = studies.as_frame(x, studies.simulate(rng, x, slopes.reshape(2, -1)))
    result = fit(studies.analysis(frame, 0.2), "family")[0]
    table = inclusion(result).assign(truth=slopes)
    print(
        result.timings, *result.notes, table[(slopes > 0) | (table["probability"] > 0.3)].round(3), sep="\n"
    )


def real(name):
    file, data = STUDIES[name][:2]
    with tempfile.TemporaryDirectory() as folder:
        path, settings = Path(folder) / "screen.toml", [line(*pair) for pair in data.items()]
        path.write_text(
            starter_text(REFERENCE / f"clinical/{file}.csv", path, None, {}, settings, screen=True)
        )
        analysis = Analysis.from_file(path)
        for model in analysis.candidates:
            result = fit(analysis, model)[0]
            print(*result.notes, inclusion(result).query("probability > 0.2").round(3), sep="\n")


def small_grid():
    rng = np.random.default_rng(1)
    x = studies.covariates(rng, 60, 3)
    frame = studies.as_frame(x, studies.simulate(rng, x, np.array([[0.15, 0, 0.1], [0.2, 0, 0]])))
    analysis = studies.analysis(frame, 0.3, families=False)
    train, first = read_study(analysis)[0], analysis.candidates["base"]
    shared = share_work(first.family, train, seed=1)
    screens = {
        name: screen_candidate(each, train, seed=1).log_evidence for name, each in analysis.candidates.items()
    }
    weights = model_weights(
        screens, {name: each.prior_probability for name, each in analysis.candidates.items()}
    )
    goals = {name: None if weight > REAL_WEIGHT / 3 else Goal.light() for name, weight in weights.items()}
    both = []
    for label, start in (("shared", shared), ("apart", None)):
        fits = [
            fit_candidate(each, train, seed=seed, goal=goals[name], shared=start)
            for seed, (name, each) in enumerate(analysis.candidates.items(), start=100 * len(both))
        ]
        print(f"{label}: {sum(each.timings['cpu_seconds'].sum() for each in fits):.0f} CPU s")
        both.append(np.array([(each.evidence.log_evidence, each.evidence.se) for each in fits]).T)
    z = (both[0][0] - both[1][0]) / np.hypot(both[0][1], both[1][1])
    print(f"Evidences differ by {np.sqrt(np.mean(z**2)):.2f} errors (RMS), and {np.abs(z).max():.1f} at most")


CASES = {
    "gibbs": gibbs,
    "sparse-one": partial(seeds, 1),
    "sparse-two": partial(seeds, 2),
    "plain": partial(against_separate_fits, 0.0, [[0.2, 0, 0.1], [0.15, 0, 0]]),
    "collinear": partial(against_separate_fits, 0.99, [[0.3, 0, 0], [0.15, 0, 0.1]]),
    "strong": partial(against_separate_fits, 0.5, [[1.0, 0, 0], [1.5, 0, 0.1]]),
    "small": small_grid,
    "large": large,
    "quinidine": partial(real, "quinidine"),
    "remifentanil": partial(real, "remifentanil"),
}

if __name__ == "__main__":
    for case, work in chosen(CASES).items():
        print(f"\n== {case}")
        work()
