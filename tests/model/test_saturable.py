"""Michaelis-Menten elimination against its closed forms, built in and as a Stan file written for 0.1.0."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import lambertw

from nlmebma.errors import UntrustworthyError
from nlmebma.inference.fit import fit_candidate
from tests.model.support import at_centre, dose, make_model, predict, samples

pytestmark = pytest.mark.stan
TIMES = np.array([0.01, 0.5, 2, 3, 8, 24])
SATURABLE = {"VMAX": 20.0, "KM": 5.0, "V": 40.0}
STAN_FILE = {"file": str(Path(__file__).with_name("michaelis_menten.stan")), "kind": "amounts"}
STAN_FILE |= {"parameters": list(SATURABLE), "compartments": 1}
WAYS = {
    "built in": {"elimination": "saturable"},
    "Stan file": {"structure": "mine", "tables": {"structures": {"mine": STAN_FILE}}},
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("given", "start"),
    [(dose(0, 600.0), 3.0), (dose(0, 0.0, RATE=10, SS=1), 1.0), (dose(0, 0.0, RATE=19, SS=1), 19.0)],
)
def test_saturable_elimination_follows_its_lambert_solution(way, given, start):
    found = predict(make_model([given, *samples(*TIMES)], SATURABLE, **WAYS[way]))
    assert found == pytest.approx(5 * lambertw(start * np.exp(start - 0.1 * TIMES)).real, rel=1e-4)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("load", [0.5, 0.97, 0.99, 1.01, 2])  # of the most that an interval can eliminate
def test_saturable_doses_have_a_steady_state_up_to_the_capacity(way, load):
    amount = load * 20 * 12
    found = predict(make_model([dose(0, amount, SS=1, II=12), *samples(12)], SATURABLE, **WAYS[way]))
    trough = amount / 40 / np.expm1((20 * 12 - amount) / (40 * 5)) if load < 1 else np.nan
    assert found == pytest.approx([trough], rel=1e-4, nan_ok=True)


def test_a_fit_with_no_steady_state_is_refused_with_the_cause():
    rows = [dose(0, 600.0, SS=1, II=12), *samples(2)]
    model = make_model(rows, SATURABLE | {"omega": {"sd": 0.2}}, random=["V"], elimination="saturable")
    with pytest.raises(UntrustworthyError, match=r"subject 1\..*no steady state"):
        fit_candidate(model.candidate, model.records, seed=1)


@pytest.mark.parametrize("way", WAYS)
def test_a_subject_that_cannot_be_followed_fails_alone(way):
    rates = {1: 10, 2: 21, 3: 10}  # the second is above VMAX, and has no steady state
    rows = [
        row | {"ID": i} for i, rate in rates.items() for row in [dose(0, 0.0, RATE=rate, SS=1), *samples(0)]
    ]
    model = make_model(rows, SATURABLE | {"omega": {"sd": 1.0}}, random=["KM"], **WAYS[way])
    values, z = at_centre(model)
    z[..., 2, 0] = 1e4
    assert np.isfinite(model.log_likelihood(values, z)[0, 0]).tolist()[:2] == [True, False]
    assert model.simulate(values, z).prediction[0, 0] == pytest.approx([5, np.nan, np.nan], 1e-4, nan_ok=True)
