import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nlmebma.errors import InputError
from nlmebma.prediction.predict import predict
from tests.prediction.building import (
    Quadrature,
    bolus,
    doses,
    exact_summary,
    lines,
    model,
    oral,
    samples,
    setting,
)

pytestmark = pytest.mark.stan

SUMMARY = ["mean", "q2.5", "q50", "q97.5"]
TYPICAL = {"a": (1.0, 20.0), "b": (1.4, 17.0)}


def combined(f):
    return np.hypot(0.1, 0.1 * f)


def curve(name):
    CL, V = TYPICAL[name]
    return lambda time, a, b: bolus(time, CL * np.exp(0.3 * a), V * np.exp(0.2 * b))


@pytest.fixture(scope="module")
def pair():
    return setting(**{name: model(*values, sd={"CL": 0.3, "V": 0.2}) for name, values in TYPICAL.items()})


def observed(times, z):
    f = curve("a")(times, *z)
    return f + combined(f) * np.random.default_rng(1).standard_normal(len(times))


@pytest.mark.parametrize("level", ["forecast", "individual"])
@pytest.mark.parametrize(
    ("times", "z"),
    [(np.array([6.0]), (0.5, -0.5)), (np.linspace(0.5, 11, 20), (1, 1)), (np.linspace(1, 11, 5), (-3, -3))],
    ids=["one sample", "twenty samples", "three SDs out"],
)
def test_forecasts_and_weights_agree_with_quadrature(pair, level, times, z):
    dv = observed(times, z)
    records = pair.read(doses(), samples(times, dv), samples(12.0))
    last = predict(pair.ensemble, records, level=level, draws=100_000).summary().tail(3)
    parts = [Quadrature(curve(name), combined, times, dv) for name in TYPICAL]
    weights = np.array([part.evidence for part in parts]) / sum(part.evidence for part in parts)
    assert last["weight"].to_numpy()[:2] == pytest.approx(weights, abs=0.01)
    for line, own in zip(last[SUMMARY].to_numpy(), [[1, 0], [0, 1], weights], strict=True):
        assert line == pytest.approx(exact_summary(parts, own, 12.0), rel=0.01)


def test_stated_errors_match_the_spread_over_seeds(pair):
    times = np.linspace(1, 11, 5)
    records = pair.read(doses(), samples(times, observed(times, (1, -1))), samples(12.0))
    runs = [
        predict(pair.ensemble, records, level="forecast", residual=False, draws=1000, above=[2.8], seed=seed)
        for seed in range(40)
    ]
    last = pd.concat([run.summary().tail(3) for run in runs])
    for name, column in [
        ("average", "mean"),
        ("average", "q50"),
        ("average", "p_above_2.8"),
        ("a", "weight"),
    ]:
        own = last[last["model"] == name]
        assert 0.6 < own[column].std() / own[f"mcse_{column}"].mean() < 1.5, column


@pytest.mark.parametrize(("V", "KA"), [(40.0, 0.5), (35.0, 0.9), (20.0, 1.1), (8.0, 0.12)])
def test_both_flip_flop_modes_keep_their_mass(V, KA):
    flip = setting(
        "oral",
        a=model(
            4.0,
            sd={"CL": 0.8, "V": 0.8, "KA": 0.8},
            sigma={"add": 0.02},
            error="additive",
            parameters={"KA": 0.25},
        ),
    )
    times = np.array([0.5, 1, 2, 3, 4, 6, 8, 12, 16, 24])
    CL = 4.0
    dv = oral(times, CL, V, KA)
    draws = predict(flip.ensemble, flip.read(doses(), samples(times, dv)), level="individual").draws()
    fitted = draws["parameters"].isel(subject=0).to_pandas()
    # Swapping KA with CL / V at the same CL leaves the curve alone and has unit Jacobian in logs.
    prior = stats.norm(np.log([4.0, 20.0, 0.25]), 0.8)
    odds = np.exp(prior.logpdf(np.log([CL, CL / KA, CL / V])).sum() - prior.logpdf(np.log([CL, V, KA])).sum())
    assert np.mean(fitted["KA"] < fitted["CL"] / fitted["V"]) == pytest.approx(
        odds / (1 + odds) if KA > CL / V else 1 / (1 + odds), abs=0.03
    )


