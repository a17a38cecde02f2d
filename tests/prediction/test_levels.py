from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nlmebma.errors import InputError, UntrustworthyError
from nlmebma.prediction.predict import predict
from nlmebma.prediction.stream import stream_draws
from nlmebma.prediction.what_if import WhatIf
from tests.prediction.building import bolus, doses, lines, model, samples, setting

pytestmark = pytest.mark.stan

QUANTILES = ["q2.5", "q50", "q97.5"]
Z = stats.norm.ppf([0.975, 0.5, 0.025])  # higher clearance gives lower concentrations


@pytest.fixture(scope="module")
def one():
    return setting(a=model())


@pytest.fixture(scope="module")
def two():
    return setting(a=model(prior_probability=3), b=model(CL=2.0, prior_probability=1))


def over_clearance(function):
    return stats.norm.expect(lambda z: function(bolus(12, np.exp(0.3 * z), 20)), lb=-9, ub=9)


def test_each_unconditioned_level_has_its_own_target(one):
    records = one.read(doses(), samples(12.0))

    def line(level, residual):
        return lines(predict(one.ensemble, records, level=level, residual=residual, draws=20_000)).iloc[0]

    mean, square = over_clearance(lambda f: f), over_clearance(np.square)
    assert line("typical", False)[["mean", "sd", "q2.5"]].tolist() == pytest.approx([2.744058, 0, 2.744058])
    assert line("typical", True)["sd"] == pytest.approx(np.hypot(0.1, 0.2744058))
    assert line("new", False)[QUANTILES].tolist() == pytest.approx(bolus(12, np.exp(0.3 * Z), 20), rel=1e-3)
    assert line("new", True)["sd"] ** 2 == pytest.approx(1.01 * square - mean**2 + 0.01, rel=2e-3)
    assert line("mean", True)[["mean", "q2.5", "sd"]].tolist() == pytest.approx([mean, mean, 0], rel=1e-3)
    assert not line("mean", True)["residual"]


def test_the_table_has_the_documented_layout(two):
    table = predict(
        two.ensemble, two.read(doses(), samples([1, 12], [4.0, np.nan])), above=["2.50", 3]
    ).summary()
    assert table["model"].tolist() == ["a", "b", "average"] * 2
    assert table["row"].tolist() == [3, 3, 3, 4, 4, 4]
    assert table.iloc[0][["level", "residual", "weighting", "extrapolated"]].tolist() == [
        "new",
        True,
        "bma",
        False,
    ]
    assert table["p_above_2.50"][5] == pytest.approx(table["p_above_2.50"][3:5] @ [0.75, 0.25])
    assert table["sd"][5] ** 2 == pytest.approx(table["var_within"][5] + table["var_between"][5])
    assert "p_above_3" in table


def test_observed_values_play_no_part_at_level_new(two):
    first, second = (
        predict(two.ensemble, two.read(doses(), samples([1, 12], dv))).summary() for dv in (1, 50)
    )
    assert first.drop(columns="DV").equals(second.drop(columns="DV"))


def test_a_tiny_weight_with_far_predictions_keeps_its_tail_and_variance():
    far = setting(a=model(sd={}, prior_probability=0.999), b=model(V=0.2, sd={}, prior_probability=0.001))
    line = lines(predict(far.ensemble, far.read(doses(), samples(0.0)), above=[100], draws=500)).iloc[0]
    assert line["p_above_100"] == pytest.approx(0.001)
    assert line["var_between"] == pytest.approx(0.999 * 0.001 * 495**2)


@pytest.mark.parametrize(
    ("error", "sigma", "nu", "mean", "sd"),
    [
        ("additive", {"add": 0.5}, 3.0, 5, 0.5 * 3**0.5),
        ("additive", {"add": 0.5}, 2.0, 5, np.nan),
        ("additive", {"add": 0.5}, 1.0, np.nan, np.nan),
        ("lognormal", {"log": 0.5}, 30.0, np.nan, np.nan),
    ],
)
def test_moments_that_do_not_exist_are_empty_with_the_reason(error, sigma, nu, mean, sd):
    heavy = setting(a=model(sd={}, error=error, sigma=sigma, tails="student-t", parameters={"nu": nu}))
    records = heavy.read(doses(), samples(0.0))
    result = predict(heavy.ensemble, records, draws=50_000)
    line = lines(result).iloc[0]
    assert [line["mean"], line["sd"]] == pytest.approx([mean, sd], nan_ok=True)
    assert any("Student-t" in note for note in result.notes) == np.isnan(sd)
    reach = 0.5 * stats.t.ppf(0.975, nu)
    exact = 5 * np.exp(reach) if error == "lognormal" else 5 + reach
    assert line["q97.5"] == pytest.approx(exact, abs=4 * line["mcse_q97.5"])
    assert lines(predict(heavy.ensemble, records, residual=False))["mean"][0] == pytest.approx(5)


