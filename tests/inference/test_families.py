"""Families against answers found another way.

With next to no clearance, a bolus gives log C = log(dose / V): a linear mixed model, whose random effects
integrate out by algebra. What is left is integrated by averaging over draws from the priors.
"""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from nlmebma import Analysis, load, run
from nlmebma.averaging.ensemble import combine
from nlmebma.averaging.tables import result_tables
from nlmebma.dosing.exposure import exposure
from nlmebma.inference.fit import fit_candidate, screen_candidate, share_work
from nlmebma.inference.results import COEFFICIENTS_ENTRY, INCLUSION_ENTRY
from nlmebma.prediction.predict import predict
from nlmebma.records.study_data import read_study

pytestmark = [pytest.mark.stan, pytest.mark.slow]

N, OMEGA, SIGMA, LOG_SD = 16, 0.25, 0.15, 0.5


def normal(sd):
    return {"prior": "normal", "mean": 0, "sd": sd}


def study(slopes):
    """Covariates A and B, which are nearly the same, and C and D; the data; and the log samples (N, 2)."""
    rng = np.random.default_rng(3)
    x = rng.standard_normal((N, 4))
    x[:, 1] = x[:, 0] + 0.15 * x[:, 1]
    logs = -(x @ slopes + OMEGA * rng.standard_normal(N))[:, None] + SIGMA * rng.standard_normal((N, 2))
    rows = [
        (i + 1, time, 10 * (time == 0), dv, *x[i], "abc"[i % 3])
        for i in range(N)
        for time, dv in enumerate([np.nan, *np.exp(logs[i])])
    ]
    return x, pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV", *"ABCD", "SITE"]), logs


def tables(frame, effects, grid, volume=None, **more):
    volume = volume or {"prior": "lognormal", "median": 10, "log_sd": LOG_SD}
    return Analysis(
        data={"train": frame, "route": "iv"},
        parameters={"CL": 1e-9, "V": volume, "omega": {"sd": OMEGA}, "sigma_log": {"sd": SIGMA}},
        effects={name: {"on": ["V"]} | keys for name, keys in effects.items()},
        defaults={"compartments": 1, "random": ["V"], "error": "lognormal"},
        grid={"families": True} | grid,
        **more,
    )


def fitted(analysis):
    train, _ = read_study(analysis)
    fits = {name: fit_candidate(each, train, seed=1) for name, each in analysis.candidates.items()}
    return combine(analysis.candidates, fits, train, 1)


def assert_inclusion(fit, expected, entry="", spread=1.0):
    found = fit.inclusion.query("entry == @entry and spread == @spread")
    assert (np.abs(found["probability"] - expected) < 4 * found["se"] + 0.003).all()


LOG_LINEAR = {name: {"covariate": name, "form": "exponential", "value": normal(0.4)} for name in "ABCD"}
SUBSETS = np.array(list(product([0, 1], repeat=4)))


def exact(x, logs, sd=0.4, odds=3 / 7, subjects=slice(None)):
    """Each subset's log prior + log evidence."""
    x, y = x[subjects], logs[subjects].ravel()
    noise = np.kron(OMEGA**2 * np.eye(len(x)) + LOG_SD**2, np.ones((2, 2))) + SIGMA**2 * np.eye(len(y))
    designs = (np.repeat(x * each, 2, axis=0) for each in SUBSETS)
    evidence = [stats.multivariate_normal(cov=noise + sd**2 * d @ d.T).logpdf(y) - y.sum() for d in designs]
    return evidence + SUBSETS.sum(axis=1) * np.log(odds) - 4 * np.log1p(odds)


