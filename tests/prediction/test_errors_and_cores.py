"""What population draws add to the Monte Carlo errors, and that groups and cores change no result."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nlmebma.dosing.exposure import exposure
from nlmebma.prediction.predict import predict
from nlmebma.stats.batches import batch_size
from tests.prediction.building import bolus, doses, lines, model, samples, setting
from tests.prediction.uncertain import DRAWS, uncertain

# At the instant of a bolus, log DV = log(100 / V) + noise is linear in everything.
OMEGA, SIGMA, POSTERIOR_SD = 0.2, 0.2, 0.2


def log_volume(V=20.0, **keys):
    return model(V=V, sd={"V": OMEGA}, error="lognormal", sigma={"log": SIGMA}, **keys)


def visits(values, ID="1"):
    return [
        part
        for k, value in enumerate(values)
        for part in (doses(ID=ID, OCC=k).assign(EVID=4), samples(0.0, value, ID=ID, OCC=k))
    ]


def with_few_draws(made, distinct, rng):
    """A posterior as importance sampling leaves it: some independent draws, each repeated."""
    fit = made.ensemble.fits["a"]
    values = fit.posterior.values[rng.integers(DRAWS, size=distinct).repeat(DRAWS // distinct)]
    posterior = replace(fit.posterior, values=values, diagnostics=pd.DataFrame({"ess_bulk": [distinct]}))
    return replace(made.ensemble, fits={"a": replace(fit, posterior=posterior)})


def test_batches_find_what_repeated_draws_are_worth():
    draws = np.random.default_rng(1).standard_normal((1000, 50)).repeat(4, axis=0)
    assert np.median(batch_size(draws, 100)) == pytest.approx(1000, rel=0.1)
    assert np.median(batch_size(draws > 1, 100)) == pytest.approx(1000, rel=0.1)
    assert np.isnan(batch_size(np.full((4000, 1), 0.1), 100)).all()


@pytest.mark.stan
@pytest.mark.parametrize("level", ["new", "mean", "forecast", "individual"])
def test_stated_errors_include_the_population_draws_own(level):
    made, rng = uncertain(setting(a=log_volume()), V=POSTERIOR_SD), np.random.default_rng(1)
    records = made.read(*visits([6.0, np.nan]))
    last = pd.concat(
        lines(predict(with_few_draws(made, 100, rng), records, level=level, residual=False, seed=seed)).tail(
            1
        )
        for seed in range(40)
    )
    for column in ("mean", "q50", "q97.5"):
        assert 0.65 < last[column].std() / np.sqrt(np.mean(last[f"mcse_{column}"] ** 2)) < 1.4, column


@pytest.mark.stan
def test_the_population_mean_follows_uncertainty_in_the_variance():
    made = uncertain(setting(a=model(sd={"V": 0.6})), V=0.1)
    values, column = (
        made.ensemble.fits["a"].posterior.values,
        made.ensemble.candidates["a"].parameter_names.index,
    )
    values[:, column("omega_V")] *= np.random.default_rng(1).lognormal(0, 0.15, DRAWS)
    exact = 100 / values[:, column("V")] * np.exp(values[:, column("omega_V")] ** 2 / 2)
    line = lines(predict(made.ensemble, made.read(doses(), samples(0.0)), level="mean")).iloc[0]
    expected = [exact.mean(), *np.quantile(exact, [0.025, 0.975])]
    assert line[["mean", "q2.5", "q97.5"]].tolist() == pytest.approx(expected, rel=0.005)


@pytest.mark.stan
def test_one_far_population_draw_does_not_throw_the_mean():
    made = uncertain(setting(a=model(sd={"CL": 0.6})), CL=0.1)
    CL = made.ensemble.fits["a"].posterior.values[
        :, made.ensemble.candidates["a"].parameter_names.index("CL")
    ]
    CL[1] = 30.0
    z, weights = np.polynomial.hermite_e.hermegauss(40)
    exact = bolus(40.0, np.outer(CL, np.exp(0.6 * z)), 20.0) @ weights / weights.sum()
    line = lines(predict(made.ensemble, made.read(doses(), samples(40.0)), level="mean")).iloc[0]
    assert line[["mean", "sd"]].tolist() == pytest.approx([exact.mean(), exact.std()], rel=0.01)


@pytest.mark.stan
def test_a_long_history_agrees_with_algebra():
    made, y = (
        uncertain(setting(a=log_volume()), V=POSTERIOR_SD),
        np.random.default_rng(1).normal(0.3, SIGMA, 150),
    )
    y[120] += 8 * SIGMA
    result = predict(
        made.ensemble, made.read(*visits([*5 * np.exp(y), np.nan])), level="forecast", residual=False
    )
    variance = 1 / (1 / (OMEGA**2 + POSTERIOR_SD**2) + len(y) / SIGMA**2)
    exact = stats.lognorm(np.sqrt(variance), scale=5 * np.exp(variance * y.sum() / SIGMA**2))
    found = lines(result)
    assert found[["q2.5", "q97.5"]].iloc[-1].tolist() == pytest.approx(exact.ppf([0.025, 0.975]), rel=0.005)
    assert np.flatnonzero(found["unexplained"]).tolist() == [120]


@pytest.fixture(scope="module")
def occasions():
    keys = {"iov": ["V"], "parameters": {"kappa": {"sd": 0.2}}}
    made = setting(data={"occasion": "OCC"}, a=log_volume(**keys), b=log_volume(15.0, **keys))
    return uncertain(made, V=POSTERIOR_SD)


PEOPLE = {
    "x": [5.0, 6.0, 4.0],
    "y": [7.0, 6.5],
    "z": [np.nan],
    "outlier": [5.0, 90.0, 5.0],
    "w": [3.0, 3.5, 4.0],
}


def people(made, names):
    return made.read(*(part for name in names for part in visits(PEOPLE[name], name)))


@pytest.mark.stan
@pytest.mark.parametrize("level", ["forecast", "individual"])
def test_subjects_with_different_occasions_get_in_a_group_what_they_get_alone(occasions, level):
    def table(names):
        result = predict(occasions.ensemble, people(occasions, names), level=level, draws=500)
        return result.summary().drop(columns="row")

    alone = pd.concat([table([name]) for name in PEOPLE], ignore_index=True)
    pd.testing.assert_frame_equal(table(PEOPLE), alone, rtol=1e-9)


@pytest.mark.stan
def test_cores_change_no_result(occasions):
    records = people(occasions, "xyzw")

    def tables(cores):
        ensemble = replace(occasions.ensemble, cores=cores)
        forecast = predict(ensemble, records, level="forecast", draws=500).summary()
        return forecast, exposure(ensemble, records, 0, 12, level="individual", draws=500).table

    for one, several in zip(tables(1), tables(3), strict=True):
        assert one.equals(several)


@pytest.mark.stan
@pytest.mark.parametrize(("dv", "revived"), [(5.0, False), (16.0, True)])
def test_a_patient_who_revives_a_light_candidate_is_told_to_rerun(dv, revived):
    made = setting(a=log_volume(prior_probability=0.999), light=log_volume(6.0, prior_probability=0.001))
    rough = replace(made.ensemble, weights=made.ensemble.weights.assign(log_evidence_se=[0.0, 0.1]))
    result = predict(rough, made.read(*visits([dv])), level="individual")
    assert any("precision = 0.02" in note for note in result.notes) == revived
    weight, error = lines(result, "light").loc[0, ["weight", "mcse_weight"]]
    assert error == pytest.approx(0.1 * weight * (1 - weight), rel=0.05)
