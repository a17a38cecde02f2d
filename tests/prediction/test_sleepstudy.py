"""Population uncertainty at every level, against the linear mixed model's own algebra."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq
from scipy.special import softmax

from nlmebma.averaging.ensemble import combine
from nlmebma.dosing.exposure import exposure
from nlmebma.errors import InputError
from nlmebma.inference.fit import fit_candidate
from nlmebma.prediction.predict import predict
from nlmebma.prediction.what_if import WhatIf
from nlmebma.records.read import read_records
from nlmebma.spec.analysis import Analysis
from tests.prediction.building import lines

pytestmark = [pytest.mark.stan, pytest.mark.slow]

EXAMPLE = Path(__file__).parents[2] / "examples" / "sleepstudy"
SUMMARY = ["mean", "q2.5", "q50", "q97.5"]
DATA = pd.read_csv(EXAMPLE / "sleepstudy.csv")
HELD_OUT = 308
NAMES = ("intercepts", "slopes")


@pytest.fixture(scope="module")
def analysis():
    return Analysis.from_file(EXAMPLE / "analysis.toml")


def fitted(analysis, frame):
    train = read_records(frame, analysis.data, training=True)
    candidates = {name: analysis.candidates[name] for name in NAMES}
    return combine(candidates, {n: fit_candidate(c, train, seed=1) for n, c in candidates.items()}, train, 1)


@pytest.fixture(scope="module")
def ensemble(analysis):
    return fitted(analysis, DATA[DATA["Subject"] != HELD_OUT])


def days(subject, times):
    return pd.DataFrame({"Subject": subject, "Days": times, "Reaction": np.nan})


def algebra(ensemble, name, day, seen=DATA[:0], *, reweight=False, shift=0.0, effects=True, residual=True):
    """Given each population draw the prediction is normal. Returns the summary and the samples' evidence."""
    table = pd.DataFrame(
        ensemble.fits[name].posterior.values, columns=ensemble.candidates[name].parameter_names
    )
    beta = table[["INTERCEPT", "SLOPE"]].to_numpy() + np.array([0, shift])
    omega = table.reindex(columns=["omega_INTERCEPT", "omega_SLOPE"], fill_value=0).to_numpy() ** 2 * effects
    noise = table["sigma_add"].to_numpy() ** 2
    design, x = np.column_stack([np.ones(len(seen)), seen["Days"]]), np.array([1.0, day])
    covariance = np.einsum("ik,sk,jk->sij", design, omega, design) + noise[:, None, None] * np.eye(len(seen))
    cross, inverse = (omega * x) @ design.T, np.linalg.inv(covariance)
    miss = seen["Reaction"].to_numpy() - beta @ design.T
    mean = beta @ x + np.einsum("si,sij,sj->s", cross, inverse, miss)
    sd = np.sqrt(omega @ x**2 - np.einsum("si,sij,sj->s", cross, inverse, cross) + noise * residual + 1e-9)
    log_density = -0.5 * (
        np.einsum("si,sij,sj->s", miss, inverse, miss) + np.linalg.slogdet(2 * np.pi * covariance)[1]
    )
    weights = softmax(log_density * reweight)
    points = [
        brentq(lambda y, p: weights @ stats.norm.cdf(y, mean, sd) - p, -500, 2000, (p,))
        for p in (0.025, 0.5, 0.975)
    ]
    return [weights @ mean, *points], np.exp(log_density).mean()


def assert_within_errors(line, expected):
    for column, value in zip(SUMMARY, expected, strict=True):
        assert line[column] == pytest.approx(value, abs=4 * line[f"mcse_{column}"]), column
        assert line[f"mcse_{column}"] < 0.015 * value


@pytest.mark.parametrize("level", ["typical", "mean"])
def test_an_average_person_on_day_15(analysis, ensemble, level):
    stored = len(ensemble.fits["slopes"].posterior.values)  # the algebra uses each of them once
    records = read_records(days("a", [15]), analysis.data)
    result = predict(ensemble, records, level=level, residual=False, draws=stored)
    expected, _ = algebra(ensemble, "slopes", 15, effects=False, residual=False)
    assert lines(result, "slopes").loc[0, SUMMARY].tolist() == pytest.approx(expected, rel=2e-3)


