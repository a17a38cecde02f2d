"""`nlmebma init` and `nlmebma check`."""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from nlmebma.cli import app
from nlmebma.errors import InputError
from nlmebma.records.study_data import read_study
from nlmebma.spec.analysis import Analysis
from nlmebma.workflow.check import findings, prior_check

ROOT = Path(__file__).parents[2]
THEOPHYLLINE = ROOT / "data" / "theophylline.csv"


def command(*arguments, typed=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=typed, catch_exceptions=False).stdout


@pytest.fixture
def init(tmp_path):
    def write(data, *options, typed=None):
        command("init", data, "--out", tmp_path / "analysis.toml", *options, typed=typed)
        return Analysis.from_file(tmp_path / "analysis.toml")

    return write


def median(analysis, name):
    rows = next(iter(analysis.candidates.values())).parameters
    return next(row.prior.from_score(0.0) for row in rows if row.name == name)


@pytest.mark.parametrize(
    ("study", "options", "route", "published"),
    [
        ("theophylline", [], "oral", {"CL": 2.75, "V": 31.8, "KA": 1.59}),
        ("warfarin", [], "oral", {"CL": 0.134, "V": 7.83, "KA": 0.566}),
        ("phenobarbital", ["--route", "iv"], "iv", {"CL": 0.0058, "V": 1.45}),
    ],
)
def test_starter_is_valid_and_within_an_order_of_nonmems_estimates(init, study, options, route, published):
    analysis = init(ROOT / "data" / f"{study}.csv", *options)
    assert (analysis.data.route, analysis.notes) == (route, ())
    assert list(analysis.candidates) == ["one", "one_weight", "two", "two_weight"]
    assert read_study(analysis)[0].n_subjects > 10
    for name, estimate in published.items():
        assert 0.2 < median(analysis, name) / estimate < 5


def test_a_route_that_sparse_samples_cannot_show_is_not_guessed(init):
    with pytest.raises(InputError, match="--route oral or --route iv"):
        init(ROOT / "data" / "phenobarbital.csv")


def test_units_are_asked_for_and_scale_the_priors(init, monkeypatch):
    plain = median(init(THEOPHYLLINE), "V")
    monkeypatch.setattr("nlmebma.cli.init._interactive", lambda: True)
    analysis = init(THEOPHYLLINE, "--force", "--time", "h", typed="mg\nng/mL\noral\n")
    assert analysis.data.units.factor == 1000
    assert median(analysis, "V") == pytest.approx(1000 * plain)


def test_data_keys_and_modelled_durations_reach_the_starter(init, tmp_path):
    frame = pd.read_csv(THEOPHYLLINE).rename(columns={"DV": "level"}).drop(columns="WT")
    frame.assign(RATE=-2 * frame["EVID"]).to_csv(tmp_path / 'my "study".csv', index=False)
    analysis = init(tmp_path / 'my "study".csv', "--route", "iv", "--set", 'columns = { DV = "level" }')
    assert list(analysis.candidates) == ["one", "two"]
    assert analysis.candidates["one"].structure.parameters == ("CL", "V", "DUR_IV")
    assert read_study(analysis)[0].is_observation.sum() == 132


def test_the_lines_that_a_file_needs_are_proposed(init, tmp_path):
    frame = pd.read_csv(THEOPHYLLINE, na_values=".").drop(columns="EVID")
    frame = frame.assign(Dauer=frame["AMT"] * 0 + 0.5, Route="i.v.")
    frame.set_axis(["Patient", "Zeit (h)", "Dosis", "Konz", "WT", "Dauer", "Route"], axis=1).to_csv(
        tmp_path / "d.csv", index=False
    )
    analysis = init(tmp_path / "d.csv")
    assert analysis.data.route == "iv"
    assert analysis.data.columns == {
        "ID": "Patient",
        "TIME": "Zeit (h)",
        "DV": "Konz",
        "AMT": "Dosis",
        "TINF": "Dauer",
    }
    assert "# CHECK: Dauer may be the duration of infusions." in analysis.text
    assert read_study(analysis)[0].events["RATE"][0] == 2 * frame["AMT"][0]


def test_a_doubled_dose_is_not_proposed_as_meant(init, tmp_path):
    pd.read_csv(THEOPHYLLINE).loc[lambda frame: frame.index.repeat(2)].to_csv(tmp_path / "d.csv", index=False)
    with pytest.raises(InputError, match="the same dose is given again"):
        init(tmp_path / "d.csv")


