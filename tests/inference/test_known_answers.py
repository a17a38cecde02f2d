"""Real studies against another program's evidences and posteriors."""

from functools import cache

import numpy as np
import pytest

from benchmarks.known import EVIDENCE, fit_case, worst_median

pytestmark = [pytest.mark.stan, pytest.mark.slow]

fitted = cache(lambda name, model: fit_case(name, model, seed=1))


def assert_accepted(fit):
    table = fit.posterior.diagnostics
    assert table[["ess_bulk", "ess_tail"]].min(axis=None) >= 400
    assert table["rhat"].max() <= 1.01
    assert fit.evidence.se <= 0.03


@pytest.mark.parametrize(("name", "model"), EVIDENCE.index[EVIDENCE["kind"] == "regular"])
def test_regular_candidates(name, model):
    fit = fitted(name, model)
    assert_accepted(fit)
    assert fit.posterior.route == "nuts"
    assert fit.evidence.log_evidence == pytest.approx(EVIDENCE["log_evidence"][name, model], abs=0.1)
    assert worst_median(name, model, fit) < 0.25


@pytest.mark.parametrize(
    ("name", "model"), [("phenobarbital", "two"), ("warfarin", "two"), ("warfarin_lag", "one")]
)
def test_hard_candidates_take_the_second_route(name, model):
    fit = fitted(name, model)
    assert_accepted(fit)
    assert fit.posterior.route == "importance"
    assert "Importance sampling" in fit.notes[0]
    assert fit.evidence.log_evidence == pytest.approx(EVIDENCE["log_evidence"][name, model], abs=0.15)
    assert fit.posterior.diagnostics["ess_bulk"].max() <= (fit.evidence.se / 1.5) ** -2


def test_warfarins_second_mode_has_its_mass():
    assert np.mean(fitted("warfarin", "two").posterior.draws["VP"] > 13.2) == pytest.approx(0.15, abs=0.05)


@pytest.mark.parametrize("name", ["theophylline", "warfarin"])
def test_leave_one_subject_out_totals(name):
    assert fitted(name, "one").loso["elpd"].sum() == pytest.approx(
        EVIDENCE["elpd_loso"][name, "one"], abs=0.3
    )


@pytest.mark.parametrize(
    ("model", "entry", "spread"), [("one", "CL", 0.5), ("one", "omega", 2), ("two", "VP", 2)]
)
def test_prior_sensitivity_agrees_with_a_refit(model, entry, spread):
    table = fitted("phenobarbital", model).prior_sensitivity.set_index(["entry", "spread"])
    refit = fit_case("phenobarbital", model, seed=2, widen={entry: spread})
    assert table["log_evidence"][entry, spread] == pytest.approx(refit.evidence.log_evidence, abs=0.2)
