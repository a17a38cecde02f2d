"""Dosing against NONMEM's output and closed forms, through the shipped Stan functions."""

import numpy as np
import pandas as pd
import pytest

from tests.model.support import dose, exact, make_model, predict, samples

pytestmark = pytest.mark.stan

ONE = {"CL": 1.0, "V": 20.0}
NONMEM = {"CL": 1.1, "V": 20.0, "KA": 1.5}
LAG_BEYOND_INTERVAL = {409, 410, 411, 415, 509, 510, 610, 709, 809, 825, 909, 1009}
STANDARD = ["ID", "TIME", "EVID", "AMT", "CMT", "SS", "II", "ADDL", "RATE"]


def nonmem_subjects(path):
    table = pd.read_csv(path).rename(columns=str.upper)
    for name, rows in table.groupby("ID"):
        first = rows.iloc[0]
        parameters = NONMEM | {"LAG_IV": float(first.LAGT), "F_IV": float(first.BIOAV)}
        if first.MODE == 2:
            parameters["DUR_IV"] = float(first.DUR2)
        yield name, rows[STANDARD].assign(DV=np.where(rows.EVID == 0, 1.0, np.nan)), parameters, rows


@pytest.mark.parametrize(("name", "count"), [("nmtest.csv", 7074), ("mrgsolve_dosing.csv", 3799)])
def test_every_concentration_equals_nonmem(reference, name, count):
    compared = 0
    for subject, records, parameters, rows in nonmem_subjects(reference / "dosing" / name):
        found = 1000 * predict(make_model(records, parameters, route="oral"))
        sampled = rows[rows.EVID == 0]
        settled = np.full(len(sampled), True)
        if subject in LAG_BEYOND_INTERVAL:  # NONMEM is not periodic at first
            settled = sampled.TIME.to_numpy() > 45
            periodic = 1000 * exact(records.to_dict("records"), lambda _, p=parameters: p)
            np.testing.assert_allclose(found, periodic, rtol=1e-8, err_msg=f"ID {subject}")
        np.testing.assert_allclose(found[settled], sampled.CP[settled], rtol=5e-4, err_msg=f"ID {subject}")
        compared += len(sampled)
    assert compared == count


def test_changing_weight_equals_nonmem(reference):
    rows = pd.read_csv(reference / "dosing" / "mrgsolve_time_varying.csv").rename(columns=str.upper)
    size = {"on": ["CL"], "covariate": "WT", "form": "power", "reference": 70, "value": 0.75}
    model = make_model(rows[[*STANDARD, "WT"]], NONMEM, route="oral", effects={"size": size})
    np.testing.assert_allclose(1000 * predict(model), rows.CP[rows.EVID == 0], rtol=5e-4)


@pytest.mark.parametrize(
    ("rows", "parameters", "expected"),
    [
        ([dose(0), *samples(20)], {"KA": 0.05}, [1.839397]),
        ([dose(0), *samples(20)], {"KA": 0.05 * (1 + 1e-12)}, [1.839397]),
        ([dose(0), *samples(20)], {"KA": 0.02}, [1.008135]),
        ([dose(0, SS=1, II=24), *samples(0, 1, 6)], {"KA": 1.0, "LAG": 2.0}, [2.507067, 2.384796, 6.069992]),
        ([dose(0, SS=1, II=24), *samples(0, 1, 6)], {"KA": 1.0, "LAG": 26.0}, [2.507067, 2.384796, 6.069992]),
        ([dose(0, RATE=50), *samples(2, 2, 6)], {}, [4.758129, 4.758129, 3.895627]),
        ([dose(0), *samples(12), dose(12), *samples(12, 12)], {}, [2.744058, 7.744058, 7.744058]),
        ([dose(0, RATE=-2), *samples(4)], {"DUR_IV": 2.0}, [4.305333]),
        ([dose(0, RATE=-1), *samples(4)], {"RIN_IV": 50.0}, [4.305333]),
        ([dose(0, RATE=10), *samples(5, 10)], {"F_IV": 0.5}, [2.211992, 1.722701]),
        ([dose(0, RATE=-2), *samples(5, 10)], {"F_IV": 0.5, "DUR_IV": 10.0}, [1.105996, 1.967347]),
    ],
)
def test_cases_that_other_packages_got_wrong(rows, parameters, expected):
    model = make_model(rows, ONE | parameters, route="oral" if "KA" in parameters else "iv")
    assert predict(model) == pytest.approx(expected, rel=1e-5)


def test_a_covariate_applies_to_the_interval_that_its_record_ends():
    rows = [dose(0, RATE=50, X=1), *samples(12, 24, X=2)]
    effect = {"on": ["CL"], "covariate": "X", "form": "power", "reference": 1, "value": 1}
    model = make_model(rows, ONE, effects={"x": effect})
    assert predict(model)[1] == pytest.approx(0.502130, rel=1e-5)


def test_zero_order_absorption_is_an_infusion():
    model = make_model(
        [dose(0), *samples(4)], ONE | {"DUR": 2.0}, route="oral", absorption="zero-order", duration=False
    )
    assert predict(model) == pytest.approx([4.305333], rel=1e-5)


def test_bioavailability_is_that_in_force_when_a_dose_enters():
    rows = [dose(0, ADDL=1, II=12, X=1), *samples(6, X=1), *samples(24, X=0.5)]
    effect = {"on": ["F_IV"], "covariate": "X", "form": "power", "reference": 1, "value": 1}
    model = make_model(rows, ONE | {"F_IV": 1.0}, effects={"x": effect})
    assert predict(model)[1] == pytest.approx(5 * np.exp(-1.2) + 2.5 * np.exp(-0.6))


@pytest.mark.parametrize(("first", "sampled"), [(0, 0.3), (-0.3, 0)])
def test_an_additional_dose_at_a_typed_time_ties_with_it(first, sampled):
    model = make_model([dose(first, ADDL=5, II=0.1), *samples(sampled)], ONE)
    assert predict(model) == pytest.approx([5 * np.exp(-0.05 * np.array([0, 0.1, 0.2, 0.3])).sum()])


def test_nothing_is_predicted_at_the_instant_of_the_first_input():
    two = ONE | {"Q": 0.7, "VP": 33.0, "KA": 1.3}
    rows = [dose(0, ID=1), *samples(0, ID=1), dose(5, RATE=7, CMT=2, ID=2), *samples(5, ID=2)]
    assert predict(make_model(rows, two, route="oral")).tolist() == [0, 0]


def test_a_steady_state_with_a_lag_does_not_depend_on_later_covariates():
    rows = [dose(0, SS=1, II=24, FED=0), *samples(1, FED=0), *samples(6, FED=1)]
    effect = {"on": ["F"], "covariate": "FED", "form": "exponential", "value": -2}
    model = make_model(rows, ONE | {"KA": 1.0, "LAG": 2.0, "F": 0.5}, route="oral", effects={"fed": effect})
    assert predict(model) == pytest.approx([2.384796 / 2, 6.069992 / 2], rel=1e-5)
