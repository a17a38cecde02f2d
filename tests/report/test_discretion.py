"""What the report must not show or claim, and what it must survive."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import nlmebma
from nlmebma.averaging.tables import result_tables
from nlmebma.errors import InputError
from nlmebma.prediction.predict import predict
from nlmebma.records.study_data import read_study
from nlmebma.report.figures import curves, random_effects
from nlmebma.report.page import build_report
from nlmebma.report.paths import without_folders
from nlmebma.workflow import outputs
from tests.assessment.simulated import study
from tests.prediction.building import model
from tests.report.test_findings import PROVENANCE, inputs
from tests.runs.test_stored_folder import STORED

SIZE = {"size": {"on": ["CL"], "covariate": "WT", "form": "power", "reference": 70, "value": 0.75}}


def analysis(train, **tables):
    tables.setdefault("models", {"only": model(effects=["size"])})
    return nlmebma.Analysis(data={"train": train, "route": "iv"}, effects=SIZE, **tables)


@pytest.mark.stan
def test_only_columns_that_are_used_or_asked_for_are_shown_and_no_path(tmp_path, monkeypatch):
    plotted = []
    draw = random_effects.covariates

    def spy(*arguments, **options):
        chart = draw(*arguments, **options)
        plotted.extend(panel.x.label for panel in chart.panels)
        return chart

    monkeypatch.setattr(random_effects, "covariates", spy)
    frame, file = study(6), tmp_path / "ward seven" / "study.csv"
    number = frame["ID"].astype(int)
    file.parent.mkdir()
    frame.assign(NAME="Surname" + frame["ID"], MRN=7654320 + number, AGE=30 + number).to_csv(
        file, index=False
    )
    done = nlmebma.run(analysis(str(file), report={"covariates": ["AGE"]}), tmp_path / "out", jobs=1)
    page = (done.path / "report.html").read_text("utf-8")
    assert plotted == ["AGE", "WT"]
    assert "study.csv" in page and "33.5 (31 to 36)" in page
    pictures = "".join(path.read_text("utf-8") for path in done.path.glob("plots/*.svg"))
    page += "".join(re.findall(">(.*?)</text>", pictures))
    assert [
        text for text in ("Surname", "7654321", "7.654", "ward seven", str(tmp_path)) if text in page
    ] == []


@pytest.mark.stan
def test_the_check_is_split_first_by_the_candidates_covariates_and_halves_are_side_by_side(tmp_path):
    frame = study(20)
    frame = frame.assign(**dict.fromkeys(["AGE", "HT", "ALB"], frame["ID"].astype(int)))
    done = nlmebma.run(analysis(frame, report={"covariates": ["AGE", "HT", "ALB"]}), tmp_path, jobs=1)
    picture = (done.path / "plots/vpc_training_strata.svg").read_text("utf-8")
    assert re.findall(r">(\w+): over", picture) == ["WT", "AGE", "HT"]
    tops = re.findall(r"translate\(\S+ (\S+)\)", picture)
    assert len(tops) == 6 and tops[::2] == tops[1::2]


def test_a_column_that_is_asked_for_must_exist():
    with pytest.raises(InputError, match=r"report: .*AGE"):
        read_study(analysis(study(2), report={"covariates": ["AGE"]}))


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ('train = "/home/a b/pk.csv"  # from /mnt/share/raw.csv', 'train = "pk.csv"  # from raw.csv'),
        (r"train = 'C:\Users\a b\pk.csv'", "train = 'pk.csv'"),
        (
            r'data = { train = "\\\\host\\a\\pk.csv", external = "~/b/x.csv" }',
            'data = { train = "pk.csv", external = "x.csv" }',
        ),
        (
            '[cluster]\nsetup = [\n  "source /opt/a/activate",\n]',
            '[cluster]\nsetup = [\n  "source activate",\n]',
        ),
        ('covariate = "CL /V/2"  # mg/L/h', 'covariate = "CL /V/2"  # mg/L/h'),
        (
            'train = "data/pk.csv"  # https://example.org/a/b',
            'train = "data/pk.csv"  # https://example.org/a/b',
        ),
    ],
)
def test_absolute_paths_lose_their_folders(written, shown):
    assert without_folders(written) == shown


@pytest.mark.stan
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_subject_with_samples_and_no_doses_gets_every_plot(place):
    frame = study(3)
    frame = frame[(frame["ID"] != str(place + 1)) | (frame["AMT"] == 0)]
    additive = {"error": "additive", "sigma": {"add": 3}}
    report = build_report(*inputs(None, frame, a=model(**additive), b=model(CL=2, **additive)), PROVENANCE)
    assert b"could not be drawn" not in report.files["report.html"]
    assert b"withheld" not in report.files["report.html"]
    assert {"subjects", "profiles", "mixture", "individual_fits"} <= {name[6:-4] for name in report.files}


@pytest.mark.stan
@pytest.mark.parametrize(
    ("home", "name", "said"),
    [(curves, "subjects", "plot could not be drawn"), (outputs, "build_report", "could not be made")],
)
def test_no_failure_in_the_report_loses_the_run(home, name, said, tmp_path, monkeypatch):
    monkeypatch.setattr(home, name, lambda *_, **__: 1 / 0)
    nlmebma.run(analysis(study(3)), tmp_path, jobs=1)
    assert pd.read_csv(tmp_path / "weights.csv")["weight"].tolist() == [1]
    assert said in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.stan
def test_with_no_training_data_no_model_is_the_best():
    ensemble, external, validation = inputs(study(20), wrong=model(CL=3), right=model())
    assert set(validation.metrics["model"]) == {"average", "stacking", "wrong", "right"}
    assert "best" not in set(validation.differences["against"])
    assert result_tables(ensemble)["sensitivity_candidates"]["leader"].isna().all()
    assert "no best single model" in predict(ensemble, external, weights="best", draws=100).notes[0]
    report = build_report(ensemble, external, validation, PROVENANCE)
    found = {each.topic: each.text for each in report.findings}
    assert "no best single model" in found["Weights"]
    assert "did better against “wrong”; did worse against “right”" in found["Averaging"]
    page = report.files["report.html"].decode()
    assert "Leader" not in page and "The best model" not in page


@pytest.mark.stan
@pytest.mark.parametrize("route", ["nuts", "importance"])
def test_diagnostics_of_chains_are_shown_only_for_chains(route):
    """Format 1 stored an R-hat for resampled draws too."""
    ensemble = nlmebma.load(STORED).ensemble
    fit = ensemble.fits["fitted"]
    ensemble.fits["fitted"] = replace(fit, posterior=replace(fit.posterior, route=route))
    report = build_report(ensemble, None, None, PROVENANCE)
    page, chains = report.files["report.html"].decode(), route == "nuts"
    assert [word in page for word in ("R-hat", "Divergences", "plot-traces")] == [chains] * 3
    assert np.isfinite(result_tables(ensemble)["parameters"]["rhat"]).all() == chains
