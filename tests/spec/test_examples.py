"""The shipped examples against independent calculations, and the evidence with every feature on."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special

from benchmarks.linear_mixed import exact_log_evidence, ten_occasions
from nlmebma.errors import InputError
from nlmebma.inference.fit import fit_candidate
from nlmebma.model.model import Model
from nlmebma.records.read import read_records
from nlmebma.records.study_data import read_study
from nlmebma.spec.analysis import Analysis
from nlmebma.toolchain.build import build

pytestmark = pytest.mark.stan

EXAMPLES = Path(__file__).parents[2] / "examples"
TIMES = np.array([0.01, 0.5, 2, 3, 8, 24])


def example(name):
    return Analysis.from_file(EXAMPLES / name / "analysis.toml")


def typical_predictions(analysis, name, dose, **values):
    """Predict at TIMES after one dose record, for a 70 kg subject with the given parameters."""
    frame = pd.DataFrame([{"TIME": 0, "EVID": 1, **dose}, *({"TIME": time, "EVID": 0} for time in TIMES)])
    candidate = analysis.candidates[name]
    model = Model(candidate, read_records(frame.assign(ID=1, WT=70), analysis.data))
    table = np.array([[values.get(row.name, row.value or 0.1) for row in candidate.parameters]])
    return model.simulate(table, np.zeros((1, 1, 1, model.n_effects))).prediction[0, 0]


def test_michaelis_menten_bolus_follows_its_lambert_solution():
    actual = typical_predictions(example("michaelis_menten"), "saturable", {"AMT": 600}, VMAX=20, KM=5, V=40)
    assert actual == pytest.approx(5 * special.lambertw(3 * np.exp(3 - 0.1 * TIMES)).real, rel=1e-5)


def test_michaelis_menten_constant_infusion_settles_where_input_equals_elimination():
    dose = {"AMT": 0, "RATE": 10, "SS": 1}
    actual = typical_predictions(example("michaelis_menten"), "saturable", dose, VMAX=20, KM=5, V=40)
    assert actual == pytest.approx(5 * special.lambertw(np.exp(1 - 0.1 * TIMES)).real, rel=1e-4)


@pytest.mark.parametrize("mean_time", [0.05, 1.5, 30, 30 + 1e-9, 300])  # at 30 the two rates are equal
@pytest.mark.parametrize(("rate", "compartment"), [(0, 1), (40, 1), (40, 2)])
def test_transit_chain_equals_a_matrix_exponential(mean_time, rate, compartment):
    dose = {"AMT": 100, "RATE": rate, "CMT": compartment}
    actual = typical_predictions(example("transit"), "three_transits", dose, CL=3, V=30, MTT=mean_time)
    system = 3 / mean_time * (np.eye(4, k=-1) - np.eye(4))
    system[3, 3] = -0.1
    entry = np.eye(4)[0 if compartment == 1 else 3]
    expected = []
    for time in TIMES:
        if rate:
            after = linalg.expm(system * time) - linalg.expm(system * max(time - 100 / rate, 0))
            expected.append(np.linalg.solve(system, after @ entry * rate)[3] / 30)
        else:
            expected.append((linalg.expm(system * time) @ entry)[3] * 100 / 30)
    assert actual == pytest.approx(expected, rel=1e-6, abs=1e-11)


def test_vancomycin_models_give_their_published_equations():
    analysis = example("vancomycin")
    patient = pd.read_csv(analysis.external).assign(AGE=70, WT=60, SEX="female", SCR=0.8, DIAL=1, CANCER=1)
    records = read_records(patient, analysis.data)
    renal, pma = 70 * 60 * 0.85 / (72 * 0.8), 70 + 40 / 52
    standard = np.exp(-1.22839 + 0.6719 * np.log10(pma))
    colin = 5.312 * (6 / 7) ** 0.75 / (1 + (0.8932 / pma) ** 2.8864) / (1 + (pma / 61.559) ** 2.241)
    colin *= np.exp(-0.64856 * (0.8 - standard)) * 1.294
    expected = {
        "goti_2018": [4.5 * (70 * 60 * 0.85 / 72 / 120) ** 0.8 * 0.7, 58.4 * 6 / 7 * 0.5, 6.5, 38.4],
        "thomson_2009": [2.99 * (1 + 0.0154 * (renal - 66)), 0.675 * 60, 2.28, 0.732 * 60],
        "buelga_2005": [1.08 * renal * 0.06, 0.98 * 60],
        "roberts_2011": [4.58 * renal / 100, 1.53 * 60],
        "colin_2019": [colin, 42.52 * 6 / 7, 3.222 * (6 / 7) ** 0.75, 41.68 * 6 / 7],
    }
    for name, candidate in analysis.candidates.items():
        values, z = (
            np.array([[row.value for row in candidate.parameters]]),
            np.zeros((1, 1, 1, len(candidate.random))),
        )
        assert Model(candidate, records).subject_parameters(values, z).ravel() == pytest.approx(
            expected[name]
        )


def test_a_stan_error_points_at_the_users_line(tmp_path):
    source = (EXAMPLES / "sleepstudy/line.stan").read_text().replace("* time", "* days")
    (tmp_path / "line.stan").write_text(source)
    analysis = Analysis(tomllib.loads(example("sleepstudy").text), base=tmp_path)
    with pytest.raises(InputError, match=r"(?s)'line\.stan', line 4\b.*days"):
        build(analysis.candidates["pooled"].structure)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pooled", "intercepts", "slopes", "correlated_slopes", "ten_occasions"])
def test_straight_lines_have_their_exact_evidence(name):
    analysis = ten_occasions() if name == "ten_occasions" else example("sleepstudy")
    candidate, (train, _) = analysis.candidates[name], read_study(analysis)
    evidence = fit_candidate(candidate, train, seed=1).evidence
    assert evidence.log_evidence == pytest.approx(exact_log_evidence(candidate, train), abs=0.1)


@pytest.mark.slow
def test_evidence_is_zero_with_every_feature_and_no_observations():
    analysis = Analysis.from_file(EXAMPLES.parent / "benchmarks" / "every_feature.toml")
    records = read_records(analysis.train, analysis.data)
    assert not records.is_observation.any()
    evidence = fit_candidate(analysis.candidates["everything"], records, seed=1).evidence
    assert evidence.method != "no data"
    assert abs(evidence.log_evidence) < 3 * evidence.se < 0.1
