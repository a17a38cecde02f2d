"""Inference on studies whose answers follow from algebra.

A bolus sampled at once under lognormal error gives log DV = log(dose / V) + noise, so with a random V
and known SDs everything is jointly normal.
"""

import numpy as np
import pytest
from scipy import stats

from nlmebma.errors import UntrustworthyError
from nlmebma.inference import chains, importance
from nlmebma.inference.fit import fit_candidate
from nlmebma.inference.integral import LOG_ZERO, Integral
from nlmebma.inference.modes import find_modes
from nlmebma.inference.pilot import Pilot
from nlmebma.inference.space import Space
from nlmebma.stats.proposals import StudentMixture
from tests.model.support import dose, make_model, median_table, samples

pytestmark = pytest.mark.stan

OMEGA, SIGMA, PER_SUBJECT = 0.4, 0.1, 3
SHRINKAGE = OMEGA**2 / (OMEGA**2 + SIGMA**2 / PER_SUBJECT)


def normal_study(subjects, log_sd=0.0, outlier=0.0):
    """The model, and its residuals from the prior median, (subjects, samples)."""
    rng = np.random.default_rng(subjects)
    y = rng.normal(0.2, OMEGA, (subjects, 1)) + rng.normal(0, SIGMA, (subjects, PER_SUBJECT))
    y[0] += outlier
    rows = [
        row
        for i, own in enumerate(5 * np.exp(y))
        for row in [dose(0, ID=i), *(samples(0, ID=i, DV=dv)[0] for dv in own)]
    ]
    volume = {"prior": "lognormal", "median": 20, "log_sd": log_sd} if log_sd else 20.0
    parameters = {"CL": 1.0, "V": volume, "omega": {"sd": OMEGA}, "sigma_log": {"sd": SIGMA}}
    return make_model(rows, parameters, error="lognormal", random=["V"]), y


def exact_evidence(y, log_sd=0.0):
    same_subject = np.kron(np.eye(len(y)), np.ones((PER_SUBJECT, PER_SUBJECT)))
    covariance = log_sd**2 + OMEGA**2 * same_subject + SIGMA**2 * np.eye(y.size)
    return stats.multivariate_normal(cov=covariance).logpdf(y.ravel()) - np.sum(np.log(5) + y)


def fit(model, **options):
    return fit_candidate(model.candidate, model.records, **{"seed": 1, **options})


def integral_of(model, points):
    pilot = Pilot(np.empty(0), np.empty((0, 0)), 0.0, np.zeros((model.n_subjects, 1)))
    return Integral(model, Space(model.candidate), [pilot], np.full(model.n_subjects, points), {})


def test_modes_and_laplace_are_exact_for_a_normal_subject():
    model, y = normal_study(5)
    modes = find_modes(model, median_table(model))
    assert modes.z[0, :, 0] == pytest.approx(-SHRINKAGE * y.mean(axis=1) / OMEGA, abs=1e-3)
    assert modes.laplace.sum() == pytest.approx(exact_evidence(y), abs=1e-2)


def test_the_integral_is_unbiased_and_so_is_its_inverse_given_own_effects():
    """The second is what the bridge and leave-one-out need, and no standard error would show its failure."""
    model, y = normal_study(120)
    integral, rng, n = integral_of(model, 16), np.random.default_rng(1), 4000
    exact = np.array([exact_evidence(own[None]) for own in y])
    own = rng.normal(-SHRINKAGE * y.mean(axis=1) / OMEGA, np.sqrt(1 - SHRINKAGE), (n, 120))[..., None]
    for sign, effects in ((1, None), (-1, own)):
        ratio = np.exp(sign * (integral(np.empty((n, 0)), rng, effects)[0] - exact).sum(axis=1))
        assert ratio.mean() == pytest.approx(1, abs=4 * stats.sem(ratio))
        assert stats.sem(ratio) < 0.01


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
        monkeypatch.setattr(chains, "shortfall", lambda _: "R-hat of V is 1.5")
    model, y = normal_study(6, log_sd=0.5, outlier=6.0)
    found = fit(model)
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


@pytest.mark.slow
def test_a_fit_that_cannot_be_trusted_is_refused_with_a_remedy(monkeypatch):
    monkeypatch.setattr(chains, "shortfall", lambda _: "R-hat of V is 1.5")
    monkeypatch.setattr(importance, "BUDGET", 40)
    monkeypatch.setattr(importance, "_NEEDED_ESS", 20)
    with pytest.raises(UntrustworthyError, match=r"^m: .*Give V a narrower prior"):
        fit(normal_study(6, log_sd=0.5)[0])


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
    mixture = StudentMixture(np.full(6, 1 / 6), np.zeros((6, 1)), np.ones((6, 1, 1)))
    pilot = Pilot(np.zeros(1), np.eye(1), 0.0, np.zeros((1, 1)))
    integral = Integral(model, Space(model.candidate), [pilot], np.array([32]), {0: mixture})
    impossible, possible = integral(np.array([[-2.0], [0.0]]), np.random.default_rng(1))[0][:, 0]
    assert impossible == LOG_ZERO < possible


@pytest.mark.slow
def test_chains_that_are_too_short_are_extended(monkeypatch):
    monkeypatch.setattr(chains, "shortfall", lambda posterior: "too short" * (len(posterior.values) < 8000))
    model, y = normal_study(6, log_sd=0.5)
    found = fit(model)
    assert (found.posterior.route, found.posterior.draws["V"].shape) == ("nuts", (4, 2000))
    assert found.evidence.log_evidence == pytest.approx(exact_evidence(y, 0.5), abs=0.06)
