"""Whole fits, on studies whose answers follow from algebra."""

from dataclasses import replace

import numpy as np
import pytest

from nlmebma.errors import UntrustworthyError
from nlmebma.inference import goals, nuts
from nlmebma.inference.fit import fit_candidate, screen_candidate
from nlmebma.inference.goals import Goal
from nlmebma.inference.likelihood import LOG_ZERO, StudyLikelihood
from nlmebma.inference.prior_scores import Space
from tests.model.support import dose, make_model, samples
from tests.subjects.normal_study import OMEGA, SHRINKAGE, exact_evidence, normal_study

pytestmark = pytest.mark.stan


def fit(model, **options):
    return fit_candidate(model.candidate, model.records, **{"seed": 1, **options})


def test_a_fixed_candidate_has_the_product_of_its_integrals():
    model, y = normal_study(12, outlier=2.0)
    found = fit(model)
    assert found.posterior.route == "fixed"
    assert found.evidence.log_evidence == pytest.approx(exact_evidence(y), abs=0.01)
    assert found.loso["elpd"].tolist() == pytest.approx([exact_evidence(own[None]) for own in y], abs=0.01)
    expected = -SHRINKAGE * y.mean(axis=1) / OMEGA
    assert found.posterior.effects.mean(axis=0)[:, 0] == pytest.approx(expected, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("route", ["nuts", "importance"])
def test_both_routes_give_the_exact_answers(route, monkeypatch):
    if route == "importance":
        monkeypatch.setattr(nuts, "shortfall", lambda *_: "R-hat of V is 1.5")
    model, y = normal_study(6, log_sd=0.5, outlier=6.0)
    found = fit(model, goal=Goal.full(6, precision=0.01))
    whole = exact_evidence(y, 0.5)
    assert found.posterior.route == route
    assert found.evidence.log_evidence == pytest.approx(whole, abs=0.06)
    without = [whole - exact_evidence(np.delete(y, i, axis=0), 0.5) for i in range(6)]
    assert found.loso["elpd"].tolist() == pytest.approx(without, abs=0.2)
    assert found.loso["method"][0] == "refitted"
    changed = [exact_evidence(y, 0.25), exact_evidence(y, 1.0)]
    assert found.prior_sensitivity["log_evidence"].tolist() == pytest.approx(changed, abs=0.1)
    precision = 0.5**-2 + 6 * SHRINKAGE / OMEGA**2
    log_v = np.log(found.posterior.draws["V"] / 20)
    assert log_v.mean() == pytest.approx(-y.mean() * (1 - 0.5**-2 / precision), abs=0.015)
    assert log_v.std() == pytest.approx(precision**-0.5, rel=0.08)


@pytest.mark.slow
def test_cores_change_nothing_and_the_seed_does():
    model, _ = normal_study(40, log_sd=0.5)
    one, two, other = fit(model), fit(model, cores=2), fit(model, seed=2)
    assert np.array_equal(one.posterior.effects, two.posterior.effects)
    assert one.evidence == two.evidence != other.evidence
    assert one.loso.equals(two.loso)
    assert len(np.unique(one.posterior.draws["V"][:, -1])) == 4


def test_a_fit_whose_budget_runs_out_keeps_its_larger_error(monkeypatch):
    monkeypatch.setattr(goals, "_PRICE_OF_A_DRAW", 1)
    model, y = normal_study(6, log_sd=0.5)
    found = fit(model, goal=replace(Goal.light(), se=0.1, ess=1000))
    assert "budget ran out" in found.notes[-1]
    assert found.posterior.diagnostics["ess_bulk"].max() < 1000
    assert found.evidence.log_evidence == pytest.approx(exact_evidence(y, 0.5), abs=3.5 * found.evidence.se)


def test_the_screen_is_close_for_a_normal_study():
    model, y = normal_study(30, log_sd=0.5)
    found = screen_candidate(model.candidate, model.records, seed=1)
    assert found.log_evidence == pytest.approx(exact_evidence(y, 0.5), abs=0.3)
    share = 1 - 0.5**-2 / (0.5**-2 + 30 * SHRINKAGE / OMEGA**2)
    assert found.estimates.loc["V", "estimate"] == pytest.approx(20 * np.exp(-share * y.mean()), rel=0.02)


def test_a_fit_resumed_from_any_stage_is_the_same():
    model, _ = normal_study(6, log_sd=0.5, outlier=6.0)
    whole = fit(model, goal=Goal.light(), cache=(cache := {}))
    assert len(cache) == 5
    for done in range(1, len(cache)):
        resumed = fit(model, goal=Goal.light(), cache=dict(list(cache.items())[:done]))
        assert resumed.evidence == whole.evidence
        assert resumed.loso.equals(whole.loso)
        assert resumed.prior_sensitivity.equals(whole.prior_sensitivity)


def test_the_error_of_the_leave_one_out_total_is_its_spread_over_seeds():
    """Refitted subjects share one sample, so their errors are not independent."""
    model, y = normal_study(4, log_sd=2.0, outlier=4.0)
    fits = [fit(model, goal=Goal.light(), seed=seed) for seed in range(40)]
    exact = sum(exact_evidence(y, 2.0) - exact_evidence(np.delete(y, i, axis=0), 2.0) for i in range(4))
    errors = [(each.loso["elpd"].sum() - exact) / each.loso_total_se for each in fits]
    assert np.mean([(each.loso["method"] == "refitted").sum() for each in fits]) > 1
    assert 0.6 < np.sqrt(np.mean(np.square(errors))) < 1.4


def test_samples_that_no_parameters_explain_are_named():
    rows = [dose(0, ID="a"), *samples(1, ID="a"), dose(0, ID="b"), *samples(5, ID="b")]
    parameters = {"CL": 1.0, "V": 20.0, "KA": 1.0, "LAG": 2.0, "sigma_log": {"sd": 0.2}}
    with pytest.raises(UntrustworthyError, match=r"samples of subject a\."):
        fit(make_model(rows, parameters, route="oral", error="lognormal"))


@pytest.mark.slow
def test_one_precisely_measured_subject_is_fitted():
    times, rng = np.linspace(0.5, 24, 60), np.random.default_rng(1)
    curve = 100 / 30 * np.exp(-0.1 * times) + rng.normal(0, 0.003, 60)
    rows = [dose(0), *(samples(time, DV=dv)[0] for time, dv in zip(times, curve, strict=True))]
    priors = {name: {"prior": "lognormal", "median": m, "log_sd": 1} for name, m in (("CL", 1), ("V", 50))}
    draws = fit(make_model(rows, priors | {"sigma_add": {"prior": "halfnormal", "scale": 1}})).posterior.draws
    assert [np.median(draws[name]) for name in ("CL", "V")] == pytest.approx([3, 30], rel=0.003)


def test_a_table_that_makes_a_parameter_negative_is_impossible_and_nothing_worse():
    slope = {"prior": "normal", "mean": 0, "sd": 1}
    effect = {"on": ["CL"], "covariate": "X", "form": "linear", "reference": 0, "value": slope}
    parameters = {"CL": 1.0, "V": 20.0, "omega": {"sd": 0.3}}
    model = make_model([dose(0, X=1), *samples(1, X=1)], parameters, effects={"x": effect}, random=["CL"])
    likelihood, rng = StudyLikelihood(model, Space(model.candidate)), np.random.default_rng(1)
    likelihood.tune(np.array([[-2.0], [0.0]] * 4), rng)
    impossible, possible = likelihood.estimate(np.array([[-2.0], [0.0]]), rng)[0][:, 0]
    assert impossible == LOG_ZERO < possible


@pytest.mark.slow
def test_chains_that_are_too_short_are_extended(monkeypatch):
    monkeypatch.setattr(nuts, "shortfall", lambda posterior, _: "too short" * (len(posterior.values) < 6000))
    model, y = normal_study(6, log_sd=0.5)
    found = fit(model)
    assert (found.posterior.route, found.posterior.draws["V"].shape) == ("nuts", (4, 1500))
    assert found.evidence.log_evidence == pytest.approx(exact_evidence(y, 0.5), abs=0.06)


def test_zeros_that_make_the_evidence_infinite_are_refused_by_their_rows():
    times, rng = np.arange(1.0, 13), np.random.default_rng(1)
    curve = 5 * np.exp(-0.05 * times) * (1 + rng.normal(0, 0.1, 12))
    before = [samples(time, DV=0.0)[0] for time in (0, 0.2, 0.4)]
    rows = [*before, dose(0.5), *(samples(time, DV=dv)[0] for time, dv in zip(times, curve, strict=True))]
    parameters = {"CL": 1.0, "V": 20.0, "sigma_prop": {"sd": 0.1}}
    prior = {"prior": "halfnormal", "scale": 1}
    with pytest.raises(UntrustworthyError, match=r"evidence is infinite.*rows \d, \d, \d\)"):
        fit(make_model(rows, parameters | {"sigma_add": prior}, error="combined"))
    bounded = fit(make_model(rows, parameters | {"sigma_add": prior | {"lower": 0.01}}, error="combined"))
    # Three zeros make its density fall as the cube.
    assert np.median(bounded.posterior.draws["sigma_add"]) == pytest.approx(0.01 * 2**0.5, rel=0.1)
