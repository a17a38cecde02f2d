"""Advice that was once wrong. The patients are invented."""

import shlex
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import nlmebma
from benchmarks.dosing import patient
from nlmebma.cli import app
from nlmebma.cli.dose_text import dose_text
from nlmebma.dosing.dose import dose
from nlmebma.errors import InputError
from nlmebma.prediction.predict import predict
from nlmebma.report import plots
from tests.prediction.building import doses, lines, model, samples, setting

pytestmark = pytest.mark.stan

PATIENTS = Path(__file__).parent / "patients"
EXAMPLE = Path(__file__).parents[2] / "examples" / "vancomycin"
USUAL = {"doses": np.arange(250, 1501, 250), "intervals": [12, 24], "infusions": 2, "draws": 2000}


def _run(path, factory):
    return nlmebma.run(nlmebma.Analysis.from_file(path), factory.mktemp("results") / "study", jobs=1)


@pytest.fixture(scope="module")
def vancomycin(tmp_path_factory):
    return _run(EXAMPLE / "analysis.toml", tmp_path_factory)


def effect(on, covariate, form, value, reference=0):
    return {
        "effect": {"on": [on], "covariate": covariate, "form": form, "reference": reference, "value": value}
    }


def daily(regimen):
    return regimen.dose * 24 / regimen.interval


def test_the_clock_runs_on_into_the_regimen():
    one = setting(effects=effect("CL", "TIME > 168", "linear", 1), a=model(sd={}, effects=["effect"]))
    result = dose(
        one.ensemble, one.read(doses()), doses=[100, 200], intervals=12, auc24=(180, 220), next_dose=264
    )
    assert lines(result)["q50"].tolist() == pytest.approx([100, 200], rel=1e-4)
    assert result.best["1"].dose == 200


def test_a_covariate_that_is_the_dose_follows_the_regimen():
    a = model(sd={}, parameters={"KA": 1.0, "F": 1.0}, bioavailability=True, effects=["effect"])
    one = setting("oral", effects=effect("F", "DOSE", "power", -0.5, 100), a=a)
    result = dose(
        one.ensemble, one.read(doses(DOSE=100)), doses=[100, 200, 400], intervals=24, auc24=(1, 999)
    )
    assert lines(result)["q50"].tolist() == pytest.approx([100, 141.42, 200], rel=1e-4)
    with pytest.raises(InputError, match="DOSE seems to describe the dose"):
        dose(one.ensemble, one.read(doses(DOSE=1.4)), doses=100, intervals=24, auc24=(1, 999))


def test_added_times_change_nothing():
    one = setting(effects=effect("CL", "TIME", "linear", 0.05), a=model(sd={}, effects=["effect"]))
    records = one.read(doses(), samples(24.0))
    later = 0.356806 * np.exp(-(12 + 0.025 * (36**2 - 24**2)) / 20)  # TIME runs on after the last row
    for times in ([36], [0, 6, 12, 18, 24, 27.3, 36]):
        table = lines(predict(one.ensemble, records, times=times, residual=False, draws=2))
        assert table.groupby("TIME")["q50"].first()[[24, 36]].tolist() == pytest.approx(
            [0.356806, later], rel=1e-5
        )


def test_exposure_uses_the_patients_levels(vancomycin):
    assert lines(vancomycin.exposure(PATIENTS / "high.csv", 72, 96))["q50"][0] == pytest.approx(866, rel=0.02)


@pytest.mark.parametrize("rule", ["next", "previous", "linear"])
def test_one_history_has_one_answer(vancomycin, rule):
    options = USUAL | {"doses": [500, 1000], "intervals": 24, "draws": 500, "covariates": rule}
    first, second = (
        lines(vancomycin.dose(PATIENTS / f"creatinine_{form}.csv", **options)) for form in ("addl", "written")
    )
    assert first["q50"].tolist() == pytest.approx(second["q50"].tolist(), rel=1e-6)


@pytest.mark.parametrize("form", ["addl", "written"])
def test_a_changing_covariate_needs_a_rule(vancomycin, form):
    path = PATIENTS / f"creatinine_{form}.csv"
    for ask in (lambda: vancomycin.dose(path, **USUAL), lambda: vancomycin.exposure(path, 0, 24)):
        with pytest.raises(InputError, match=r'SCR changes.*covariates = "linear" under \[data\]'):
            ask()


def test_a_toxic_level_holds_the_dose(vancomycin):
    result = vancomycin.dose(PATIENTS / "toxic.csv", **USUAL, next_dose=108)
    hold = result.first_dose["1"].hold
    assert result.advice["1"].startswith("Hold: give no dose at time 108")
    assert hold.level <= 20
    assert 120 < hold.earliest < hold.until == lines(result)["hold_until"][0]
    assert (result.best, result.table["best"].any()) == ({}, False)
    assert result.withheld["1"].startswith("hold all doses until")
    [later] = lines(result).query("after_hold").itertuples()
    assert result.after_hold["1"] == (later.dose, later.interval, later.infusion)
    assert "<- after the hold" in dose_text(result, "1")
    marks = [
        each for axes in plots.attainment(result).axes for each in axes.lines if each.get_marker() == "D"
    ]
    assert [dose for each in marks for dose in each.get_xdata()] == [later.dose]


def test_a_drifting_patient_gets_a_reason_or_a_dose_that_follows_the_drift(vancomycin):
    result = vancomycin.dose(PATIENTS / "drift.csv", **USUAL)
    assert "the last 3 levels (26, 24, 23.8) are all above" in result.withheld["day20"]
    recent = vancomycin.dose(PATIENTS / "drift.csv", **USUAL, level_half_life=24)
    assert 1020 <= daily((recent.best | recent.after_hold)["day20"]) <= 1530