def test_a_known_subject_on_days_10_to_15(analysis, ensemble):
    result = predict(ensemble, read_records(days(337, range(10, 16)), analysis.data), level="fitted")
    for _, line in lines(result, "slopes").iterrows():
        assert_within_errors(line, algebra(ensemble, "slopes", line["TIME"], DATA[DATA["Subject"] == 337])[0])


@pytest.mark.parametrize("shift", [0.0, 8.0])
def test_unseen_subjects_with_and_without_a_shifted_slope(analysis, ensemble, shift):
    records = read_records(days("a", [0, 15]), analysis.data)
    result = predict(ensemble, records, what_if=WhatIf(shift={"SLOPE": shift}), draws=20_000)
    for _, line in lines(result, "slopes").iterrows():
        assert_within_errors(line, algebra(ensemble, "slopes", line["TIME"], shift=shift)[0])


@pytest.mark.parametrize("steeper", [0, 15])
def test_a_forecast_reweights_the_population_draws(analysis, ensemble, steeper):
    seen = DATA[DATA["Subject"] == HELD_OUT].assign(Reaction=lambda d: d["Reaction"] + steeper * d["Days"])[
        :6
    ]
    records = read_records(pd.concat([seen, days(HELD_OUT, [15])]), analysis.data)
    result = predict(ensemble, records, level="forecast", draws=20_000)
    exact = {name: algebra(ensemble, name, 15, seen, reweight=True) for name in NAMES}
    line = lines(result, "slopes").iloc[-1]
    assert line[SUMMARY].tolist() == pytest.approx(exact["slopes"][0], rel=0.01)
    odds = (
        lines(result, "intercepts")["weight"].iloc[[0, -1]] / lines(result, "slopes")["weight"].iloc[[0, -1]]
    )
    assert odds.iloc[1] / odds.iloc[0] == pytest.approx(exact["intercepts"][1] / exact["slopes"][1], rel=0.05)


def test_forecasting_agrees_with_refitting_on_the_earlier_samples(analysis, ensemble):
    earlier = DATA[(DATA["Subject"] != HELD_OUT) | (DATA["Days"] < 5)]
    own = read_records(DATA[DATA["Subject"] == HELD_OUT][:6], analysis.data)
    refit = fitted(analysis, earlier)
    forecast = predict(ensemble, own, level="forecast").summary().tail(3)
    again = predict(refit, own, level="fitted").summary().tail(3)
    for column in SUMMARY:
        error = np.hypot(forecast[f"mcse_{column}"], again[f"mcse_{column}"])
        assert ((forecast[column] - again[column]).abs() < 4 * error).all(), column
    log_odds = [np.log(table["weight"].iloc[0] / table["weight"].iloc[1]) for table in (forecast, again)]
    assert log_odds[0] == pytest.approx(log_odds[1], abs=0.2)


def test_a_gross_outlier_is_named_even_when_one_population_draw_takes_all_the_weight(analysis, ensemble):
    own = DATA[DATA["Subject"] == HELD_OUT].assign(
        Reaction=lambda d: d["Reaction"].mask(d["Days"] == 4, 35_000)
    )
    result = predict(ensemble, read_records(own, analysis.data), level="forecast", draws=1000)
    assert lines(result)["unexplained"].tolist()[:5] == [False] * 4 + [True]
    assert lines(result)["ess"][5] < 25
    assert any("unlike the training data" in note for note in result.notes)


def test_levels_that_do_not_apply_are_refused(analysis, ensemble):
    records = read_records(days(HELD_OUT, [15]), analysis.data)
    with pytest.raises(InputError, match="308 is not among the training subjects"):
        predict(ensemble, records, level="fitted")
    with pytest.raises(InputError, match="has no doses"):
        exposure(ensemble, records, 0, 5)
