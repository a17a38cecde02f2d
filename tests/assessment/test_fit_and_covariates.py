"""Individual residuals, shrinkage, time after dose and covariate effects, against algebra."""

import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nlmebma.assessment.covariate_effects import covariate_effects
from nlmebma.assessment.covariates import natural_strata
from nlmebma.assessment.curves import subject_curves
from nlmebma.assessment.dose_times import time_after_dose
from nlmebma.assessment.effects import shrinkage
from nlmebma.assessment.individual import fitted_rows
from nlmebma.assessment.leading import leading
from nlmebma.assessment.reference_subject import median_regimen
from nlmebma.assessment.vpc import AFTER_DOSE, replicate_study
from nlmebma.averaging.ensemble import combine
from nlmebma.inference.fit import fit_candidate
from nlmebma.spec.analysis import Analysis
from tests.assessment.simulated import study
from tests.prediction.building import Setting, bolus, doses, model, samples, setting

pytestmark = pytest.mark.stan


def test_individual_predictions_residuals_and_shrinkage_of_a_conjugate_model():
    # At time 0, log DV = log 5 - eta + error. With SDs 0.4 and 0.3, eta's posterior mean is 0.64 of the gap.
    gaps = np.random.default_rng(1).normal(0, 0.5, 30)
    train = pd.concat(
        pd.concat([doses(ID=str(i)), samples(0, 5 * np.exp(gap), ID=str(i))]) for i, gap in enumerate(gaps)
    )
    only = model(sd={"V": 0.4}, error="lognormal", sigma={"log": 0.3})
    ensemble = setting(data={"train": train}, only=only).ensemble
    rows = fitted_rows(ensemble, ensemble.train)
    assert rows["pred"].to_numpy() == pytest.approx(5)
    assert rows["ipred"].to_numpy() == pytest.approx(5 * np.exp(0.64 * gaps + 0.24**2 / 2), rel=0.07)
    assert rows["iwres"].to_numpy() == pytest.approx(0.36 * gaps / 0.3, abs=0.23)  # 4 × 0.8 / √192
    assert shrinkage(ensemble, "only", "V") == pytest.approx(1 - 0.64 * gaps.std(ddof=1) / 0.4, abs=0.03)


def test_time_after_dose_counts_additional_doses_and_starts_again_at_a_reset():
    records = setting(only=model()).read(
        samples(0),
        doses(1, ADDL=2, II=12),
        samples([5, 13, 14]),
        doses(20),
        samples([22, 26, 60]),
        samples(61).assign(EVID=3),
        samples(62),
        doses(0, ID="2"),
        samples(7, ID="2"),
    )
    after = time_after_dose(records)[records.events["EVID"] == 0]
    np.testing.assert_array_equal(after, [np.nan, 4, 12, 1, 2, 1, 35, np.nan, 7])


def test_a_check_against_time_after_dose_pools_the_doses():
    made = setting(only=model())
    rows = [(doses(ID=i, ADDL=1, II=24), samples([2, 8, 26, 32], [4, 3, 6, 5], ID=i)) for i in "abcd"]
    replicates = replicate_study(made.ensemble, made.read(*(each for own in rows for each in own)))
    medians = replicates.vpc(against=AFTER_DOSE).query("statistic == 'q0.5'")
    assert medians[["x", "n", "observed"]].to_numpy().tolist() == [[2, 8, 5], [8, 8, 4]]


def test_natural_strata_are_dose_groups_levels_and_halves():
    frame = study(20)
    number = frame["ID"].astype(int)
    frame = frame.assign(AMT=frame["AMT"] * (1 + number % 2), AGE=number, RARE=number == 1)
    splits = natural_strata(setting(only=model()).read(frame.astype({"RARE": int})), ["AGE", "RARE"])
    assert {name: labels.value_counts().to_dict() for name, labels in splits.items()} == {
        "first dose": {"100": 10, "200": 10},
        "AGE": {"at most 10.5": 10, "over 10.5": 10},
    }


def test_covariate_effects_are_ratios_of_closed_forms_mixed_by_weight():
    effects = {
        "size": {"on": ["CL"], "covariate": "WT", "form": "power", "reference": 70, "value": 0.75},
        "sex": {"on": ["V"], "covariate": "SEX == 'f'", "form": "exponential", "value": -0.5},
    }
    made = setting(
        effects=effects,
        size=model(effects=["size"], prior_probability=0.3),
        both=model(effects=["size", "sex"], prior_probability=0.7),
    )
    people = zip("abc", (35, 70, 140), "mmf", strict=True)
    records = made.read(*(doses(ID=i, SS=1, II=12, WT=wt, SEX=sex) for i, wt, sex in people))
    found = covariate_effects(made.ensemble, records)
    table = found.table.set_index(["covariate", "value", "metric"])

    def exposure(CL, V):
        peak = 100 / V / -np.expm1(-CL / V * 12)
        return np.array([100 / CL, peak, peak * bolus(12, CL, V) / bolus(0, CL, V)])

    assert found.window == (0, 12) and set(table["reference"]) == {"70", "m"}
    metrics = ["auc", "peak", "trough"]
    for weight in (35, 140):
        ratios = exposure((weight / 70) ** 0.75, 20) / exposure(1, 20)
        assert table["q50"]["WT"][str(weight)][metrics].to_numpy() == pytest.approx(ratios, rel=1e-4)
    peak = exposure(1, 20 * np.exp(-0.5))[1] / exposure(1, 20)[1]
    assert table.loc[("SEX", "f", "peak"), ["q2.5", "q50"]].tolist() == pytest.approx([1, peak], rel=1e-4)
    trough = table.loc["SEX", "f", "trough"]
    assert trough["q50"] < 1 and trough["q97.5"] == pytest.approx(1)
    assert table.loc[("WT", "140", "auc"), "p_within"] == 0
    same = replace(records, covariates=records.covariates.assign(WT=70.0, SEX="m"))
    assert covariate_effects(made.ensemble, same) is None


