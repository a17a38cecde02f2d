"""What the report says about studies whose right answer is known."""

import re

import numpy as np
import pandas as pd
import pytest

from nlmebma.assessment.validate import validate
from nlmebma.report.checked_study import CheckedStudy
from nlmebma.report.page import build_report, findings_of
from nlmebma.report.provenance import Provenance
from nlmebma.report.wording import joined, number, percent
from tests.assessment.simulated import study
from tests.prediction.building import model, setting

PROVENANCE = Provenance("study", "seed = 1", "nlmebma run study.toml", {"seed": 1}, {}, starter_priors=False)


def inputs(external=None, train=None, **models):
    made = setting(data=None if train is None else {"train": train}, **models)
    records = None if external is None else made.read(external)
    scored = records is not None and records.is_observation.any()
    validation = validate(made.ensemble, records, levels="new", draws=1000) if scored else None
    return made.ensemble, records, validation


def findings(*arguments, provenance=PROVENANCE, **models):
    checked = CheckedStudy(*inputs(*arguments, **models), provenance)
    return {each.topic: each.text for each in findings_of(checked)}


@pytest.mark.stan
def test_with_clearance_doubled_the_page_opens_by_saying_that_calibration_failed():
    report = build_report(*inputs(study(1000, CL=2), only=model()), PROVENANCE)
    assert report.findings[0].text.startswith("Calibration failed for new subjects")
    assert re.search(r"predictions are too high \(mean PIT 0\.[0-3]\d\)", report.findings[0].text)
    page = report.files["report.html"].decode()
    assert page.index("Calibration failed") < page.index("The candidate misses") < page.index("<nav>")
    assert len(page) < 10e6


@pytest.mark.stan
def test_the_true_candidate_raises_no_alarm():
    found = findings(study(400), only=model())
    assert list(found) == ["Weights", "Calibration"]
    assert found["Calibration"].startswith("Predictions were calibrated")


@pytest.mark.stan
def test_a_bias_that_cancels_over_time_is_still_a_misfit():
    frame = study(200)
    frame["DV"] *= frame["TIME"].map({1: 1.1, 6: 1, 24: 0.73})
    found = findings(frame, a=model(), b=model(CL=1.02))
    assert "failed" not in found["Calibration"]
    assert (
        "All candidates miss the external data (too low at time 1 and too high at time 24)" in found["Misfit"]
    )


@pytest.mark.stan
def test_two_subjects_in_the_wrong_unit_are_enough_to_fail():
    frame = study(2)
    assert "Calibration failed" in findings(frame.assign(DV=frame["DV"] * 1000), only=model())["Calibration"]


@pytest.mark.stan
def test_a_mixed_population_makes_averaging_win_and_predictions_multimodal():
    both = pd.concat([study(40, CL=0.4), study(40, CL=3).assign(ID=lambda frame: "b" + frame["ID"])])
    found = findings(both, slow=model(CL=0.4), fast=model(CL=3))
    assert "the average did better against “slow” and “fast”" in found["Averaging"]
    assert "multimodal" in found["Shape"]
    assert "model priors" in found["Divergence"]
    assert "Misfit" not in found


@pytest.mark.stan
def test_it_says_so_when_averaging_loses():
    undecided = study(1, times=np.array([1e-3])).assign(ID="early")  # too soon for clearance to show
    models = {"right": model(prior_probability=0.6), "wrong": model(CL=3, prior_probability=0.4)}
    found = findings(study(40), undecided, **models)
    assert "“right”, averaging did worse" in found["Averaging"]


@pytest.mark.stan
def test_the_share_of_variance_between_models_follows_from_algebra():
    # With no elimination to speak of, the predictions are N(5, 1) and N(4, 1): 0.25 of 1.25 is between.
    common = {"CL": 1e-9, "sd": {}, "error": "additive", "sigma": {"add": 1}}
    found = findings(study(2).assign(DV=np.nan), a=model(V=20, **common), b=model(V=25, **common))
    assert "make up 20% of" in found["Variance"]
    assert "untested" in found["Calibration"]


@pytest.mark.stan
def test_a_subject_who_decides_alone_is_named():
    train = pd.concat([study(3, CL=1), study(1, CL=8).assign(ID="odd")])
    found = findings(None, train, slow=model(), fast=model(CL=2))
    assert "“fast” is not firm" in found["Firmness"]
    assert "ID odd decides it alone: without that subject “slow” leads" in found["Firmness"]


@pytest.mark.stan
def test_starter_priors_are_confessed():
    provenance = Provenance("study", "", "", {}, {}, starter_priors=True)
    assert "starter priors" in findings(provenance=provenance, only=model())["Priors"]


@pytest.mark.stan
@pytest.mark.parametrize(
    ("data", "plots"),
    [
        ({}, set()),
        ({"external": study(1).assign(DV=np.nan)}, {"subjects", "profiles", "mixture"}),
        (
            {"train": study(1)},
            {"subjects", "profiles", "mixture", "vpc_training", "calibration", "observed_predicted", "npde"}
            | {"observed_individual", "residuals", "individual_fits"},
        ),
    ],
)
def test_one_candidate_with_little_data_gets_the_plots_that_apply(data, plots):
    report = build_report(*inputs(**data, only=model(sd={})), PROVENANCE)
    assert set(report.files) == {"report.html", *(f"plots/{name}.svg" for name in plots)}
    assert report.files["report.html"].count(b"<img") == len(plots)


def test_rounding_never_claims_none_or_all():
    shares = [0, 1e-7, 0.004, 0.5, 0.996, 1 - 1e-7, 1]
    assert [percent(share) for share in shares] == [
        "0%",
        "under 0.1%",
        "0.4%",
        "50%",
        "99.6%",
        "over 99.9%",
        "100%",
    ]


def test_numbers_and_lists_read_well():
    assert [number(x) for x in (0.09996, 1234.5, -2.5e-9, np.nan)] == ["0.100", "1,234", "−2.50e−09", "–"]
    assert [joined("abcde"[:n]) for n in (1, 3, 5)] == ["a", "a, b and c", "a, b, c and 2 more"]


@pytest.mark.stan
def test_a_sample_far_from_its_subjects_fit_is_named_in_the_findings_and_the_plot():
    frame = study(8, times=np.array([1.0, 2, 4, 8, 12, 24]))
    assert "Outliers" not in findings(None, frame, only=model())
    frame.loc[16, "DV"] *= 2
    report = build_report(*inputs(None, frame, only=model()), PROVENANCE)
    assert [each.text for each in report.findings if "in row 18 (ID 3, " in each.text]
    assert b">row 18<" in report.files["plots/residuals.svg"]
    assert report.tables["residuals"].set_index("row")["iwres"].idxmax() == 18


@pytest.mark.stan
def test_many_candidates_are_folded_away():
    def unfolded(count):
        models = {f"m{k}": model(CL=1 + k / 100) for k in range(count)}
        page = build_report(*inputs(study(2), **models), PROVENANCE).files["report.html"].decode()
        assert all(f"<summary>{name} " in page for name in models)
        depth, lines = 0, 0
        for tag in re.findall("</?details|<tr>", page):
            depth += {"<details": 1, "</details": -1, "<tr>": 0}[tag]
            lines += (depth, tag) in ((0, "<tr>"), (1, "<details"))
        return lines

    assert unfolded(32) == unfolded(14) < 50


@pytest.mark.stan
def test_one_subject_and_no_training_data_give_one_plain_sentence_on_averaging():
    found = findings(study(1), a=model(), b=model(CL=1.2))
    assert found["Averaging"].endswith("compare with. So few subjects cannot show whether averaging helps.")
