"""Screens, light and full fits, and what ArviZ is given."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from scipy.stats import norm, rankdata

import nlmebma
from nlmebma.inference import fitting, goals, nuts
from nlmebma.workflow import launch
from nlmebma.workflow.plan import make_plan
from tests.runs.stand_ins import ANALYSIS, tables, write_study

pytestmark = [pytest.mark.stan, pytest.mark.slow, pytest.mark.usefixtures("no_plots")]
forked = pytest.mark.skipif(sys.platform != "linux", reason="only a forked worker sees a patch")

FAR = """
[models.far]
parameters = { CL = { prior = "lognormal", median = 3, log_sd = 0.05 } }
"""
NEAR = FAR.replace("far", "near").replace("median = 3", "median = 1")


def efforts(study):
    return {model: task.effort for model, task in study.manifest.tasks.items()}


@pytest.fixture(scope="module")
def with_far(tmp_path_factory):
    folder = tmp_path_factory.mktemp("far")
    return nlmebma.run(write_study(folder, ANALYSIS + FAR), folder / "results", jobs=1)


def test_a_candidate_with_no_weight_gets_a_light_fit_with_an_honest_error(with_far, tmp_path):
    precise = nlmebma.run(write_study(tmp_path, "precision = 0.02\n" + ANALYSIS + FAR), tmp_path / "out")
    assert efforts(with_far) == {"fitted": "full", "published": "full", "far": "light"}
    assert set(efforts(precise).values()) == {"full"}
    assert precise.weights["log_evidence_se"].max() <= 0.02
    light, known = with_far.weights.loc["far"], precise.weights.loc["far"]
    allowed = 3.5 * np.hypot(light["log_evidence_se"], known["log_evidence_se"])
    assert light["log_evidence"] == pytest.approx(known["log_evidence"], abs=allowed)
    assert 100 <= with_far.parameters.query("model == 'far'")["ess_bulk"].min() < 400
    assert "light" in nlmebma.status(with_far.path).loc["far", "detail"]


def test_results_do_not_depend_on_what_the_folder_held_before(with_far, tmp_path):
    """Alone, the far candidate is fitted in full. That fit must not stand in for its light one."""
    alone = ANALYSIS[: ANALYSIS.index("[models.fitted]")] + FAR
    assert efforts(nlmebma.run(write_study(tmp_path, alone), tmp_path / "out")) == {"far": "full"}
    again = nlmebma.run(write_study(tmp_path, ANALYSIS + FAR), tmp_path / "out", jobs=2)
    assert tables(again.path).items() <= tables(with_far.path).items()
    posterior = "models/far/posterior.nc"
    assert (again.path / posterior).read_bytes() == (with_far.path / posterior).read_bytes()


@forked
def test_a_candidate_that_the_screen_ranks_wrongly_ends_with_its_right_weight(tmp_path, monkeypatch, caplog):
    analysis = write_study(tmp_path, ANALYSIS + NEAR)
    right, screen = nlmebma.run(analysis, tmp_path / "right"), fitting.screen

    def misjudge(likelihood, *others):
        found = screen(likelihood, *others)
        return replace(
            found, log_evidence=found.log_evidence - 50 * (likelihood.model.candidate.name == "near")
        )

    monkeypatch.setattr(fitting, "screen", misjudge)
    with caplog.at_level("INFO", "nlmebma"):
        misled = nlmebma.run(analysis, tmp_path / "misled")
    assert "Refining near" in caplog.text
    assert right.weights.loc["near", "weight"] > 0.2
    assert tables(misled.path) == tables(right.path)


def test_a_stacking_weight_earns_a_full_fit_whatever_the_evidence(tmp_path):
    """Three subjects are slow and two are fast. Each model is hopeless alone, and needed in a stack."""
    rows = [
        (subject, hour, 100 * (hour == 0), 5 * np.exp(-clearance / 20 * hour) if hour else None)
        for subject, clearance in enumerate([1, 1, 1, 3, 3])
        for hour in (0, 12, 24)
    ]
    models = {
        name: {"parameters": {"CL": {"prior": "lognormal", "median": median, "log_sd": 0.01}}}
        for name, median in (("slow", 1), ("fast", 3))
    }
    analysis = nlmebma.Analysis(
        data={"train": pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV"]), "route": "iv"},
        parameters={"V": 20, "sigma_log": {"sd": 0.2}},
        defaults={"compartments": 1, "random": [], "error": "lognormal"},
        models=models,
    )
    study = nlmebma.run(analysis, tmp_path / "out")
    assert study.weights.loc["fast", "weight"] < 1e-20
    assert study.weights.loc["fast", "stacking_weight"] == pytest.approx(0.4, abs=0.01)
    assert efforts(study)["fast"] == "full"


@forked
def test_budgets_that_run_out_refuse_the_run_only_if_the_weights_are_in_doubt(tmp_path, monkeypatch):
    monkeypatch.setattr(goals, "_PRICE_OF_A_DRAW", 1)
    monkeypatch.setattr(nuts, "MANY_SUBJECTS", 0)
    monkeypatch.setattr(nuts, "shortfall", lambda *_: "R-hat of CL is 1.5")
    monkeypatch.setattr(fitting.Sample, "se", 0.5)
    alone = nlmebma.run(write_study(tmp_path, ANALYSIS[: ANALYSIS.index("[models.pub")]), tmp_path / "out")
    assert alone.weights.loc["fitted", "log_evidence_se"] == 0.5
    with pytest.raises(nlmebma.UntrustworthyError, match=r"fitted: Its weight may be .* budget ran out"):
        nlmebma.run(write_study(tmp_path), tmp_path / "out")
    assert nlmebma.status(tmp_path / "out").loc["fitted", "state"] == "failed"
    with pytest.raises(nlmebma.UntrustworthyError, match="has no weights"):
        nlmebma.load(tmp_path / "out")


def test_a_quick_run_stops_at_approximate_numbers_and_a_later_one_carries_on(analysis, original, tmp_path):
    out = tmp_path / "out"
    preview, final = nlmebma.run(analysis, out, quick=True), nlmebma.load(original)
    approximate = preview.weights["approximate_weight"]
    assert approximate.to_dict() == pytest.approx(final.weights["weight"].to_dict(), abs=0.05)
    assert "APPROXIMATE" in repr(preview)
    assert not (out / "weights.csv").exists()
    assert set(nlmebma.status(out)["detail"]) == {"screened"}
    screens = {path: path.stat().st_mtime_ns for path in out.glob("tasks/*.screen.npz")}
    nlmebma.run(analysis, out)
    assert len(screens) == 2
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in screens.items())
    assert tables(out).items() <= tables(original).items()


def test_a_worker_in_a_new_interpreter_gives_what_a_forked_one_does(
    analysis, original, tmp_path, monkeypatch
):
    monkeypatch.setattr(launch, "_forked", launch._spawned)
    assert tables(nlmebma.run(analysis, tmp_path / "out", jobs=1).path).items() <= tables(original).items()


def test_arviz_gets_the_samplers_statistics_and_each_subjects_likelihood(with_far):
    with xr.open_datatree(with_far.path / "models/fitted/posterior.nc") as tree:
        assert {"diverging", "energy", "tree_depth", "step_size", "lp"} <= set(tree["sample_stats"].data_vars)
        assert tree["sample_stats"]["diverging"].dtype == bool
        by_subject = tree["log_likelihood"]["DV"].load()
    assert by_subject.dims == ("chain", "draw", "subject")
    harmonic_mean = -np.log(np.exp(-by_subject).mean(["chain", "draw"])).to_pandas()
    ours = with_far.ensemble.fits["fitted"].loso.set_index("ID")["elpd"]
    assert harmonic_mean.to_dict() == pytest.approx(ours.to_dict(), abs=0.15)


def mean_is_worth(draws):
    """How many independent draws would give their mean rank as precisely, given the repeats."""
    _, first, repeats = np.unique(draws, return_index=True, return_counts=True)
    scores = norm.ppf(rankdata(draws) / (draws.size + 1))
    return draws.size**2 * scores.var() / np.sum((repeats * (scores[first] - scores.mean())) ** 2)


def test_arviz_finds_no_more_effective_draws_than_importance_sampling_had(with_far):
    """That may exceed the stated number, since a wide proposal's heavy draws lie near the mean."""
    tree, stated = with_far.posterior("far"), with_far.parameters.query("model == 'far'").iloc[0]
    assert "sample_stats" not in tree
    assert np.isnan(stated["rhat"])
    draws = tree["posterior"]["CL"].to_numpy()
    assert np.count_nonzero(np.diff(draws)) + 1 == len(np.unique(draws)) >= stated["ess_bulk"]
    assert array_stats.ess(draws, method="bulk") < 1.5 * mean_is_worth(draws)


def test_a_change_to_the_code_changes_the_keys_of_the_fits(analysis, tmp_path):
    root = Path(nlmebma.__file__).parents[1]
    for name in ("nlmebma", "stan_models"):
        shutil.copytree(root / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    script = "import sys, nlmebma.workflow.plan as p; print(p.make_plan(sys.argv[1]).manifest.tasks)"

    def key_after_editing(name):
        with (tmp_path / name).open("a") as file:
            file.write("\n")
        return subprocess.run(
            [sys.executable, "-c", script, analysis], cwd=tmp_path, capture_output=True, check=True
        ).stdout

    first = key_after_editing("nlmebma/report/page.py")
    assert first.decode().strip() == str(make_plan(analysis).manifest.tasks)
    assert key_after_editing("nlmebma/subjects/modes.py") != first
