"""What `dose` reports for a regimen is what `exposure` reports once its doses are in the patient's file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad

from nlmebma.dosing.dose import dose
from nlmebma.dosing.exposure import exposure
from nlmebma.prediction.predict import predict
from tests.prediction.building import doses, lines, model, samples, setting

pytestmark = pytest.mark.stan

SATURABLE = {
    "file": str(Path(__file__).parents[1] / "model" / "michaelis_menten.stan"),
    "kind": "amounts",
    "parameters": ["VMAX", "KM", "V"],
    "compartments": 1,
}
EFFECTS = {
    "renal": {"on": ["CL", "V"], "covariate": "CRCL", "form": "power", "reference": 90, "value": 0.7},
    "time": {"on": ["CL"], "covariate": "DAYS", "form": "linear", "value": 0.2},
    "dose": {"on": ["F", "CL"], "covariate": "DOSE / WT", "form": "power", "reference": 1.4, "value": -0.4},
}
DERIVE = {"CRCL": "WT * 1.2 / SCR", "DAYS": "TIME / 24"}
FEATURES = ["lag", "bioavailability", "duration", "rate", "occasions", "renal", "time", "dose", "own"]


def case(features, rng):
    """An oral model with these features, and a history for it."""
    effects = [name for name in EFFECTS if name in features]
    keys, parameters, rate = {"effects": effects}, {"KA": 0.8}, 0
    for feature, key, name, value in (
        ("lag", "lag", "LAG", 1.7),
        ("bioavailability", "bioavailability", "F", 0.7),
        ("dose", "bioavailability", "F", 0.7),
        ("duration", "duration", "DUR", 2.5),
        ("rate", "rate", "RIN", 60.0),
    ):
        if feature in features:
            keys[key], parameters[name] = True, value
            rate = {"DUR": -2, "RIN": -1}.get(name, rate)
    clearance = "VMAX" if "own" in features else "CL"
    if "occasions" in features:
        keys["iov"], parameters["kappa"] = [clearance], {"sd": 0.25}
    candidate, structures = model(CL=2.0, sd={clearance: 0.3, "V": 0.2}, parameters=parameters, **keys), {}
    if "own" in features:
        candidate["structure"], structures["saturable"] = "saturable", SATURABLE
        candidate["parameters"] |= {"VMAX": 400, "KM": 200}
        del candidate["compartments"], candidate["parameters"]["CL"], candidate["parameters"]["KA"]
    on = {name: [clearance if each == "CL" else each for each in EFFECTS[name]["on"]] for name in effects}
    rule = rng.choice(["next", "previous", "linear"]) if "renal" in features else None
    data = {"derive": DERIVE, "occasion": "OCC"} | ({"covariates": str(rule)} if rule else {})
    one = setting(
        "oral", data, {name: EFFECTS[name] | {"on": on[name]} for name in on}, structures, a=candidate
    )
    rows = [
        doses(0.0, 100, DOSE=100, RATE=rate, SCR=1.0, WT=70, OCC=1),
        samples(5.0, 2.2),
        doses(12.0, 150, DOSE=150, RATE=rate, ADDL=5, II=12, OCC=2),
        samples(22.0, 2.6, SCR=rng.uniform(0.6, 2) if rule else np.nan),
    ]
    return one, rows, rate


@pytest.mark.parametrize("seed", range(2 * len(FEATURES)))
def test_dose_reports_the_exposure_of_the_written_out_file(seed):
    rng = np.random.default_rng(seed)
    features = {FEATURES[seed // 2], *(name for name in FEATURES[:-1] if rng.random() < 0.4)}
    one, rows, rate = case(features, rng)
    start, every, steady = float(rng.choice([25, 31, 48, 100])), float(rng.choice([8, 12, 24])), seed % 2
    window = (start, start + every) if steady else (start + rng.choice([0, 5]), start + 40)
    # A new occasion's effects are drawn apart from the rest, so only their distribution is the same.
    draws, errors = (
        (3000 if "own" not in features else 300, 4 * np.sqrt(2)) if "occasions" in features else (40, 0)
    )
    level = "new" if features >= {"occasions", "own"} else "individual"
    amounts = [60.0, 110.0, 170.0, 400.0][: 1 if draws > 40 else 4]
    asked = {"next_dose": start, "window": None if steady else window, "level": level, "draws": draws}
    table = lines(
        dose(one.ensemble, one.read(*rows), doses=amounts, intervals=every, peak=(1e-9, None), **asked)
    )

    rows[2] = rows[2].assign(ADDL=min(5, np.ceil((start - 12) / 12) - 1))
    for amount, (_, line) in zip(amounts, table.iterrows(), strict=True):
        times = np.arange(start, window[1], every)
        forms = [{"SS": 1, "II": every}] if steady else [{"II": 0}, {"ADDL": len(times) - 1, "II": every}]
        form = forms[rng.integers(len(forms))]
        new = doses(start if form["II"] else times, amount, DOSE=amount, RATE=rate, OCC=3, **form)
        written = exposure(one.ensemble, one.read(*rows, new), *window, level=level, draws=draws)
        expected, error = lines(written)[["q50", "mcse_q50"]].to_numpy().T
        found = line[["auc24", "peak", "trough"]].to_numpy(float) * [(window[1] - window[0]) / 24, 1, 1]
        assert (np.abs(found - expected) <= 3e-4 * expected + errors * error).all(), features


@pytest.mark.parametrize(
    ("infusion", "window"), [(0, (30, 54)), (2, (30, 54)), (2, (31, 61)), (2, (43, 49)), (12, (30, 54))]
)
def test_intravenous_regimens_that_share_evaluations_have_the_exposure_of_their_files(infusion, window):
    """The long infusions turn within a piece at some doses, and an earlier infusion runs past 30."""
    parameters = {"Q": 9.0, "VP": 30.0}
    one = setting(a=model(CL=3.0, sd={"CL": 0.4, "V": 0.3}, compartments=2, parameters=parameters))
    history, amounts = (
        [doses([0.0, 12.0, 28.0], 300, RATE=[100, 100, 100 if infusion == 2 else 300])],
        [60, 250, 400, 900],
    )
    asked = {"level": "new", "draws": 30}
    tried = {"doses": amounts, "intervals": [12, 18], "infusions": infusion, "peak": (1e-9, None)}
    table = lines(dose(one.ensemble, one.read(*history), **tried, next_dose=30, window=window, **asked))
    for line in table.itertuples():
        new = doses(30.0, line.dose, RATE=infusion and line.dose / infusion, ADDL=3, II=line.interval)
        written = lines(exposure(one.ensemble, one.read(*history, new), *window, **asked))
        found = [line.auc24 * (window[1] - window[0]) / 24, line.peak, line.trough]
        assert found == pytest.approx(written["q50"].tolist(), rel=3e-4)
        assert [line.mean, line.sd] == pytest.approx(written.loc[1, ["mean", "sd"]].tolist(), rel=3e-4)


def test_a_later_dose_does_not_change_the_past():
    one, rows, _ = case({"lag", "dose", "time", "occasions"}, np.random.default_rng(1))
    later = doses(120.0, 900, DOSE=900, OCC=3)
    before, after = (
        lines(exposure(one.ensemble, one.read(*each), 0, 110, level="new", draws=20))["q50"].tolist()
        for each in (rows, [*rows, later])
    )
    assert after == pytest.approx(before, rel=1e-4)


@pytest.mark.parametrize("rule", ["next", "previous", "linear"])
def test_a_rule_holds_between_the_measured_values_whatever_rows_lie_there(rule):
    effects = {"renal": EFFECTS["renal"] | {"on": ["CL"], "value": 1}}
    one = setting(data={"derive": DERIVE, "covariates": rule}, effects=effects, a=model(effects=["renal"]))

    def between(time, times, values):
        if rule == "linear":
            return np.interp(time, times, values)
        return values[min(np.searchsorted(times, time) - (rule == "previous"), len(values) - 1)]

    def rate(time):
        return between(time, [0, 10], [75, 60]) * 1.2 / between(time, [0, 20, 30], [1, 2, 0.8]) / 90 / 20

    measured = pd.DataFrame({"ID": "1", "EVID": 2, "TIME": [4, 10, 20, 30]})
    measured = measured.assign(WT=[np.nan, 60, np.nan, np.nan], SCR=[np.nan, np.nan, 2, 0.8])
    records = one.read(doses(WT=75, SCR=1), measured)
    table = lines(predict(one.ensemble, records, level="typical", residual=False, draws=2, times=[7, 24, 40]))
    expected = [5 * np.exp(-quad(rate, 0, time, points=[10, 20, 30])[0]) for time in table["TIME"]]
    assert table["q50"].tolist() == pytest.approx(expected, rel=2e-4)


@pytest.mark.parametrize("day", ["2026-03-14 ", "14/03/2026 ", ""])
def test_a_dose_planned_for_the_clock_time_of_the_next_one_is_replaced(day):
    one = setting(a=model())
    records = one.read(doses(f"{day}07:10"), doses(f"{day}19:20", 5000))
    options = {"doses": 100, "intervals": 12, "peak": (1, 9), "level": "typical", "draws": 2}
    result = dose(one.ensemble, records, **options, next_dose=f"{day}19:20", window=(f"{day}19:20", 20))
    assert lines(result)["peak"][0] == pytest.approx(5 + 5 * np.exp(-(12 + 1 / 6) / 20), rel=1e-6)
