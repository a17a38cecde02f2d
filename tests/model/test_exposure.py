"""Exposure within windows, against closed forms and dense matrix-exponential curves."""

import numpy as np
import pytest
from scipy.integrate import simpson

from nlmebma.model.model import Model
from tests.model.support import at_centre, dose, exact, make_model, samples

pytestmark = pytest.mark.stan


def mark(time):
    return {"TIME": time, "EVID": 2}


def exposure(rows, parameters, threshold):
    whole = make_model(rows, parameters, route="oral")
    first, last = np.flatnonzero(whole.records.events["EVID"] == 2)
    model = Model(whole.candidate, whole.records, (np.array([first]), np.array([last])))
    return model.exposure(*at_centre(model), threshold)[0, 0, 0]


@pytest.mark.parametrize("lag", [2.0, 26.0])
def test_steady_state_auc_is_dose_over_clearance(lag):
    rows = [dose(0, SS=1, II=24, ADDL=1), mark(0), mark(24)]
    assert exposure(rows, {"CL": 1.0, "V": 20.0, "KA": 1.0, "LAG": lag}, 1.0)[0] == pytest.approx(
        100, rel=1e-5
    )


def test_a_bolus_has_its_closed_forms():
    rows = [dose(0, CMT=2), mark(0), mark(100)]
    expected = [100 * -np.expm1(-5), 5, 5 * np.exp(-5), 20 * np.log(5 / 0.2)]
    assert exposure(rows, {"CL": 1.0, "V": 20.0, "KA": 1.0}, 0.2) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("threshold", [1.5, 3.0, 3.9])
def test_a_window_over_several_doses_equals_a_dense_curve(threshold):
    p = {"CL": 3.0, "V": 20.0, "KA": 2.0, "Q": 6.0, "VP": 50.0, "LAG": 0.77}
    doses = [dose(0, ADDL=2, II=8, CMT=1), dose(11, CMT=2, RATE=40), dose(20, CMT=1, SS=1, II=12)]
    found = exposure([doses[0], mark(3), *doses[1:], mark(30)], p, threshold)
    area, above, curves = 0, 0, []
    for begin, end, given in ((3, 20, doses[:2]), (20, 30, doses[2:])):
        times = np.linspace(begin, end, 1 + 200 * (end - begin))
        curve = exact(sorted([*given, *samples(*times)], key=lambda row: row["TIME"]), lambda _: p)
        area += simpson(curve, x=times)
        low, high = np.minimum(curve[1:], curve[:-1]), np.maximum(curve[1:], curve[:-1])
        above += np.clip((high - threshold) / (high - low), 0, 1).sum() / 200
        curves.extend(curve)
    assert found == pytest.approx([area, max(curves), min(curves), above], rel=1e-3)