def test_lognormal_moments_are_of_dv_itself():
    log = setting(a=model(sd={"V": 0.3}, error="lognormal", sigma={"log": 0.4}))
    line = lines(predict(log.ensemble, log.read(doses(), samples(0.0)))).iloc[0]
    exact = stats.lognorm(0.5, scale=5)
    assert [line["mean"], line["sd"]] == pytest.approx([exact.mean(), exact.std()], rel=3e-3)


@pytest.mark.parametrize(
    ("change", "centre", "sd"),
    [
        ({"shift": {"CL": -0.5}}, -0.5, 0.3),
        ({"spread": {"CL": 0.5}}, 0, 0.15),
        ({"variance": {"CL": 0.25}}, 0, 0.5),
    ],
)
def test_a_what_if_changes_only_the_chosen_subjects_and_is_recorded(one, change, centre, sd):
    records = one.read(doses(), samples(12.0), doses(ID="2"), samples(12.0, ID="2"))
    table = lines(predict(one.ensemble, records, residual=False, what_if=WhatIf(**change, subjects=[2])))
    assert table.loc[0, QUANTILES].tolist() == pytest.approx(bolus(12, np.exp(0.3 * Z), 20), rel=3e-3)
    assert table.loc[1, QUANTILES].tolist() == pytest.approx(bolus(12, np.exp(centre + sd * Z), 20), rel=3e-3)
    assert table["what_if"][0] == ""
    assert table["what_if"][1].startswith(f"{next(iter(change))} CL=")


def test_student_t_residuals_can_be_swapped_in(one):
    result = predict(one.ensemble, one.read(doses(), samples(0.0)), what_if=WhatIf(nu=4))
    assert lines(result)["sd"][0] == pytest.approx(np.hypot(0.1, 0.5) * 2**0.5)


def test_a_grid_follows_changing_covariates_and_changes_no_other_row():
    effects = {"size": {"on": ["CL"], "covariate": "WT", "form": "power", "reference": 1, "value": 1}}
    sized = setting(effects=effects, a=model(sd={}, effects=["size"]))
    records = sized.read(doses(RATE=50, WT=1), samples([12, 24], WT=2))
    table = lines(predict(sized.ensemble, records, residual=False, times=[-1, 6, 24, 30]))
    assert table["TIME"].tolist() == [-1, 6, 12, 24, 24, 30]
    assert table["row"].isna().tolist() == [True, True, False, False, True, True]
    assert table["mean"].tolist() == pytest.approx(
        [0, *(0.502130 * np.exp(2.4 - 0.1 * table["TIME"][1:]))], rel=1e-5
    )


def test_a_mixed_draw_is_one_subject_of_one_model_with_its_parameters(two):
    records = two.read(doses(), samples([1, 12]), doses(ID="2"), samples(5.0, ID="2"))
    draws = predict(two.ensemble, records, residual=False).draws(400)
    own = draws["parameters"].sel(subject=draws["ID"])
    expected = bolus(draws["TIME"], own.sel(parameter="CL"), own.sel(parameter="V"))
    assert np.allclose(draws["value"], expected.transpose("draw", "point"))
    assert (draws["model"] == "b").sum("draw").values.tolist() == [100, 100]
    from_b = np.log(draws["parameters"].sel(parameter="CL")).where(draws["model"] == "b")
    assert from_b.mean().item() == pytest.approx(np.log(2), abs=0.07)


def test_leaving_a_candidate_out_equals_never_having_had_it():
    models = {
        "a": model(prior_probability=1),
        "b": model(CL=2.0, prior_probability=2),
        "c": model(V=9.0, prior_probability=3),
    }
    full, rest = setting(**models), setting(a=models["a"], c=models["c"])
    records = full.read(doses(), samples([1, 12], [5.0, 2.0]))
    table = predict(full.ensemble, records, level="forecast", left_out=True).left_out
    numbers = ["mean", "sd", *QUANTILES]
    expected = lines(predict(rest.ensemble, records, level="forecast"))[numbers]
    assert table[table["left_out"] == "b"][numbers].to_numpy() == pytest.approx(expected.to_numpy())