@pytest.mark.parametrize("slopes", [[0.25, 0, 0.15, 0], [0, 0, 2, 0.1]], ids=["collinear", "strong"])
def test_normal_priors_give_the_answers_of_algebra(slopes):
    x, frame, logs = study(slopes)
    ensemble = fitted(tables(frame, LOG_LINEAR, {"optional_effects": dict.fromkeys("ABCD", 0.3)}))
    fit, joint, found = ensemble.fits["family"], exact(x, logs), result_tables(ensemble)
    assert fit.evidence.log_evidence == pytest.approx(logsumexp(joint), abs=4 * fit.evidence.se)
    assert_inclusion(fit, softmax(joint) @ SUBSETS)
    assert ((fit.posterior.values[:, 2:6] != 0) == fit.posterior.included).all()
    for row in found["combinations"].head(3).itertuples():
        subset = (np.array([name in row.effects for name in "ABCD"]) == SUBSETS).all(axis=1)
        assert row.weight == pytest.approx(softmax(joint)[subset][0], abs=4 * row.se)

    changed = fit.prior_sensitivity.set_index(["entry", "spread"])
    for key, other in {
        (INCLUSION_ENTRY, 2.0): exact(x, logs, odds=6 / 7),
        (COEFFICIENTS_ENTRY, 0.5): exact(x, logs, sd=0.2),
        (COEFFICIENTS_ENTRY, 2.0): exact(x, logs, sd=0.8),
    }.items():
        log_evidence, se = changed.loc[key, ["log_evidence", "se"]]
        assert log_evidence == pytest.approx(logsumexp(other), abs=4 * se)
        assert_inclusion(fit, softmax(other) @ SUBSETS, *key)
    left_out = [logsumexp(joint) - logsumexp(exact(x, logs, subjects=np.arange(N) != i)) for i in range(N)]
    assert (np.abs(fit.loso["elpd"] - left_out) < 4 * fit.loso["se"] + 0.01).all()
    if slopes[0]:
        assert set(found["stand_ins"].iloc[0][["effect", "other"]]) == {"A", "B"}


def test_every_form_and_prior_against_draws_from_the_priors():
    x, frame, logs = study([0.2, 0, 0.1, 0])
    half = {"prior": "lognormal", "median": 1, "log_sd": 0.5}
    effects = {
        "bounded": {
            "covariate": "A",
            "form": "linear",
            "value": {"prior": "uniform", "lower": 0, "upper": 0.3},
        },
        "fixed": {"covariate": "exp(B)", "form": "power", "reference": 1, "value": 0.2},
        "curve": {
            "covariate": "exp(C)",
            "form": "maturation",
            "half": half,
            "hill": {"prior": "halfnormal", "scale": 1},
        },
        "site": {
            "covariate": "SITE",
            "form": "categorical",
            "reference": "a",
            "levels": ["b", "c"],
            "value": normal(0.2),
        },
        "noise": {"on": ["sigma_log"], "covariate": "D", "form": "exponential", "value": normal(0.2)},
    }
    grid = {
        "optional_effects": list(effects),
        "exclusive": [["bounded", "fixed"]],
        "inclusion": {"prior": "beta", "a": 2, "b": 3},
    }
    fit = fitted(tables(frame, effects, grid)).fits["family"]

    rng, n = np.random.default_rng(1), 400_000
    is_in = rng.random((n, 5)) < rng.beta(2, 3, (n, 1))
    is_in = is_in[~is_in[:, :2].all(axis=1)]
    draw = lambda method, *arguments, width=1: method(*arguments, (len(is_in), width))  # noqa: E731
    terms = [
        np.log1p(draw(rng.uniform, 0, 0.3) * x[:, 0]),
        0.2 * x[:, 1],
        -np.log1p(np.exp(np.abs(draw(rng.normal, 0, 1)) * (draw(rng.normal, 0, 0.5) - x[:, 2]))),
        (draw(rng.normal, 0, 0.2, width=3) * [0, 1, 1])[:, np.arange(N) % 3],
    ]
    miss = logs.mean(axis=1) + sum(is_in[:, [k]] * term for k, term in enumerate(terms))
    sigma = SIGMA * np.exp(is_in[:, [4]] * draw(rng.normal, 0, 0.2) * x[:, 3])
    variance = OMEGA**2 + sigma**2 / 2  # of a subject's mean; the typical value is then integrated out too
    pull, precision = np.sum(miss / variance, axis=1), np.sum(1 / variance, axis=1) + LOG_SD**-2
    each = stats.norm.logpdf(miss, scale=np.sqrt(variance))
    each += stats.norm.logpdf(logs[:, 0] - logs[:, 1], scale=np.sqrt(2) * sigma) - logs.sum(axis=1)
    log_weights = each.sum(axis=1) + (pull**2 / precision - np.log(precision * LOG_SD**2)) / 2
    assert 1 / np.sum(softmax(log_weights) ** 2) > 20_000
    expected = logsumexp(log_weights) - np.log(len(is_in))
    assert fit.evidence.log_evidence == pytest.approx(expected, abs=4 * fit.evidence.se + 0.01)
    assert_inclusion(fit, softmax(log_weights) @ is_in)