@pytest.mark.parametrize(
    ("given", "window"),
    [
        ([doses(time) for time in (0, 12.5, 24)], (24, 35.5)),
        ([doses(0, ADDL=3, II=8)], (24, 32)),
        ([doses(time, RATE=100) for time in range(5)], (0, 48)),  # one infusion, in pieces
        ([doses(0), doses(0.25, RATE=10)], (0, 48)),  # a load, then an infusion
        ([doses(0), doses(10).assign(EVID=4)], (10, 48)),
    ],
)
def test_exposure_is_of_one_interval_only_where_dosing_is_regular(given, window):
    assert median_regimen(setting(only=model()).read(*given, samples(48)))[1] == window


@pytest.mark.parametrize(("route", "rate"), [("iv", 200), ("oral", 0)])
def test_a_curve_of_many_doses_reaches_each_peak(route, rate):
    made = setting(route, only=model(CL=4, parameters={} if rate else {"KA": 1.0}))
    records = made.read(doses(0, ADDL=9, II=24, RATE=rate), samples(240))
    [curve] = subject_curves(made.ensemble, records, [0], level="typical", residual=False, draws=64)
    peak = 50 * -np.expm1(-0.1) if rate else 5 * 0.2 ** (0.2 / 0.8)
    highest = pd.Series(curve.quantiles[2]).groupby(curve.times // 24).max()[:10]
    assert highest.to_numpy() == pytest.approx(peak, rel=0.1)


def test_a_derived_covariate_is_moved_as_it_stands():
    effects = {"renal": {"on": ["CL"], "covariate": "CRCL", "form": "power", "reference": 80, "value": 1}}
    data = {"derive": {"CRCL": "80 / SCR + 0 * TIME"}, "covariates": "linear"}
    made = setting(data=data, effects=effects, only=model(effects=["renal"]))
    records = made.read(*(doses(ID=str(scr), SS=1, II=12, SCR=scr) for scr in (0.5, 1.0, 2.0)))
    auc = covariate_effects(made.ensemble, records).table.query("metric == 'auc'")
    assert dict(zip(auc["value"], auc["q50"], strict=True)) == pytest.approx({"40": 2, "160": 0.5}, rel=1e-4)


def test_the_leading_candidates_hold_all_but_a_thousandth_of_the_weight():
    priors = {"light": 0.0005, "heavy": 0.9, "some": 0.0995}
    made = setting(**{name: model(CL=1 + p, prior_probability=p) for name, p in priors.items()})
    assert leading(made.ensemble).weights["weight"].to_dict() == pytest.approx(
        {"heavy": 0.9 / 0.9995, "some": 0.0995 / 0.9995}
    )
    assert leading(made.ensemble, least=3).ranked == ["heavy", "some", "light"]


def test_a_covariate_of_the_response_alone_shows_on_that_endpoint():
    tables = tomllib.loads((Path(__file__).parents[2] / "examples/pkpd/analysis.toml").read_text())
    del tables["data"]["train"], tables["models"]["sigmoid"]
    tables["defaults"] |= {"random": [], "effects": ["old"]}
    tables["effects"] = {
        "old": {"on": ["BASE"], "covariate": "AGE", "form": "power", "reference": 40, "value": 1}
    }
    tables["parameters"] = {"CL": 2, "V": 30, "BASE": 100, "KOUT": 0.1, "IC50": 1.5}
    tables["parameters"] |= {"sigma_prop_cp": {"sd": 0.1}, "sigma_add_marker": {"sd": 4}}
    analysis = Analysis(tables)
    fits = {name: fit_candidate(each, None, seed=1) for name, each in analysis.candidates.items()}
    made = Setting(analysis, combine(analysis.candidates, fits, None, 1))
    records = made.read(*(doses(ID=str(age), AGE=age, DVID=1) for age in (20, 40, 80)))
    ratios = covariate_effects(made.ensemble, records).table.groupby(["endpoint", "value"])["q50"]
    expected = {("cp", "20"): 1, ("cp", "80"): 1, ("marker", "20"): 0.5, ("marker", "80"): 2}
    assert ratios.min().to_dict() == pytest.approx(expected, rel=1e-3)
    assert ratios.max().to_dict() == pytest.approx(expected, rel=1e-3)
