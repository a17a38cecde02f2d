"""Generated programs against scipy's solver, on random histories. Each program serves several tests."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.integrate import quad, quad_vec
from scipy.stats import norm, t

from nlmebma.inference.fit import fit_candidate
from nlmebma.toolchain.translation import closed_states
from tests.model.integration import follow, histories
from tests.model.support import at_centre, dose, exact, make_model, predict, samples

pytestmark = pytest.mark.stan
seeded = settings(
    max_examples=12, deadline=None, derandomize=True, database=None, phases=[Phase.generate]
)  # no shrinking


def assert_close(found, expected):
    """Each within 1e-4 of itself, unless it is under a millionth of the largest."""
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-10 * max(np.max(expected), 1))


#: Three built-in compartments in closed form, a closed-form site and urine, and an integrated response.
ON_TOP = {
    "parameters": {"CLNR": "log", "KE0": "log", "KOUT": "log", "BASE": "log", "MEAL": "natural"},
    "equations": """
        CL = CLNR + 1.5 * x                        # names ignore letter case
        d/dt(site) = KE0 * (C - site)
        d/dt(urine) = 1.5 * X * C
        effect = 1 / (1 + (site / 2)^1.7)
        fed = TIME > 9 and TIME < 9.4
        d/dt(response) = KOUT * (BASE * effect - response) + MEAL * (fed + 0.01 * TIME * (SEX == 'f'))
        response(0) = BASE * X
    """,
}
ENDPOINTS = ("C", "site", "urine", "response")
TYPICAL = {"CLNR": 3.0, "V": 20.0, "Q": 5.0, "VP": 30.0, "Q2": 2.0, "VP2": 8.0, "KA": 1.3, "LAG": 0.7}
TYPICAL |= {"KE0": 0.4, "KOUT": 0.2, "BASE": 50.0, "MEAL": 0.0}


def on_top(rows, parameters, **choices):
    """A model in which each sample row stands for one of every endpoint, unless it names its own."""
    rows = [
        {"SEX": "f", "X": 1, "DVID": name} | row
        for row in rows
        for name in (ENDPOINTS if row["EVID"] == 0 and "DVID" not in row else ("C",))
    ]
    tables = {"structures": {"mine": ON_TOP}, "endpoints": {name: {} for name in ENDPOINTS}}
    data = {"endpoint": "DVID"}
    return make_model(
        rows, parameters, route="oral", tables=tables, data=data, structure="mine", compartments=3, **choices
    )


def on_top_expected(rows, p):
    def rates(time, y, row):
        depot, central, first, second, site, _, response = y
        c = central / p["V"]
        out = p["Q"] * (c - first / p["VP"]), p["Q2"] * (c - second / p["VP2"])
        made = p["KOUT"] * p["BASE"] / (1 + (max(site, 0) / 2) ** 1.7)
        return [
            -p["KA"] * depot,
            p["KA"] * depot - (p["CLNR"] + 1.5 * row["X"]) * c - sum(out),
            *out,
            p["KE0"] * (c - site),
            1.5 * row["X"] * c,
            made - p["KOUT"] * response + p["MEAL"] * ((9 < time < 9.4) + 0.01 * time),
        ]

    # Rows at the meal's edges keep scipy's solver from stepping over it.
    marked, clock = [], np.inf
    for row in rows:
        edges = [edge for edge in (9, 9.4) if clock < edge < row["TIME"]]
        marked += [*({"TIME": edge, "EVID": 2, "X": row["X"]} for edge in edges), row]
        clock = row["TIME"]
    y = follow(marked, rates, lambda row: [0] * 6 + [p["BASE"] * row["X"]], {1: 0, 2: 1}, lag=p["LAG"])
    return np.column_stack([y[:, 1] / p["V"], y[:, 4:]])


def test_what_is_linear_has_a_closed_form():
    structure = on_top([dose(0), *samples(1)], TYPICAL).candidate.structure
    assert closed_states(structure) == ["depot", "central", "peripheral", "peripheral2", "site", "urine"]


@seeded
@given(rows=histories(steady=False), changes=st.sampled_from([{}, {"KE0": 1.3}, {"KOUT": 3e3, "KA": 300.0}]))
def test_infusions_lags_resets_covariates_time_and_initial_values(rows, changes):
    p = TYPICAL | {"MEAL": 20.0} | changes
    found, expected = predict(on_top(rows, p)).reshape(-1, 4), on_top_expected(rows, p)
    for endpoint in range(4):
        assert_close(found[:, endpoint], expected[:, endpoint])


@settings(seeded, max_examples=6)
@given(rows=histories())
def test_a_response_has_its_steady_state(rows):
    found, expected = predict(on_top(rows, TYPICAL)).reshape(-1, 4), on_top_expected(rows, TYPICAL)
    for endpoint in (0, 1, 3):
        assert_close(found[:, endpoint], expected[:, endpoint])


@pytest.mark.parametrize("slower", [30, 300, 3000])  # half-lives of up to a thousand intervals
def test_a_steady_state_that_takes_years_is_found(slower):
    p = TYPICAL | {name: TYPICAL[name] / slower for name in ("CLNR", "Q", "Q2", "KE0", "KOUT")}
    rows = [dose(0, CMT=1, SS=1, II=24, X=1e-9), *samples(0.2, 2, 23, DVID="C", X=1e-9)]
    assert_close(predict(on_top(rows, p)), exact(rows, lambda _: p | {"CL": p["CLNR"]}))


def test_doses_enter_and_rows_empty_any_state():
    urine = [{"TIME": time, "EVID": 0, "DV": 1.0, "DVID": "urine"} for time in (4, 10)]
    whole = predict(on_top([dose(0, CMT=1), *urine], TYPICAL))
    for emptying in ([urine[0], {"TIME": 4, "EVID": 2, "CMT": "-urine"}], [urine[0] | {"CMT": "-URINE"}]):
        found = predict(on_top([dose(0, CMT=1), *emptying, urine[1]], TYPICAL))
        assert found[[0, -1]] == pytest.approx([whole[0], whole[1] - whole[0]], rel=1e-5)
    site = predict(on_top([dose(0, 3.0, CMT="site"), *samples(2, DVID="site")], TYPICAL))
    assert site == pytest.approx([3 * np.exp(-0.8)], rel=1e-6)


def test_each_endpoint_has_its_own_error_and_effects_on_it():
    rows = [dose(0), *samples(3, DVID="C", LAB=1), *samples(4, DVID="C", LAB=0), *samples(5, DVID="response")]
    model = on_top(
        [{"LAB": 1} | row for row in rows],
        TYPICAL | {"sigma_log": {"sd": 0.2}, "sigma_add_response": {"sd": 7.0}, "nu": 4},
        error=dict.fromkeys(ENDPOINTS, "additive") | {"C": "lognormal"},
        tails={"response": "student-t"},
        effects={"lab": {"on": ["sigma_log"], "covariate": "LAB", "form": "exponential", "value": 0.5}},
    )
    f = predict(model)
    expected = norm.logpdf(0, np.log(f[:2]), 0.2 * np.exp([0.5, 0])).sum() + t.logpdf(1, 4, f[2], 7)
    assert model.log_likelihood(*at_centre(model)).sum() == pytest.approx(expected)
    assert model.lognormal.tolist() == [True, True, False]
    assert model.nu(at_centre(model)[0]).tolist() == [[np.inf, np.inf, 4]]


@pytest.mark.slow
def test_the_evidence_of_two_endpoints_equals_quadrature():
    measured = {1: [1.9, 1.0, 44.0, 47.0], 2: [1.4, 0.5, 39.0, 52.0]}
    design = [(2, "C"), (6, "C"), (6.5, "response"), (20, "response")]
    rows = [
        row | {"ID": subject, "X": 1}
        for subject, values in measured.items()
        for row in [
            dose(0, CMT=1, RATE=0),
            *(samples(time, DVID=name, DV=dv)[0] for (time, name), dv in zip(design, values, strict=True)),
        ]
    ]
    sigmas = {"omega": {"sd": 0.4}, "sigma_add_C": {"sd": 0.2}, "sigma_add_response": {"sd": 3.0}}
    model = on_top(rows, TYPICAL | sigmas, random=["CLNR"])

    def density(eta, values):
        f = on_top_expected(rows[:5], TYPICAL | {"CLNR": 3 * np.exp(eta)})[range(4), [0, 0, 3, 3]]
        return norm.pdf(eta, 0, 0.4) * norm.pdf(values, f, [0.2, 0.2, 3, 3]).prod()

    expected = sum(np.log(quad(density, -2.5, 2.5, (own,), epsrel=1e-3)[0]) for own in measured.values())
    found = fit_candidate(model.candidate, model.records, seed=1).evidence.log_evidence
    assert found == pytest.approx(expected, abs=0.1)


@seeded
@given(rows=histories(), transit=st.sampled_from([(3.0, 2.6), (15.0, 0.4), (2.0, 60.0)]))
def test_transit_doses_overlap(rows, transit):
    p = {"CL": 3.0, "V": 30.0, "KA": 1.1, "MTT": transit[0], "NTR": transit[1]}
    effect = {"on": ["CL"], "covariate": "X", "form": "power", "reference": 1, "value": 1}
    model = make_model(rows, p, route="oral", absorption="transit", effects={"x": effect})

    def rates(_, y, row):
        return [-1.1 * y[0], 1.1 * y[0] - 0.1 * row["X"] * y[1]]

    expected = follow(rows, rates, lambda _: [0, 0], {1: 0, 2: 1}, transit=transit)[:, 1] / 30
    np.testing.assert_allclose(predict(model), expected, rtol=1e-4, atol=1e-9)


TARGET_MEDIATED = {
    "parameters": ["KEL", "KON", "KOFF", "KINT", "KDEG", "R0"],
    "dose_into": {"iv": "free"},
    "observe": "free",
    "equations": """
        binding = KON * free * target - KOFF * bound
        d/dt(free) = -KEL * X * free - binding
        d/dt(target) = KDEG * (R0 - target) - binding
        d/dt(bound) = binding - KINT * bound
        target(0) = R0
    """,
}


@seeded
@given(rows=histories(compartments=(1,)), kon=st.sampled_from([0.5, 300.0, 1e5]))
def test_a_stiff_target_mediated_model_needs_no_setting(rows, kon):
    p = {"KEL": 0.08, "KON": kon, "KOFF": 0.1 * kon, "KINT": 0.3, "KDEG": 0.2, "R0": 12.0}
    model = make_model(rows, p, tables={"structures": {"tmdd": TARGET_MEDIATED}}, structure="tmdd")

    def rates(_, y, row):
        binding = kon * (y[0] * y[1] - 0.1 * y[2])
        return [-0.08 * row["X"] * y[0] - binding, 0.2 * (12 - y[1]) - binding, binding - 0.3 * y[2]]

    assert_close(predict(model), follow(rows, rates, lambda _: [0, 12, 0], {1: 0})[:, 0])


def test_no_step_is_too_long_for_any_of_many_subjects():
    """An estimate of a step's error can vanish by chance, which a dozen histories would not show."""
    equations = "d/dt(response) = KOUT * (IC50 / (IC50 + C) - response)\nresponse(0) = 1"
    structure = {"parameters": ["KOUT", "IC50"], "equations": equations, "observe": "response"}
    p = {"CL": 0.13, "V": 7.6, "KA": 0.55, "KOUT": 0.05, "IC50": 1.1}
    choices = {"tables": {"structures": {"mine": structure}}, "structure": "mine", "compartments": 1}
    rows = [dose(0), *samples(24, 120)]
    model = make_model(rows, p | {"omega": {"sd": 0.8}}, route="oral", random=list(p), **choices)
    at = at_centre(model)[0], np.random.default_rng(0).standard_normal((1, 5000, 1, len(p)))
    cl, v, ka, kout, ic50 = model.subject_parameters(*at)[0, :, 0].T

    def made(time):
        c = 100 / v * ka / (ka - cl / v) * (np.exp(-cl / v * time) - np.exp(-ka * time))
        return kout * ic50 / (ic50 + c) * np.exp(-kout * (24 - time))

    expected = np.exp(-kout * 24) + quad_vec(made, 0, 24, epsrel=1e-9)[0]
    assert_close(model.simulate(*at).prediction[0, :, 0], expected)


def test_every_operation_of_the_language_compiles():
    equations = """
        a = abs(1 - X) + exp(-X) + floor(X) + log(X) + log10(X) + sqrt(X) + min(X, K, 3) + max(X, K)
        b = X // K + X % K + X^K + X^2 + ifelse(X >= K or not X != 7, 1, 2) + (X in (2.5, 7)) + (K <= X < 4)
        C = a + b
    """
    tables = {"structures": {"mine": {"parameters": ["K"], "equations": equations}}}
    x = np.array([0.3, 2.5, 7])
    rows = [samples(time, X=value)[0] for time, value in enumerate(x)]
    a = abs(1 - x) + np.exp(-x) + np.floor(x) + np.log(x) + np.log10(x) + np.sqrt(x) + x + 1.5
    b = x // 1.5 + x % 1.5 + x**1.5 + x**2 + [2, 3, 2]
    assert predict(make_model(rows, {"K": 1.5}, tables=tables, structure="mine")) == pytest.approx(a + b)