def test_fixed_effects_alone_and_the_variance_between_subsets():
    x, frame, logs = study([0.1, 0, 0.05, 0])
    effects = {name: {"covariate": name, "form": "exponential", "value": 0.1} for name in "ABCD"}
    ensemble = fitted(tables(frame, effects, {"optional_effects": list(effects)}, volume=10))
    noise = stats.multivariate_normal(cov=OMEGA**2 + SIGMA**2 * np.eye(2))
    weights = softmax([noise.logpdf(logs + (0.1 * x @ each)[:, None]).sum() for each in SUBSETS])
    assert_inclusion(ensemble.fits["family"], weights @ SUBSETS)
    typical = np.exp(-0.1 * SUBSETS @ x[0])
    found = predict(ensemble, ensemble.train.select([0]), level="typical", residual=False).summary().iloc[-1]
    assert found["mean"] == pytest.approx(weights @ typical, abs=4 * found["mcse_mean"])
    assert found["var_between"] == pytest.approx(np.cov(typical, aweights=weights, ddof=0), rel=0.15)
    assert found["var_within"] < 0.05 * found["var_between"]
    peak = exposure(ensemble, ensemble.train.select([0]), 1, 2, level="typical").summary().iloc[-1]
    assert peak["var_between"] == pytest.approx(np.cov(typical, aweights=weights, ddof=0), rel=0.15)


def test_a_lone_optional_effect_has_no_stand_in_and_is_reported(tmp_path):
    run(tables(study([0.25, 0, 0, 0])[1], LOG_LINEAR, {"optional_effects": ["A"]}), tmp_path / "out", jobs=1)
    assert "Of 1 optional effect," in (tmp_path / "out" / "findings.txt").read_text("utf-8")


def test_a_family_competes_with_a_named_candidate_and_is_stored(tmp_path):
    x, frame, logs = study([0.25, 0, 0.15, 0])
    grid = {"optional_effects": dict.fromkeys("ABCD", 0.3)}
    analysis = tables(frame, LOG_LINEAR, grid, models={"only_a": {"effects": ["A"]}})
    preview = run(analysis, tmp_path / "out", jobs=1, quick=True)
    rough = preview.inclusion["family"][list("ABCD")]
    assert list(rough) == pytest.approx(softmax(exact(x, logs)) @ SUBSETS, abs=0.1)
    assert "probabilities of being in family" in repr(preview)
    run(analysis, tmp_path / "out", jobs=1)
    stored, joint = load(tmp_path / "out"), exact(x, logs)
    only_a = joint[8] - np.log(0.3 * 0.7**3)
    share = softmax([logsumexp(joint), only_a])
    assert stored.weights.loc["family", "weight"] == pytest.approx(share[0], abs=0.04)
    table = pd.read_csv(tmp_path / "out" / "inclusion.csv", index_col="feature").loc[list("ABCD")]
    assert list(table["prior_probability"]) == pytest.approx([0.65, 0.15, 0.15, 0.15])
    expected = share @ [softmax(joint) @ SUBSETS, [1, 0, 0, 0]]
    assert list(table["posterior_probability"]) == pytest.approx(expected, abs=0.04)
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert 'id="plot-optional_effects"' in page
    assert "could not be" not in page


def test_a_small_grids_subsets_share_work_unless_they_lie_far_off():
    x, frame, logs = study([0.25, 0, 0.15, 0])
    grid = {"optional_effects": dict.fromkeys("ABCD", 0.3), "families": False}
    analysis = tables(frame, LOG_LINEAR, grid)
    train, family = read_study(analysis)[0], analysis.candidates["base"].family
    shared = share_work(family, train, seed=1)
    for (name, candidate), expected in list(zip(analysis.candidates.items(), exact(x, logs), strict=True))[
        ::3
    ]:
        fit = fit_candidate(candidate, train, seed=1, shared=shared)
        assert fit.posterior.route == "importance", name
        found = fit.evidence.log_evidence + np.log(candidate.prior_probability)
        assert found == pytest.approx(expected, abs=4 * fit.evidence.se)
    other = read_study(tables(frame.assign(DV=5 * frame["DV"]), LOG_LINEAR, grid))[0]
    assert screen_candidate(analysis.candidates["A"], other, seed=1, shared=shared).allotment is None
