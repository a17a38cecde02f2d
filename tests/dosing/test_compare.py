"""Exposure ratios against closed forms. At steady state, the AUC of an interval is F × dose / CL."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq

from nlmebma.dosing.compare import compare
from nlmebma.errors import InputError
from tests.prediction.building import bolus, doses, lines, model, samples, setting
from tests.prediction.uncertain import uncertain

pytestmark = pytest.mark.stan

SHARES = {"q2.5": 0.025, "q5": 0.05, "q50": 0.5, "q95": 0.95, "q97.5": 0.975}
EFFECTS = {
    "renal": {
        "on": ["CL"],
        "covariate": "ARM == 'test'",
        "form": "exponential",
        "reference": 0,
        "value": -0.15,
    },
    "size": {"on": ["CL"], "covariate": "WT", "form": "power", "reference": 70, "value": 0.75},
}
ARMS = {"by": "ARM", "reference": "control"}


def study(route="iv", **models):
    used = {name: EFFECTS[name] for each in models.values() for name in each.get("effects", ())}
    return setting(route, {"levels": {"ARM": ["control", "test", "other"]}}, used, **models)


def arms(made, size=1, **columns):
    given = {"SS": 1, "II": 24, "WT": 70} | columns
    return made.read(
        *(doses(ID=f"{arm}{i}", ARM=arm, **given) for arm in ("test", "control") for i in range(size))
    )


def line(result, metric="auc", name="average"):
    return lines(result, name).set_index("metric").loc[metric]


def test_known_parameters_give_the_ratios_of_geometric_means():
    made = study(sized=model(effects=["size"]))
    people = [
        ("a", "child", 10, 20),
        ("b", "Adult", 70, 100),
        ("c", "CHILD", 40, 80),
        ("d", "large", 120, 100),
    ]
    records = made.read(*(doses(0, amount, ID, AGE=age, WT=weight) for ID, age, weight, amount in people))
    result = compare(made.ensemble, records, 0, 12, by="age", reference="adult", within=(None, 0.5), draws=50)

    def exposure(weight, amount):
        clearance = (weight / 70) ** 0.75
        peak, trough = amount / 100 * bolus(np.array([0, 12]), clearance, 20)
        return np.array([(peak - trough) * 20 / clearance, peak, trough])

    child = np.sqrt(exposure(10, 20) * exposure(40, 80))
    expected = np.concatenate([child, exposure(120, 100)]) / np.tile(exposure(70, 100), 2)
    table = lines(result)
    assert list(result.table)[:9] == ["group", "metric", "model", *SHARES, "p_within"]
    assert table["group"].tolist() == ["child"] * 3 + ["large"] * 3
    assert table[list(SHARES)].to_numpy() == pytest.approx(np.outer(expected, np.ones(5)), rel=1e-5)
    assert table["p_within"].tolist() == (expected <= 0.5).tolist()
    assert result.notes == ()


@pytest.mark.parametrize(("level", "size"), [("typical", 1), ("new", 12)])
def test_shared_uncertainty_cancels_and_the_effects_own_remains(level, size):
    made = uncertain(study(only=model(effects=["renal"])), CL=0.5, renal=0.1)
    found = line(compare(made.ensemble, arms(made, size), 0, 24, **ARMS, level=level))
    exact = stats.lognorm(np.hypot(0.1, 0.3 * np.sqrt(2 / size) * (level == "new")), scale=np.exp(0.15))
    for name, share in SHARES.items():  # each within three standard errors of 4,000 draws
        assert exact.cdf(found[name]) == pytest.approx(share, abs=3 * np.sqrt(share * (1 - share) / 4000))
    assert found["p_within"] == pytest.approx(
        exact.cdf(1.25) - exact.cdf(0.8), abs=3 * found["mcse_p_within"]
    )


def test_a_candidate_with_no_effect_puts_its_weight_at_one_and_is_named():
    models = {"with": model(effects=["renal"], prior_probability=7), "without": model(prior_probability=3)}
    made = uncertain(study(**models), renal=0.1)
    result = compare(made.ensemble, arms(made), 0, 24, **ARMS)
    found, exact = line(result), stats.lognorm(0.1, scale=np.exp(0.15))
    for name, share in SHARES.items():
        quantile = brentq(lambda x, p=share: 0.7 * exact.cdf(x) + 0.3 * (x >= 1) - p, 0.5, 2)
        assert found[name] == pytest.approx(quantile, rel=1e-3)
    assert found["p_within"] == pytest.approx(0.3 + 0.7 * (exact.cdf(1.25) - exact.cdf(0.8)), abs=1e-3)
    assert result.table.query("metric == 'auc'")["separates"].tolist() == [True, False, False]
    [note] = result.notes
    assert "In without, with 30.0% of the weight" in note
    assert "ratio of 1" in note


def test_a_chance_imbalance_does_not_hide_a_missing_effect():
    made = study(full=model(effects=["renal", "size"]), sized=model(effects=["size"]))
    records = made.read(doses(ID="1", ARM="control", WT=70), doses(ID="2", ARM="test", WT=72))
    [note] = compare(made.ensemble, records, 0, 24, **ARMS, draws=50).notes
    assert note.startswith("In sized,")


def test_an_effect_that_is_out_in_some_draws_does_not_count_as_separating():
    made = uncertain(study(only=model(effects=["renal"])), renal=0.1)
    column = made.ensemble.candidates["only"].parameter_names.index("renal")
    made.ensemble.fits["only"].posterior.values[::4, column] = 0
    result = compare(made.ensemble, arms(made), 0, 24, **ARMS)
    assert not result.table["separates"].any()
    assert "ratio of 1" in result.notes[0]


def test_a_trough_of_zero_has_no_ratio():
    made = study("oral", only=model(effects=["renal"], parameters={"KA": 1}))
    result = compare(made.ensemble, arms(made, SS=0, II=0), 0, 24, **ARMS, draws=50)
    assert line(result, "cmin")[[*SHARES, "p_within"]].isna().all()
    assert line(result, "cmax")["q50"] > 1
    assert "cmin is left empty" in result.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "placebo"}, "Choose --reference from test, control"),
        ({"by": "WT"}, "from 2 to 200 groups"),
        ({"by": "GROUP"}, "needs a column 'GROUP'"),
        ({"by": "TIME > 1"}, "row 4: TIME > 1 changes within a subject"),
        ({"level": "individual"}, "must share each draw"),
        ({"within": (1.25, 0.8)}, "not one of ratios"),
        ({"within": (80, 125)}, "not one of ratios"),
        ({"within": "0.8:1.25"}, "takes two ends"),
    ],
)
def test_what_cannot_be_compared_is_refused(options, message):
    made = study(only=model())
    people = [doses(ARM="test"), doses(ID="2", ARM="control"), samples(5.0, ID="2", ARM="control")]
    with pytest.raises(InputError, match=message):
        compare(made.ensemble, made.read(*(each.assign(WT=70) for each in people)), 0, 24, **ARMS | options)