@pytest.mark.parametrize("lag", [0.4, 1.1, 2.9])
def test_a_lagged_subject_agrees_with_quadrature(lag):
    lagged = setting(
        "oral", a=model(sd={"KA": 0.8, "LAG": 0.6}, parameters={"KA": 1.0, "LAG": 1.0}, lag=True)
    )
    times = np.array([0.5, 1, 2, 3, 6])
    dv = oral(times - lag, 1, 20, 2.5) + 0.15 * np.array([1, 1, -1, 1, -1])

    def shape(time, a, b):
        return oral(time - np.exp(0.6 * b), 1, 20, np.exp(0.8 * a))

    records = lagged.read(doses(), samples(times, dv))
    result = predict(lagged.ensemble, records, level="individual", times=[1.5, 4], draws=40_000)
    exact = Quadrature(shape, combined, times, dv, points=900)
    for _, line in lines(result).query("row.isna()").iterrows():
        assert line[SUMMARY].tolist() == pytest.approx(
            exact_summary([exact], [1], line["TIME"]), rel=0.01, abs=0.03
        )


def test_a_sample_with_almost_no_noise_leaves_a_curved_ridge_that_agrees_with_quadrature():
    exact = setting(a=model(sd={"CL": 0.3, "V": 0.2}, error="proportional", sigma={"prop": 1e-5}))
    records = exact.read(doses(), samples([12.0, 30.0], [2.0, np.nan]))
    line = lines(predict(exact.ensemble, records, level="forecast", residual=False)).iloc[-1]
    # Each V has one CL that meets the sample; log DV's slope in log CL is -12 CL / V.
    V = np.geomspace(0.5, 50, 200_001)[:-1]
    CL = V / 12 * np.log(50 / V)
    mass = stats.norm.pdf(np.log(CL), 0, 0.3) * stats.norm.pdf(np.log(V / 20), 0, 0.2) * V / CL
    expected = np.average(bolus(30.0, CL, V), weights=mass)
    assert line["mean"] == pytest.approx(expected, abs=4 * line["mcse_mean"])
    assert line["mcse_mean"] < 0.02 * expected


def test_a_censored_sample_conditions_as_a_probability(pair):
    records = pair.read(doses(), samples(24.0, 0.5, CENS=1), samples(30.0))
    parts = [Quadrature(curve(name), combined, [], []) for name in TYPICAL]
    below = np.array([part.cdf(0.5, 24.0) for part in parts])
    weights = predict(pair.ensemble, records, level="forecast", draws=20_000).summary()["weight"]
    assert weights.to_numpy()[3:5] == pytest.approx(below / below.sum(), abs=0.01)


def test_later_samples_leave_earlier_forecasts_exactly_alone(pair):
    times = np.arange(1.0, 9)
    dv = observed(times, (1, 0))
    first, second = (
        predict(pair.ensemble, pair.read(doses(), samples(times, dv * change)), level="forecast").summary()
        for change in (1, np.where(times >= 5, 1.6, 1))
    )
    numbers = ["weight", "sd", *SUMMARY]
    assert first[numbers][first["TIME"] <= 5].equals(second[numbers][second["TIME"] <= 5])
    assert (first["mean"] != second["mean"])[first["TIME"] > 5].all()


def test_only_strictly_earlier_samples_count_by_reset_then_time(pair):
    records = pair.read(
        doses(), samples([2, 2, 5], [4.4, 4.6, 4.0]), doses().assign(EVID=4), samples([1, 5], 4.2)
    )
    assert lines(predict(pair.ensemble, records, level="forecast"))["samples_used"].tolist() == [
        0,
        0,
        2,
        3,
        4,
    ]


def test_as_of_ignores_later_samples(pair):
    dv = [4.4, 3.0]
    cut = predict(pair.ensemble, pair.read(doses(), samples([2, 9], dv)), level="individual", as_of=2)
    blank = predict(pair.ensemble, pair.read(doses(), samples([2, 9], [4.4, np.nan])), level="individual")
    assert cut.summary()[["weight", *SUMMARY]].equals(blank.summary()[["weight", *SUMMARY]])


@pytest.mark.parametrize("level", ["new", "forecast", "individual", "mean"])
def test_a_subject_does_not_depend_on_the_rest_of_the_file(pair, level):
    people = {
        name: [doses(ID=name), samples([2, 8], dv, ID=name)]
        for name, dv in {"x": [4.0, 3.0], "y": np.nan, "z": np.nan}.items()
    }

    def table(order):
        records = pair.read(*(part for name in order for part in people[name]))
        return predict(pair.ensemble, records, level=level, draws=500).summary().drop(columns="row")

    together = table("zyx")
    for name in "xy":
        own = together[together["ID"] == name].reset_index(drop=True)
        pd.testing.assert_frame_equal(own, table(name), rtol=1e-12)