def test_divergent_candidates_that_the_data_cannot_separate_rest_on_the_priors():
    effects = {
        name: {"on": ["CL"], "covariate": "AGE", "form": "maturation", "half": half, "hill": 3}
        for name, half in {"early": 0.1, "late": 1.0}.items()
    }
    adults = pd.concat([doses(AGE=30), samples([2, 12], [4.4, 2.9], AGE=30)])
    ages = setting(
        data={"train": adults}, effects=effects, **{n: model(CL=2.0, effects=[n]) for n in effects}
    )
    records = ages.read(
        *(
            p
            for ID, AGE in (("adult", 30), ("infant", 0.4))
            for p in (doses(ID=ID, AGE=AGE), samples(12.0, ID=ID, AGE=AGE))
        )
    )
    result = predict(ages.ensemble, records)
    assert lines(result)[["rests_on_priors", "extrapolated"]].to_numpy().tolist() == [
        [False, False],
        [True, True],
    ]
    assert any("infant" in note and "rests on the model priors" in note for note in result.notes)


def with_values(one, name, draws):
    """The ensemble as if one parameter had these posterior draws."""
    fit = one.ensemble.fits["a"]
    values = np.repeat(fit.posterior.values, len(draws), axis=0)
    values[:, one.ensemble.candidates["a"].parameter_names.index(name)] = draws
    return replace(one.ensemble, fits={"a": replace(fit, posterior=replace(fit.posterior, values=values))})


def test_a_linear_effect_that_some_draws_make_negative_is_refused_by_row():
    effects = {
        "renal": {"on": ["CL"], "covariate": "CRCL", "form": "linear", "reference": 100, "value": 0.005}
    }
    renal = setting(effects=effects, a=model(effects=["renal"]))
    records = renal.read(doses(CRCL=90), samples(1.0, CRCL=90), samples(2.0, CRCL=10))
    with pytest.raises(InputError, match=r"row 4.*renal.*negative"):
        predict(with_values(renal, "renal", [0.005] * 99 + [0.012]), records)


@pytest.mark.parametrize("level", ["new", "individual"])
def test_draws_with_no_number_are_never_dropped(one, level):
    with pytest.raises(UntrustworthyError, match=r"row 3.*model a"):
        predict(
            with_values(one, "V", [20.0] * 99 + [np.nan]), one.read(doses(), samples(1.0, 4.5)), level=level
        )


def test_fitted_occasions_are_matched_by_label():
    def visit(label, dv=np.nan):
        return [doses(OCC=label).assign(EVID=4), samples(0.0, dv, OCC=label)]

    candidate = model(
        sd={}, error="lognormal", sigma={"log": 0.01}, iov=["V"], parameters={"kappa": {"sd": 0.3}}
    )
    visits = setting(data={"train": pd.concat(visit(3, 4.0) + visit(8, 7.0)), "occasion": "OCC"}, a=candidate)
    records = visits.read(*visit(8), *visit(5), *visit(3))
    table = lines(predict(visits.ensemble, records, level="fitted", residual=False))
    assert table["q50"].tolist() == pytest.approx([7, 5, 4], rel=3e-3)
    assert table["q97.5"][1] == pytest.approx(5 * np.exp(1.96 * 0.3), rel=3e-3)


def test_the_stream_covers_every_row_once_in_bounded_blocks(two):
    people = [p for i in range(30) for p in (doses(ID=str(i)), samples(np.arange(1.0, 21), 3.0, ID=str(i)))]
    records = two.read(*people)
    rows = [block.rows for block in stream_draws(two.ensemble, records)]
    assert len(rows) > 1
    assert np.concatenate(rows).tolist() == np.flatnonzero(records.is_observation).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": "forcast"}, "Did you mean 'forecast'"),
        ({"level": "fitted"}, "training subjects"),
        ({"weights": "equal"}, "Choose bma"),
        ({"draws": 0}, "draws must be"),
        ({"draws": 10**6, "times": np.arange(200)}, "limit for one subject"),
        ({"above": ["high"]}, "takes a number"),
        ({"as_of": 3}, "individual"),
        ({"times": [np.nan]}, "finite"),
        ({"what_if": WhatIf(spread={"V": 0.5})}, "No candidate has a random effect on V"),
        ({"what_if": WhatIf(shift={"CL": 1}, subjects=["9"])}, "ID 9"),
    ],
)
def test_bad_options_are_refused(one, options, message):
    with pytest.raises(InputError, match=message):
        predict(one.ensemble, one.read(doses(), samples(1.0)), **options)
