import shutil

import pandas as pd
import pytest

from nlmebma.errors import InputError
from nlmebma.files import packaged
from nlmebma.processes import available_cores
from nlmebma.workflow import manifest
from nlmebma.workflow.plan import make_plan
from nlmebma.workflow.pool import share_of_cores
from tests.runs.stand_ins import ANALYSIS, simulated_csv


def changed_keys(analysis, edit, seed=None):
    before = make_plan(analysis).manifest.tasks
    edit()
    after = make_plan(analysis, seed).manifest.tasks
    return {model for model, task in after.items() if task.key not in {each.key for each in before.values()}}


@pytest.mark.parametrize("name", ["solvers/steps.stan", "templates/dormand_prince.stan.jinja"])
def test_a_change_to_any_stan_source_refits(analysis, tmp_path, monkeypatch, name):
    sources = shutil.copytree(packaged("stan_models"), tmp_path / "stan_models")
    monkeypatch.setattr(manifest, "packaged", lambda _: sources)
    monkeypatch.setattr("nlmebma.workflow.plan.code_digest", manifest.code_digest.__wrapped__)  # uncached
    assert changed_keys(analysis, lambda: (sources / name).write_text("")) == {"fitted", "published"}


@pytest.mark.parametrize(
    ("old", "new", "refitted"),
    [
        ("median = 1,", "median = 2,", {"fitted"}),
        ("V = 20", "V = 21", {"fitted", "published"}),
        ("[models.fitted]", "[models.renamed]  # with a comment", set()),
        ("[models.fitted]", "[models.more]\nrandom = []\n[models.fitted]", {"more"}),
        ("\n[models.published]", "prior_probability = 3\n[models.published]\nprior_probability = 1", set()),
        ("[data]", '[data]\nexternal = "train.csv"', set()),
        ("[data]", "[cluster]\ncores = 4\n[data]", set()),
        ("another study", "a paper", set()),
        ("[data]", "seed = 2\n[data]", {"fitted", "published"}),
    ],
)
def test_an_edit_changes_only_the_keys_of_the_candidates_that_it_touches(analysis, old, new, refitted):
    assert changed_keys(analysis, lambda: analysis.write_text(ANALYSIS.replace(old, new))) == refitted


def test_training_data_count_by_content(analysis):
    train = analysis.with_name("train.csv")
    assert not changed_keys(analysis, lambda: train.write_text(simulated_csv().replace(",", "\t")))
    one_dose_changed = simulated_csv().replace("5,0,100", "5,0,101")
    assert changed_keys(analysis, lambda: train.write_text(one_dose_changed)) == {"fitted", "published"}


def test_a_column_counts_only_for_the_candidates_that_read_it(analysis):
    train = analysis.with_name("train.csv")
    table = pd.read_csv(train).assign(WT=lambda table: 60 + table["ID"])
    heavy = """
[models.heavy]
effects = ["size"]
[effects.size]
on = ["CL"]
form = "power"
covariate = "WT"
reference = 70
value = 0.75
"""
    assert not changed_keys(analysis, lambda: table.to_csv(train, index=False))
    assert changed_keys(analysis, lambda: analysis.write_text(ANALYSIS + heavy)) == {"heavy"}
    assert changed_keys(analysis, lambda: table.eval("WT = 2 * WT").to_csv(train, index=False)) == {"heavy"}


def test_a_fit_is_not_reused_under_another_entrys_name(analysis):
    """Its prior sensitivity is labelled, and grouped, by entry."""
    text = ANALYSIS.replace("omega = { sd = 0.3 }", 'omega = { prior = "halfnormal", scale = 0.5 }')
    analysis.write_text(text)
    assert changed_keys(analysis, lambda: analysis.write_text(text.replace("omega =", "omega_CL =")))


def test_renaming_a_candidate_with_its_own_prior_refits_nothing(analysis):
    text = ANALYSIS.replace("CL = 1.2", 'CL = { prior = "lognormal", median = 2, log_sd = 1 }')
    analysis.write_text(text)
    assert not changed_keys(analysis, lambda: analysis.write_text(text.replace("published", "renamed")))


@pytest.mark.parametrize("source", ["", 'source = " "'])
def test_a_fixed_candidate_competes_on_training_data_only_with_a_source(analysis, source):
    text = ANALYSIS.replace('source = "another study"', source)
    analysis.write_text(text)
    with pytest.raises(InputError, match=r"published has every parameter fixed.*source =.*cannot compete"):
        make_plan(analysis)
    analysis.write_text(text.replace("[models.fitted]", ""))
    assert list(make_plan(analysis).manifest.tasks) == ["published"]


def test_the_seed_option_replaces_the_files(analysis):
    assert changed_keys(analysis, lambda: None, seed=1) == set()
    assert changed_keys(analysis, lambda: None, seed=0) == {"fitted", "published"}


def test_long_tasks_go_first_and_twins_are_fitted_once(analysis):
    lagged = '[models.wide]\nrandom = ["CL", "V"]\n[models.twin]\n'
    analysis.write_text(ANALYSIS + lagged)
    assert list(make_plan(analysis).manifest.distinct_tasks) == ["wide", "fitted", "published"]


@pytest.mark.parametrize(
    ("costs", "free", "share"),
    [([1], 8, 8), ([1, 1], 8, 4), ([1] * 20, 8, 1), ([2, 1], 2, 1), ([9, 1], 2, 2), ([6, 1, 1], 8, 6)],
)
def test_spare_cores_are_shared_by_cost(costs, free, share):
    assert share_of_cores(costs, free) == share


@pytest.mark.parametrize("variable", ["SLURM_CPUS_PER_TASK", "NSLOTS"])
def test_a_schedulers_grant_limits_the_cores(monkeypatch, variable):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setenv(variable, "3")
    assert available_cores() == 3
