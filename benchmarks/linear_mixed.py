"""Straight-line mixed models whose evidence is known: all but the SDs and correlation integrate exactly."""

import tomllib
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from nlmebma.spec.analysis import Analysis

SLEEPSTUDY = Path(__file__).parents[1] / "examples" / "sleepstudy"

#: The priors of examples/sleepstudy/analysis.toml, and of the occasions' SD.
LINE_MEAN, LINE_SD = np.array([250, 0]), np.array([50, 20])
SCALES = {"sigma_add": 50, "omega_INTERCEPT": 50, "omega_SLOPE": 10, "kappa_INTERCEPT": 20}
CORRELATION = "corr_INTERCEPT_SLOPE"


def ten_occasions():
    """Return an analysis of 20 simulated subjects with a random line and ten occasions of two samples."""
    rng = np.random.default_rng(1)
    days, occasion = np.arange(20) / 2, np.arange(20) // 2
    lines = rng.normal(250, 25, (20, 1)) + rng.normal(10, 6, (20, 1)) * days
    reaction = lines + rng.normal(0, 15, (20, 10))[:, occasion] + rng.normal(0, 10, (20, 20))
    frame = pd.DataFrame(
        {"Subject": np.repeat(range(20), 20), "Days": np.tile(days, 20), "Reaction": reaction.ravel()}
    ).assign(OCC=np.tile(occasion, 20))
    tables = tomllib.loads((SLEEPSTUDY / "analysis.toml").read_text())
    kappa = {"kappa": {"prior": "halfnormal", "scale": SCALES["kappa_INTERCEPT"]}}
    return Analysis(
        tables,
        base=SLEEPSTUDY,
        data=tables["data"] | {"train": frame, "occasion": "OCC"},
        models={
            "ten_occasions": {"random": ["INTERCEPT", "SLOPE"], "iov": ["INTERCEPT"], "parameters": kappa}
        },
    )


def exact_log_evidence(candidate, records, nodes=11):
    """Return the log evidence of a balanced study, by Gauss-Hermite quadrature about the mode."""
    names = [name for name in (*SCALES, CORRELATION) if name in candidate.parameter_names]
    log_joint = _log_joint(names, records)
    start = np.log([SCALES.get(name, 2) / 2 for name in names])
    mode = optimize.minimize(lambda u: -log_joint(u[None])[0], start, method="Nelder-Mead").x
    steps = 0.01 * np.eye(len(names))
    corners = np.array([[[a + b, a - b, b - a, -a - b] for b in steps] for a in steps])
    curvature = log_joint(mode + corners.reshape(-1, len(names))).reshape(corners.shape[:3]) @ [-1, 1, 1, -1]
    root = np.linalg.cholesky(np.linalg.inv(curvature / (4 * 0.01**2)))
    points, weights = special.roots_hermitenorm(nodes)
    grid = np.array(list(product(range(nodes), repeat=len(names))))
    log_weights = (np.log(weights) + points**2 / 2)[grid].sum(axis=1)
    return (
        special.logsumexp(log_joint(mode + points[grid] @ root.T) + log_weights)
        + np.log(root.diagonal()).sum()
    )


def _log_joint(names, records):
    """Return the log density of the data and of rows of (log SDs, atanh of the correlation)."""
    y = records.events["DV"].to_numpy().reshape(records.n_subjects, -1)
    (subjects, rows), first = y.shape, records.select([0]).events
    line = np.column_stack([np.ones(rows), first["TIME"]])
    same_occasion = np.equal.outer(*[first["occasion"].to_numpy()] * 2)
    within, offset = y - y.mean(axis=0), y.mean(axis=0) - line @ LINE_MEAN

    def normal(covariance, scatter, count):
        squares = np.einsum("nij,ji->n", np.linalg.inv(covariance), scatter)
        return -(count * np.linalg.slogdet(2 * np.pi * covariance)[1] + squares) / 2

    def log_joint(u):
        value, prior = dict.fromkeys((*SCALES, CORRELATION), 0.0), 0.0
        for name, column in zip(names, u.T, strict=True):
            x = np.tanh(column) if name == CORRELATION else np.exp(column)
            value[name] = x[:, None, None]
            if name == CORRELATION:  # LKJ(2) on one pair, and tanh's Jacobian
                prior += stats.beta.logpdf(x, 2, 2, -1, 2) + np.log1p(-(x**2))
            else:
                prior += stats.halfnorm.logpdf(x, scale=SCALES[name]) + column
        sigma, intercept, slope, kappa, correlation = value.values()
        time = line[:, 1]
        covariance = sigma**2 * np.eye(rows) + intercept**2 + slope**2 * np.outer(time, time)
        covariance += kappa**2 * same_occasion + correlation * intercept * slope * np.add.outer(time, time)
        # Subjects' deviations from their mean are independent of it, and only it involves the line.
        of_mean = covariance + subjects * (line * LINE_SD**2) @ line.T
        deviations = normal(covariance, within.T @ within, subjects - 1)
        return prior + deviations + normal(of_mean, subjects * np.outer(offset, offset), 1)

    return log_joint
