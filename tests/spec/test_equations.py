"""Mistakes in equations and endpoints are found before anything compiles."""

import pandas as pd
import pytest

from nlmebma.errors import InputError
from nlmebma.records.read import read_records
from nlmebma.records.study_data import read_study
from nlmebma.report.typesetting import typeset
from nlmebma.spec.analysis import Analysis
from nlmebma.spec.equations import Equation
from nlmebma.toolchain.translation import stan_functions

ROWS = {"ID": 1, "TIME": [0, 1, 2, 3], "AMT": [100, 0, 0, 0], "DV": [None, 4, 50, 3], "WT": 70}
VALUES = {"CL": 1, "V": 20, "K": 1, "sigma_add": {"sd": 1}}
TWO = {"data": {"endpoint": "DVID"}, "endpoints": {"cp": {"value": 1}, "E": {"value": 2, "unit": "%"}}}
BOTH = "cp = C\nd/dt(E) = K * (C - E)"


def analysis(equations, *, rows=None, data=None, structure=None, model=None, **tables):
    return Analysis(
        data={"train": pd.DataFrame(ROWS | (rows or {})), "route": "iv", **(data or {})},
        structures={"s": {"parameters": ["K"], "equations": equations, **(structure or {})}},
        defaults={"compartments": 1, "error": "additive"},
        **{"parameters": VALUES, "models": {"m": {"structure": "s", **(model or {})}}} | tables,
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("x = 1 +", "Cannot read"),
        ("dx/dt = 1", "not an equation"),
        ("x = __import__('os').system('ls')", "not allowed"),
        ("x = system(1)", "not a function"),
        ("e = 2", "already defined at line 1"),
        ("k = 2", "one of `parameters`"),
        ("C = 2", "is built in"),
        ("x(0) = 2", r"no d/dt\(x\)"),
        ("E(0) = C", "not central"),
        ("CL = CL * WT", "depends on itself"),
        ("x = DV", "reads DV"),
        ("x = C == 'high'", "data columns only"),
        ("F_IV = C", "cannot read states"),
        ("x = WTT", "not a parameter.*'WT'"),
    ],
)
def test_a_mistake_is_reported_at_its_line(line, words):
    with pytest.raises(InputError, match=rf"line 3 of the equations.*{words}"):
        read_study(analysis(f"d/dt(E) = K * (C - E)\n# a comment\n{line}", model={"compartments": 1}))


@pytest.mark.parametrize(
    ("equations", "changes", "words"),
    [
        ("x = C", {}, "no equation reads the parameter K"),
        ("x = K * C", {"structure": {"observe": "y"}}, "no equation gives y"),
        ("d/dt(E) = K * C", TWO, "no equation gives cp"),
        ("CL = K * WT", {"model": {"random": ["CL"]}}, "takes no random or covariate effect"),
        ("d/dt(a) = -K * a\nC = a", {"structure": {"dose_into": {"oral": "a"}}}, "Add iv to its `dose_into`"),
        ("d/dt(a) = -K * a\nC = a", {"structure": {"dose_into": {"iv": "b"}}}, r"no d/dt\(b\)"),
        ("CL = K * TIME", {"rows": {"SS": [1, 0, 0, 0], "II": [12, 0, 0, 0]}}, "no steady state"),
        (
            "d/dt(E) = K * C",
            {"rows": {"SS": [1, 0, 0, 0], "II": [12, 0, 0, 0]}, "structure": {"observe": "E"}},
            "E only accumulates",
        ),
        (BOTH, TWO, "must say its endpoint"),
        (BOTH, TWO | {"rows": {"DVID": [0, 1, 2, 3]}}, "row 5.*not the value of an endpoint"),
        (BOTH, TWO | {"rows": {"DVID": [0, 1, 2, None]}}, "row 5.*endpoint is missing"),
        (BOTH, TWO | {"model": {"error": {"cp": "additive"}}}, "says nothing of the endpoint E"),
    ],
)
def test_what_does_not_fit_together_is_refused(equations, changes, words):
    with pytest.raises(InputError, match=words):
        read_study(analysis(equations, **changes))


def test_endpoints_listed_in_turn_are_merged_and_a_limit_applies_to_concentrations():
    rows = {"TIME": [0, 1, 3, 2], "DV": [None, 4, 0.1, 0.2], "DVID": [0, 1, 1, 2]}
    train, _ = read_study(analysis(BOTH, **TWO | {"rows": rows, "data": {"endpoint": "DVID", "lloq": 0.5}}))
    samples = train.events[["TIME", "endpoint", "DV", "CENS"]][1:]
    assert samples.to_numpy().tolist() == [[1, 0, 4, 0], [2, 1, 0.2, 0], [3, 0, 0.5, 1]]


def test_a_grid_crosses_elimination_and_absorption():
    values = VALUES | {"KA": 1, "VMAX": 5, "KM": 2, "MTT": 1, "NTR": 2.5}
    grid = {"elimination": ["linear", "saturable", "parallel"], "absorption": ["first-order", "transit"]}
    candidates = analysis("x = K", data={"route": "oral"}, parameters=values, models={}, grid=grid).candidates
    assert candidates["saturable_transit"].structure.parameters == ("V", "KA", "VMAX", "KM", "MTT", "NTR")
    assert [name for name, each in candidates.items() if each.structure.has_gradients] == [
        "linear_first-order"
    ]


def test_users_text_reaches_neither_the_program_nor_the_pages_markup():
    text = "K * (`a*/ b` == '\"); reject(<b>')"
    structure = analysis(f"target = {text}\nCL = target").candidates["m"].structure
    assert not any(word in stan_functions(structure) for word in ('"', "reject(", "<b>", "a*/"))
    assert "<b>" not in typeset(Equation("value", "x", text))


def test_a_concentration_that_a_model_reads_is_not_taken_for_dv():
    direct = Analysis(
        structures={"s": {"parameters": ["K"], "equations": "qt = K * conc", "observe": "qt"}},
        parameters={"K": 1, "sigma_add": {"sd": 1}},
        models={"m": {"structure": "s", "error": "additive"}},
    )
    frame = pd.DataFrame({"Conc": [0, 500]})
    for rows, samples in ((frame, 0), (frame.assign(Y=[1, 9]), 2)):
        records = read_records(rows, direct.data, covariates=direct.columns)
        assert records.covariate("conc").tolist() == [0, 500]
        assert records.is_observation.sum() == samples
