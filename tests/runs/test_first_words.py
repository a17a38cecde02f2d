"""`run` and `submit` say what `check` says, before they fit anything."""

import numpy as np
import pandas as pd
import pytest

import nlmebma
from nlmebma.records.read import read_records
from nlmebma.spec.data_settings import DataSettings
from nlmebma.workflow import running
from nlmebma.workflow.check import findings
from nlmebma.workflow.stray_samples import stray_samples
from tests.runs.stand_ins import ANALYSIS


class FittingBegan(Exception):
    pass


def scale(analysis, factor, rows=slice(None)):
    table = pd.read_csv(analysis.with_name("train.csv"), na_values=".").set_axis(range(2, 22))
    table.loc[rows, "DV"] *= factor
    table.to_csv(analysis.with_name("train.csv"), index=False)


@pytest.fixture(params=["run", "submit"])
def first_words(request, analysis, tmp_path, caplog, monkeypatch):
    def begin(*_, **__):
        raise FittingBegan

    def say():
        if request.param == "submit":
            nlmebma.submit(analysis, tmp_path / "out", scheduler="slurm", dry_run=True)
        else:
            with pytest.raises(FittingBegan):
                nlmebma.run(analysis, tmp_path / "out")
        return "\n".join(record.getMessage() for record in caplog.records if record.levelname == "WARNING")

    monkeypatch.setattr(running, "run_tasks", begin)
    return say


@pytest.mark.stan
def test_good_data_get_no_warning(first_words):
    assert first_words() == ""


@pytest.mark.stan
def test_a_wrong_unit_is_told_as_check_tells_it(analysis, first_words):
    scale(analysis, 1000)
    verdicts = [line for line in findings(nlmebma.Analysis.from_file(analysis)) if "times too low" in line]
    said = first_words()
    assert (len(verdicts), "Check the units" in said) == (2, True)
    assert set(verdicts) <= set(said.splitlines())


@pytest.mark.stan
def test_a_stray_sample_and_a_training_subject_among_the_external_are_named(analysis, first_words):
    scale(analysis, 100, [9])
    analysis.write_text(ANALYSIS.replace("[data]", '[data]\nexternal = "train.csv"'))
    said = first_words()
    assert "train.csv, row 9 (ID 2)" in said
    assert "5 subjects identical to a training subject" in said


@pytest.mark.parametrize("factor", [100, 1000])
@pytest.mark.parametrize("name", ["theophylline", "phenobarbital", "warfarin"])
def test_only_a_sample_that_is_far_too_large_is_named_in_a_real_study(request, name, factor):
    table = pd.read_csv(request.config.rootpath / f"data/{name}.csv", na_values=".")
    settings = DataSettings(route="oral")
    assert stray_samples(read_records(table, settings)) == []
    measured = table.index[table["DV"] > 0]
    for position in measured[[10, 50, 90]]:
        wrong = table.assign(DV=table["DV"].where(table.index != position, table["DV"] * factor))
        [message] = stray_samples(read_records(wrong, settings))
        assert f", row {position + 2} (ID" in message


def single_doses(amounts, times, samples):
    """One subject for each amount, with a row of `samples` at `times`."""
    rows = []
    for number, (amount, values) in enumerate(zip(amounts, samples, strict=True)):
        rows += [
            (number, 0, amount, None),
            *((number, t, 0, dv) for t, dv in zip(times, values, strict=True)),
        ]
    return read_records(pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV"]), DataSettings(route="iv"))


def test_the_tail_of_a_large_study_is_not_stray_but_an_error_in_it_is():
    samples = np.exp(np.random.default_rng(1).normal(0, 0.8, (2000, 3)))
    assert stray_samples(single_doses([100] * 2000, [1, 2, 4], samples)) == []
    samples[7, 1] = 300
    [message] = stray_samples(single_doses([100] * 2000, [1, 2, 4], samples))
    assert "(ID 7): DV 300 " in message


def test_a_noisy_plateau_is_not_stray_where_the_others_decline():
    samples = [[100, 20, 2]] * 9 + [[100, 95, 120]]
    assert stray_samples(single_doses([100] * 10, [1, 2, 4], samples)) == []
    samples[-1] = [100, 20, 200]
    assert len(stray_samples(single_doses([100] * 10, [1, 2, 4], samples))) == 1
