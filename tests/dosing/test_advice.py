"""Joint targets, limits, holds, loading doses and the next sample, against quadrature."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq

from nlmebma.dosing.dose import dose
from nlmebma.dosing.exposure import exposure
from nlmebma.dosing.levels import flags
from nlmebma.errors import InputError
from nlmebma.spec.dosing_settings import DosingSettings
from tests.prediction.building import Quadrature, bolus, doses, lines, model, samples, setting

pytestmark = pytest.mark.stan

CLEARANCES = {"a": 1.0, "b": 1.8}
TIMES, LEVELS = [3.0], [4.1]
DRAWS = 30_000


def spread(f):
    return np.hypot(0.1, 0.1 * f)


@pytest.fixture(scope="module")
def two():
    return setting(**{name: model(CL, sd={"CL": 0.3, "V": 0.2}) for name, CL in CLEARANCES.items()})


@pytest.fixture(scope="module")
def patient(two):
    return two.read(doses(), samples(TIMES, LEVELS))


def posterior(spread=spread, times=TIMES, levels=LEVELS):
    """Masses, CL and V on a grid, over both models."""
    parts = []
    for CL in CLEARANCES.values():
        own = Quadrature(
            lambda t, a, b, CL=CL: bolus(t, CL * np.exp(0.3 * a), 20 * np.exp(0.2 * b)), spread, times, levels
        )
        parts.append([own.mass * own.evidence, CL * np.exp(0.3 * own.z[0]), 20 * np.exp(0.2 * own.z[1])])
    mass, CL, V = np.hstack(parts)
    return mass / mass.sum(), CL, V


def test_targets_are_met_together_in_one_subject(two, patient):
    targets = {"auc24": (100, 200), "trough": (None, 4), "peak": (6, 9)}
    table = lines(dose(two.ensemble, patient, doses=[80, 100], intervals=12, draws=DRAWS, **targets))
    mass, CL, V = posterior()
    amount = np.array([[80], [100]])
    auc, peak = 2 * amount / CL, amount / V / -np.expm1(-12 * CL / V)
    trough = peak - amount / V
    expected = {
        "p_within": (auc >= 100) & (auc <= 200) & (trough <= 4) & (peak >= 6) & (peak <= 9),
        "p_below": auc < 100,
        "p_above_trough": trough > 4,
        "p_below_peak": peak < 6,
    }
    for column, holds in expected.items():
        assert table[column].tolist() == pytest.approx(holds @ mass, abs=0.01)


def test_time_above_is_a_target(two, patient):
    result = dose(
        two.ensemble, patient, doses=100, intervals=24, time_above=(50, None), threshold=3, draws=DRAWS
    )
    mass, CL, V = posterior()
    halfway = bolus(12, CL, V) / -np.expm1(-24 * CL / V)
    assert lines(result)["p_within"][0] == pytest.approx((halfway >= 3) @ mass, abs=0.01)
    always = dose(two.ensemble, patient, doses=100, intervals=24, time_above=(100, None), threshold=1e-6)
    assert lines(always)["p_within"][0] == pytest.approx(1)


def test_a_cumulative_auc_counts_what_was_given(two, patient):
    options = {"next_dose": 24, "window": (24, 500), "count": 3, "cumulative_auc": (200, 300)}
    table = lines(dose(two.ensemble, patient, doses=[50, 70, 90], intervals=24, draws=DRAWS, **options))
    mass, CL, _ = posterior()
    auc = (100 + 3 * np.array([[50], [70], [90]])) / CL
    assert table["p_within"].tolist() == pytest.approx(((auc >= 200) & (auc <= 300)) @ mass, abs=0.01)


def test_the_hold_lasts_until_the_level_has_probably_fallen(two, patient):
    result = dose(
        two.ensemble, patient, doses=[10, 20], intervals=12, trough=(0.3, 1), next_dose=4, draws=DRAWS
    )
    mass, CL, V = posterior()
    hold = result.first_dose["1"].hold
    expected = [brentq(lambda t, p=p: (bolus(t, CL, V) <= 1) @ mass - p, 4, 500) for p in (0.5, 0.025)]
    assert [hold.until, hold.earliest] == pytest.approx(expected, rel=0.01)


def test_the_value_of_a_level_is_taken_over_models_and_parameters(two, patient):
    amounts, times = np.arange(60, 301, 30), [4.0, 12.0, 30.0]
    options = {"auc24": (100, 150), "next_dose": 36, "sample_times": times, "draws": DRAWS}
    ranked = dose(two.ensemble, patient, doses=amounts, intervals=24, **options).samples
    mass, CL, V = posterior()
    met = ((amounts[:, None] / CL >= 100) & (amounts[:, None] / CL <= 150)) * mass
    results = np.linspace(-0.5, 7, 151)
    after = {
        time: np.trapezoid([(met @ stats.norm.pdf(y, f, spread(f))).max() for y in results], results)
        for time, f in ((time, bolus(time, CL, V)) for time in times)
    }
    assert ranked["TIME"].tolist() == sorted(after, key=after.get, reverse=True)
    assert ranked["p_now"][0] == pytest.approx(met.sum(axis=1).max(), abs=0.01)
    assert ranked["gain"].tolist() == pytest.approx(
        ranked["TIME"].map(after) - met.sum(axis=1).max(), abs=0.01
    )


@pytest.mark.parametrize("tails", ["normal", "student-t"])
def test_the_value_of_a_level_follows_the_error_model(tails):
    nu = {"nu": 3} if tails == "student-t" else {}
    one = setting(a=model(error="lognormal", sigma={"log": 0.3}, tails=tails, parameters=nu))
    amounts = np.array([80, 120, 180])
    options = {"doses": amounts, "intervals": 24, "auc24": (100, 150), "next_dose": 24, "sample_times": [24]}
    [found] = dose(one.ensemble, one.read(doses()), **options).samples["p_after"]
    CL, results = stats.lognorm(0.3).ppf(np.arange(0.5, 2000) / 2000), np.linspace(-9, 9, 901)
    met = (amounts[:, None] / CL >= 100) & (amounts[:, None] / CL <= 150)
    noise = stats.t(nu.get("nu", 1e9), np.log(bolus(24, CL, 20))[:, None], 0.3)
    assert found == pytest.approx(
        np.trapezoid((met @ noise.pdf(results)).max(axis=0), results) / 2000, abs=0.01
    )


def test_an_old_level_counts_with_a_wider_error(two):
    records = two.read(doses(), samples([3.0, 15.0], [4.1, 1.2]))
    result = exposure(two.ensemble, records, 0, 500, level_half_life=6, draws=DRAWS)
    widths = iter([2, 1] * 2)  # two half-lives quarter the weight
    mass, CL, _ = posterior(lambda f: next(widths) * spread(f), [3.0, 15.0], [4.1, 1.2])
    assert lines(result)["mean"][0] == pytest.approx(100 / CL @ mass, rel=0.01)
    assert result.levels["weight"].tolist() == [0.25, 1]


def test_a_patient_with_no_levels_gets_a_starting_dose_per_kg_and_a_load():
    one = setting(a=model(V=40.0, sd={"CL": 0.4}))
    records = one.read(samples(0.0, WT=52))
    options = {"doses": np.arange(1, 7), "per_kg": "WT", "round_to": 25, "intervals": 12, "auc24": (160, 250)}
    result = dose(one.ensemble, records, **options)
    [best] = lines(result).query("best").itertuples()
    assert (best.dose, best.dose_per_kg) == (100, 100 / 52)
    assert best.p_within == pytest.approx(np.diff(stats.lognorm(0.4, scale=200).cdf([160, 250]))[0], abs=2e-3)
    assert "Starting dose: 100 iv every 12, which meets the target with probability 42%" in result.advice["1"]
    assert result.first_dose["1"].load.dose == 300  # whose first AUC per 24 h is 600 (1 - exp(-0.3)) = 156
    assert not dose(one.ensemble, records, **options, adequate=0.5).best


@pytest.mark.parametrize(
    ("limit", "best"), [({}, (200, 24, 1)), ({"max_dose": 150}, (100, 12, 1)), ({"max_rate": 50}, None)]
)
def test_the_analysis_gives_the_defaults_and_no_limit_is_passed(limit, best):
    one = setting(a=model(sd={"CL": 0.05}))
    defaults = DosingSettings(doses=[100, 200], intervals=[12, 24], infusions=[1], peak=[10, 16], **limit)
    result = dose(one.ensemble, one.read(doses()), defaults=defaults)
    assert result.best.get("1") == best
    assert best or "exceeds max_rate" in result.withheld["1"]


def test_a_candidate_outside_its_range_drops_out_if_another_remains():
    two = setting(a=model(valid={"AGE": [18, 65]}), b=model(CL=2.0, valid={"AGE": [18, 90]}))
    records = two.read(*(doses(ID=str(age), AGE=age, SS=1, II=24) for age in (40, 80, 95)))
    result = dose(two.ensemble, records, doses=100, intervals=24, auc24=(20, 200))
    assert lines(result, "a")["weight"].tolist() == [0.5, 0, 0.5]
    assert (list(result.best), list(result.withheld)) == (["40", "80"], ["95"])
    assert "Model a is left out for ID 80, beyond its valid AGE, 18 to 65." in result.notes
    written = lines(exposure(two.ensemble, records, 0, 24)).query("metric == 'auc'")
    assert written["q50"].tolist() == pytest.approx(lines(result)["auc24"].tolist(), rel=1e-6)


def test_a_level_too_late_for_a_window_is_refused(two, patient):
    with pytest.raises(InputError, match="too late"):
        dose(
            two.ensemble,
            patient,
            doses=9,
            intervals=8,
            peak=(1, 2),
            next_dose=8,
            window=(8, 16),
            sample_times=[9],
        )


def test_chance_seldom_makes_a_run_and_one_outlier_never_does():
    z = np.random.default_rng(1).standard_normal((4000, 10))
    assert np.mean([flags(each)[-1] == "run" for each in z]) < 0.02
    assert flags(np.array([0.1, -0.3, 3.8, 0.2])).tolist() == ["", "", "outlier", ""]
    assert flags(np.array([0.1, -2.4, -2.0])).tolist() == ["", "run", "run"]