@pytest.mark.parametrize("weights", ["prior", "stacking", "best"])
def test_samples_update_only_bma_weights(pair, weights):
    records = pair.read(doses(), samples([2, 20], [5.3, 1.0]))
    table = predict(pair.ensemble, records, level="individual", weights=weights).summary()
    assert table["weight"].tolist()[:2] == pair.ensemble.weights_for(weights).tolist()


def test_a_patient_with_doses_and_no_samples_gets_the_new_prediction():
    one = setting(a=model(), b=model(V=20.0001))
    records = one.read(doses())
    new, forecast = (
        predict(one.ensemble, records, level=v, residual=False, times=[12]) for v in ("new", "forecast")
    )
    assert new.summary().drop(columns="level").equals(forecast.summary().drop(columns="level"))
    assert forecast.summary()["weight"].tolist() == [0.5, 0.5, 1]
    draws = new.draws()["value"]
    assert np.quantile(draws, [0.05, 0.5, 0.95]) == pytest.approx([1.871345, 2.744058, 3.466447], rel=0.02)


@pytest.mark.parametrize("sigma", [{"prop": 0.1}, {"log": 0.1}])
def test_a_sample_at_zero_prediction_is_refused_only_if_it_is_used(sigma):
    error = "proportional" if "prop" in sigma else "lognormal"
    one = setting("oral", a=model(error=error, sigma=sigma, parameters={"KA": 1.0}))
    records = one.read(doses(), samples([0, 4], [0.1, 4.0]))
    with pytest.raises(InputError, match=r"(?s)row 3.*combined"):
        predict(one.ensemble, records, level="forecast")
    assert lines(predict(one.ensemble, records))["q97.5"][0] == 0


@pytest.mark.parametrize("level", ["forecast", "individual"])
@pytest.mark.parametrize("factor", [10, 1000])
def test_a_sample_that_no_candidate_explains_is_named(pair, level, factor):
    result = predict(pair.ensemble, pair.read(doses(), samples([2, 6], [4.5, 3.7 * factor])), level=level)
    assert lines(result)["unexplained"].tolist() == [False, True]
    assert any("row 4: no candidate can explain" in note for note in result.notes)


def test_ordinary_samples_are_not_named(pair):
    rng, times = np.random.default_rng(3), np.array([1.0, 4, 12, 24])
    people = []
    for name in map(str, range(30)):
        f = curve("a")(times, *rng.standard_normal(2))
        people += [doses(ID=name), samples(times, rng.normal(f, combined(f)), ID=name)]
    result = predict(pair.ensemble, pair.read(*people), level="forecast", draws=1000)
    assert not result.summary()["unexplained"].any()


def test_subject_parameters_agree_with_quadrature(pair):
    times = np.array([1.0, 12])
    dv = observed(times, (1, -1))
    result = predict(pair.ensemble, pair.read(doses(), samples(times, dv)), level="forecast", draws=20_000)
    table = result.subject_parameters().set_index(["model", "parameter"])
    exact = Quadrature(curve("a"), combined, times, dv)
    assert table.loc[("a", "CL"), "mean"] == pytest.approx(exact.mass @ np.exp(0.3 * exact.z[0]), rel=0.01)
    assert table.loc[("a", "V"), "eta_mean"] == pytest.approx(exact.mass @ (0.2 * exact.z[1]), abs=0.003)


def test_ten_occasions_agree_with_the_linear_algebra_of_log_volume():
    # Sampled at the instant of a fresh bolus, log DV = log(100 / V) + noise is linear in the effects.
    occasions = setting(
        data={"occasion": "OCC"},
        a=model(
            sd={"V": 0.3},
            error="lognormal",
            sigma={"log": 0.05},
            iov=["V"],
            parameters={"kappa": {"sd": 0.2}},
        ),
    )
    rng = np.random.default_rng(2)
    y = 0.5 + rng.normal(0, np.hypot(0.2, 0.05), 10)
    visits = [
        part
        for k, value in enumerate([*y, np.nan])
        for part in (doses(OCC=k).assign(EVID=4), samples(0.0, 5 * np.exp(value), OCC=k))
    ]
    last = lines(predict(occasions.ensemble, occasions.read(*visits), level="forecast", draws=10_000)).iloc[
        -1
    ]
    noise = 0.2**2 + 0.05**2
    variance = 1 / (1 / 0.3**2 + 10 / noise)
    exact = stats.lognorm(np.sqrt(variance + noise), scale=5 * np.exp(variance * y.sum() / noise))
    assert last[SUMMARY].tolist() == pytest.approx([exact.mean(), *exact.ppf([0.025, 0.5, 0.975])], rel=0.02)