def test_subjects_held_out_do_not_size_the_priors(init, tmp_path):
    frame = pd.read_csv(THEOPHYLLINE, na_values=".")
    options = ("--force", "--set", 'holdout = "ID > 4"')
    before = init(THEOPHYLLINE, *options).candidates
    frame.loc[frame["ID"] > 4, "DV"] *= 1000
    frame.to_csv(tmp_path / "changed.csv", index=False)
    assert init(tmp_path / "changed.csv", *options).candidates == before


def test_init_overwrites_nothing_unasked(init, tmp_path):
    init(THEOPHYLLINE)
    with pytest.raises(InputError, match="--force"):
        init(THEOPHYLLINE)
    data = shutil.copy(THEOPHYLLINE, tmp_path)
    with pytest.raises(InputError, match="another name"):
        command("init", data, "--out", data, "--force")


def test_check_gives_counts_and_names_the_starter_priors_that_remain(init, tmp_path):
    text = init(THEOPHYLLINE).text
    (tmp_path / "analysis.toml").write_text(text.replace("log_sd = 1.5, starter = true", "log_sd = 1"))
    account = command("check", tmp_path / "analysis.toml", "--no-simulate")
    assert "12 subjects, 132 observations, 12 dose records" in account
    assert "Starter priors remain on omega, sigma_add, sigma_prop." in account


@pytest.mark.stan
@pytest.mark.parametrize(
    ("amount", "concentration", "words"),
    [("mg", "mg/L", "predict values of"), ("mg", "ng/mL", "too high"), ("ug", "mg/L", "too low")],
)
@pytest.mark.parametrize("study", ["theophylline", "phenobarbital"])
def test_check_catches_wrong_units(cases, study, amount, concentration, words):
    tables = tomllib.loads((cases / f"{study}.toml").read_text())
    tables["data"]["units"] = {"amount": amount, "concentration": concentration}
    account = "\n".join(findings(Analysis(tables, base=cases)))
    assert words in account
    assert ("Warning" in account) == words.startswith("too")


@pytest.mark.stan
def test_prior_check_follows_the_closed_form_of_a_bolus():
    frame = pd.DataFrame({"ID": 1, "TIME": [0, 0, 5], "AMT": [100, 0, 0], "DV": [None, 4, 3]})
    volume = {"prior": "lognormal", "median": 20, "log_sd": 0.5}
    analysis = Analysis(
        data={"train": frame, "route": "iv"},
        parameters={"CL": 1, "V": volume},
        models={"one": {"compartments": 1, "error": "additive", "parameters": {"sigma_add": {"sd": 1e-6}}}},
    )
    check = prior_check(analysis.candidates["one"], read_study(analysis)[0], seed=1)
    assert (check.observed, check.agrees) == (4, True)
    # The standard error of a 1% quantile of 400 draws is 0.09 on this scale.
    expected = np.log(5) + 0.5 * np.array([-2.326, 0, 2.326])
    assert np.log([check.low, check.median, check.high]) == pytest.approx(expected, abs=0.28)


@pytest.mark.stan
def test_check_names_the_subject_that_has_no_steady_state():
    # The second subject is given 50 an hour, and can eliminate 10.
    doses = {"AMT": [12, 0, 600, 0], "SS": [1, 0, 1, 0], "II": [12, 0, 12, 0]}
    frame = pd.DataFrame({"ID": [1, 1, 2, 2], "TIME": [0, 2, 0, 2], "DV": [None, 1, None, 30], **doses})
    analysis = Analysis(
        data={"train": frame, "route": "iv"},
        parameters={"VMAX": 10, "KM": 2, "V": 20, "sigma_add": {"sd": 0.1}},
        models={
            "one": {"compartments": 1, "elimination": "saturable", "error": "additive", "source": "a paper"}
        },
    )
    account = "\n".join(findings(analysis))
    assert "Warning: model one predicts no sample for ID 2 in any" in account
    assert "no steady state" in account
    assert "nan" not in account
    assert "data's size" not in account


@pytest.mark.stan
@pytest.mark.parametrize(("sample", "words"), [(4.8, "4.2% too high"), (5.5, "9.1% too low")])
def test_a_small_disagreement_is_told_in_percent(sample, words):
    frame = pd.DataFrame({"ID": 1, "TIME": [0, 0], "AMT": [100, 0], "DV": [None, sample]})
    analysis = Analysis(
        data={"train": frame, "route": "iv"},
        parameters={"CL": 1, "V": 20, "sigma_add": {"sd": 1e-6}},
        models={"one": {"compartments": 1, "error": "additive", "source": "a paper"}},
    )
    assert f"DISAGREES: {words}" in "\n".join(findings(analysis))