def test_an_outlier_is_flagged_with_the_answer_without_it(vancomycin):
    path, options = PATIENTS / "outlier.csv", USUAL | {"covariates": "next"}
    result = vancomycin.dose(path, **options)
    assert result.levels["flag"].tolist() == ["", "outlier", ""]
    assert "Without it" in result.advice["outlier"]
    cleaned = pd.read_csv(path).replace({"DV": {58.0: np.nan}})
    without = result.without_outliers.query("model == 'average'")["q50"].tolist()
    assert without == pytest.approx(lines(vancomycin.dose(cleaned, **options))["q50"].tolist(), rel=0.02)
    assert vancomycin.dose(PATIENTS / "outlier_control.csv", **options).without_outliers.empty

    asked, clean = (vancomycin.exposure(each, 48, 72, covariates="next") for each in (path, cleaned))
    assert any("level of 58" in note for note in asked.notes)
    assert lines(asked)["q50_without_outliers"].tolist() == pytest.approx(
        lines(clean)["q50"].tolist(), rel=0.02
    )


def test_a_peak_is_reached_with_the_least_exposure(tmp_path_factory):
    result = _run(PATIENTS / "gentamicin.toml", tmp_path_factory).dose(
        PATIENTS / "gentamicin.csv",
        doses=range(240, 641, 40),
        intervals=[12, 24, 36, 48],
        infusions=0.5,
        peak=(20, 30),
    )
    [best] = lines(result).query("best").itertuples()
    assert (best.interval >= 24, best.trough < 2, best.p_within > 0.9) == (True, True, True)


def test_each_target_of_several_shows_how_it_is_missed():
    one = setting(a=model(sd={}))
    result = dose(one.ensemble, one.read(doses()), doses=100, intervals=24, trough=(None, 9), peak=(20, 30))
    assert dose_text(result, "1").splitlines()[5].split()[-4:] == ["0%", "0%", "100%/0%", "0%"]


@pytest.mark.parametrize(
    ("amounts", "said"), [([60, 80], True), ([125, 200], True), ([40, 100], False), ([100, 200], False)]
)
def test_a_wider_range_is_suggested_only_where_it_could_help(amounts, said):
    one = setting(a=model(sd={"CL": 0.15}))
    result = dose(one.ensemble, one.read(doses()), doses=amounts, intervals=24, auc24=(75, 133))
    assert ("a wider range" in result.advice["1"]) == said


def test_an_auc_is_reached_with_the_lowest_peak_even_with_no_limits(vancomycin):
    options = {"doses": range(250, 5001, 250), "intervals": [12, 24, 48, 72], "infusions": [1, 2, 3]}
    result = dose(vancomycin.ensemble, vancomycin.read(EXAMPLE / "patient.csv"), **options, auc24=(400, 600))
    assert result.best["1"][:2] == (750, 12)


@pytest.mark.parametrize(
    ("valid", "named"), [({}, False), ({"WT": [1, 200]}, False), ({"CRCL": [9, 200]}, True)]
)
def test_a_published_model_needs_a_range_for_each_covariate(valid, named):
    one = setting(effects=effect("CL", "CRCL", "power", 1, 90), a=model(effects=["effect"], valid=valid))
    result = dose(one.ensemble, one.read(doses(CRCL=90, WT=70)), doses=100, intervals=24, auc24=(50, 200))
    assert bool(result.best) == named
    assert named or "valid = { CRCL = [LOW, HIGH] }" in result.withheld["1"]


@pytest.mark.parametrize("amounts", ["1,250", "750,1,000", "12,500", "500:1,500:250"])
def test_a_comma_that_may_mark_thousands_is_refused(vancomycin, amounts):
    line = f"dose {shlex.quote(str(vancomycin.path))} patient.csv --every 12 --dose {amounts}"
    with pytest.raises(InputError, match="may be one dose or two"):
        CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


@pytest.mark.parametrize(
    "moment",
    [
        pd.Timestamp("2026-03-17 09:10"),
        datetime(2026, 3, 17, 9, 10),
        np.datetime64("2026-03-17T09:10"),
        "17/03/2026 09:10",
    ],
    ids=["Timestamp", "datetime", "datetime64", "text"],
)
def test_a_timestamp_is_a_next_dose(vancomycin, moment):
    options = {
        "doses": 500,
        "intervals": 12,
        "infusions": 1,
        "covariates": "previous",
        "level": "typical",
        "draws": 2,
    }
    result = vancomycin.dose(PATIENTS / "outlier.csv", **options, next_dose=moment, window=(moment, 99))
    assert result.first_dose["outlier"].due == 75
    assert result.target.endswith("from 2026-03-17 09:10 to 2026-03-18 09:10")


@pytest.mark.parametrize(("other", "warned"), [(1.4, False), (4.0, True)])
def test_model_priors_are_mentioned_only_where_they_change_the_choice(other, warned):
    two = setting(a=model(sd={"CL": 0.1}), b=model(CL=other, sd={"CL": 0.1}))
    result = dose(two.ensemble, two.read(doses()), doses=[120, 400], intervals=24, auc24=(70, 150))
    assert lines(result)["rests_on_priors"].all() == warned
    assert any("model priors" in note for note in result.notes) == warned


def test_a_patient_whose_levels_leave_a_curved_ridge_is_advised(vancomycin):
    """Two compartments can explain these low early troughs by clearance, or by a deep periphery."""
    rng, times = np.random.default_rng(3), np.arange(35.5, 380, 48)
    rows = [patient(i, rng, times, times[-3] - 36)[0] for i in range(33)][-1]
    table = vancomycin.predict(rows, level="forecast").summary()
    assert table["ess"].min() > 500
