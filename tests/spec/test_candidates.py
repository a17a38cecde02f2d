"""What the keys of an analysis mean."""

import math

import numpy as np
import pytest
from scipy import stats

from nlmebma.spec.correlations import reported_values

NORMAL = {"prior": "normal", "mean": 0, "sd": 0.5}
SIZE = {"on": ["CL", "Q"], "covariate": "WT", "form": "power", "reference": 70, "value": 0.75}


def rows(candidate):
    return {row.name: row.prior or row.value for row in candidate.parameters}


def priors(analysis):
    return {name: candidate.prior_probability for name, candidate in analysis.candidates.items()}


@pytest.mark.parametrize(
    ("keys", "route", "expected"),
    [
        ({}, "iv", ("CL", "V")),
        ({"compartments": 3}, "oral", ("CL", "V", "Q", "VP", "Q2", "VP2", "KA")),
        ({"absorption": "zero-order", "parameters": {"DUR": 1}}, "oral", ("CL", "V", "DUR")),
        ({"absorption": "sequential", "parameters": {"DUR": 1}}, "oral", ("CL", "V", "KA", "DUR")),
        (
            {"lag": True, "rate": True, "parameters": {"LAG": 1, "RIN": 9}},
            "oral",
            ("CL", "V", "KA", "LAG", "RIN"),
        ),
        ({"lag": True, "parameters": {"LAG": 0}}, "oral", ("CL", "V", "KA")),
        ({"duration_iv": True, "parameters": {"DUR_IV": 2}}, "iv", ("CL", "V", "DUR_IV")),
    ],
)
def test_structural_parameters(one, keys, route, expected):
    structure = one({"data": {"route": route}}, **keys).structure
    assert structure.parameters == expected
    assert structure.zero_order == ("absorption" in keys)


@pytest.mark.parametrize(
    ("switch", "entry", "scale", "upper"),
    [
        (True, 0.6, "logit", None),
        (True, 1, "log", None),
        (True, NORMAL, "logit", 1),
        ("relative", NORMAL, "log", math.inf),
    ],
)
def test_bioavailability_is_a_fraction_unless_relative(one, switch, entry, scale, upper):
    candidate = one(bioavailability=switch, parameters={"F": entry})
    assert candidate.structure.scales[-1] == scale
    assert getattr(rows(candidate)["F"], "upper", None) == upper


@pytest.mark.parametrize(
    ("written", "twin"),
    [
        ({"prior": "lognormal", "median": 3, "log_sd": 0.5}, stats.lognorm(0.5, scale=3)),
        ({"prior": "normal", "mean": 1, "sd": 2}, stats.truncnorm(-0.5, np.inf, 1, 2)),
        ({"prior": "normal", "mean": 1, "sd": 2, "upper": 3}, stats.truncnorm(-0.5, 1, 1, 2)),
        ({"prior": "half-normal", "scale": 2}, stats.halfnorm(scale=2)),
        ({"prior": "gamma", "shape": 3, "rate": 2}, stats.gamma(3, scale=0.5)),
        ({"prior": "exponential", "rate": 2}, stats.expon(scale=0.5)),
        ({"prior": "uniform", "lower": -1, "upper": 4}, stats.uniform(0, 4)),
        ({"prior": "beta", "a": 2, "b": 3}, stats.beta(2, 3)),
        ({"prior": "halfcauchy", "scale": 2}, stats.halfcauchy(scale=2)),
        ({"prior": "half_t", "df": 1, "scale": 2}, stats.halfcauchy(scale=2)),
        ({"prior": "student-t", "df": 1, "location": 0, "scale": 2}, stats.halfcauchy(scale=2)),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "scipy",
)
def test_priors_are_normalised_on_a_positive_parameter(one, written, twin):
    x = [0.1, 0.5, 0.9]
    assert rows(one(parameters={"CL": written}))["CL"].logpdf(x) == pytest.approx(twin.logpdf(x))


def test_a_prior_reads_as_it_was_written(one):
    written = {"prior": "gamma", "lower": 2, "shape": 2, "rate": 0.1}
    candidate = one(tails="student-t", parameters={"nu": written})
    assert str(rows(candidate)["nu"]) == "gamma(shape = 2, rate = 0.1, lower = 2)"


def test_fixed_spreads_become_sds(one):
    fixed = {
        "omega_CL": {"cv": 0.5},
        "omega": {"variance": 0.09},
        "kappa": {"sd": 0.2},
        "sigma_prop": {"cv": 0.5},
    }
    table = rows(one(random=["CL", "V"], iov=["KA"], parameters=fixed))
    names = ["omega_CL", "omega_V", "kappa_KA", "sigma_prop"]
    assert [table[name] for name in names] == pytest.approx([0.472381, 0.3, 0.2, 0.5], abs=1e-6)
    assert (
        rows(one(error="lognormal", parameters={"sigma_log": {"cv": 0.5}}))["sigma_log"] == table["omega_CL"]
    )


def test_a_spread_fixed_at_zero_is_absent(one):
    zero = {"omega_V": {"variance": 0}, "sigma_add": {"sd": 0}}
    candidate = one(random=["CL", "V"], correlated=[["CL", "V"]], parameters=zero)
    assert candidate.fingerprint == one(random=["CL"], error="proportional").fingerprint


def test_fixed_covariances_and_correlations_are_reported_as_given(one):
    fixed = {"omega": {"sd": 0.5}, "corr_V_CL": 0.6, "cov_CL_KA": -0.05, "corr_V_KA": 0.3}
    candidate = one(random=["CL", "V", "KA"], correlated=[["KA", "CL", "V"]], parameters=fixed)
    assert candidate.correlated == (("CL", "V", "KA"),)
    values = reported_values(candidate, np.array([row.value or 1.0 for row in candidate.parameters]))
    table = dict(zip(candidate.parameter_names, values, strict=True))
    assert [table["corr_CL_V"], table["corr_CL_KA"], table["corr_V_KA"]] == pytest.approx([0.6, -0.2, 0.3])


def test_categorical_and_maturation_effects_have_a_row_for_each_coefficient(one):
    category = {"on": ["CL"], "covariate": "GROUP", "form": "categorical"}
    effects = {
        "race": category | {"reference": "a", "levels": ["a", "b/c", 2], "value": NORMAL},
        "site": category | {"reference": 1, "levels": {"2": 0.1}},
        "age": {"on": ["CL"], "covariate": "PMA", "form": "maturation", "half": NORMAL, "hill": NORMAL},
    }
    candidate = one({"effects": effects}, effects=list(effects))
    assert [(e.name, e.reference, e.level, e.coefficients) for e in candidate.effects] == [
        ("race", "a", "b/c", ("race_b_c",)),
        ("race", "a", "2", ("race_2",)),
        ("site", "1", "2", ("site_2",)),
        ("age", 0, "", ("age_half", "age_hill")),
    ]
    assert (rows(candidate)["age_half"].lower, rows(candidate)["age_hill"].lower) == (0, -math.inf)


def test_a_candidate_overrides_defaults_and_ignores_what_its_structure_lacks(analyse):
    analysis = analyse(
        effects={"size": SIZE, "flow": SIZE | {"on": ["Q"]}},
        defaults={"effects": ["size"], "random": ["CL", "Q"], "parameters": {"KA": 2}},
        models={
            "one": {"add_effects": ["flow"]},
            "two": {"compartments": 2, "add_effects": ["flow"], "parameters": {"V": 20, "size": 1}},
        },
    )
    first, second = analysis.candidates.values()
    assert ([e.on for e in first.effects], first.random) == ([("CL",)], ("CL",))
    assert ([e.on for e in second.effects], second.random) == ([("CL", "Q"), ("Q",)], ("CL", "Q"))
    assert (rows(first)["size"], rows(second)["size"], rows(second)["V"], rows(second)["KA"]) == (
        0.75,
        1,
        20,
        2,
    )
    assert "one ignores flow" in analysis.notes[0]
    assert "parameters.Q2" in analysis.notes[1]


def test_model_priors_are_equal_or_normalised(analyse):
    assert priors(analyse(models={"a": {}, "b": {"compartments": 2}})) == {"a": 0.5, "b": 0.5}
    given = analyse(models={"a": {"prior_probability": 3}, "b": {"prior_probability": 1}})
    assert priors(given) == pytest.approx({"a": 0.75, "b": 0.25})
    assert "b is the same model as a" in given.notes[-1]


def test_grid_multiplies_the_probabilities_of_its_choices(analyse):
    grid = {
        "compartments": {"choices": [1, 2], "probabilities": [3, 1]},
        "error": ["combined", "lognormal"],
        "optional_effects": {"size": 0.8},
    }
    analysis = analyse(effects={"size": SIZE}, grid=grid)
    assert len(analysis.candidates) == 8
    assert priors(analysis)["1cpt_lognormal_size"] == pytest.approx(0.75 * 0.5 * 0.8)
    assert priors(analysis)["2cpt_combined"] == pytest.approx(0.25 * 0.5 * 0.2)
    chosen = analysis.candidates["2cpt_lognormal_size"]
    assert (chosen.structure.compartments, chosen.errors[0].model, len(chosen.effects)) == (2, "lognormal", 1)


def test_grid_cells_that_are_one_model_pool_their_probability(analyse):
    grid = {"compartments": [1, 2], "optional_effects": ["flow"]}
    analysis = analyse(effects={"flow": SIZE | {"on": ["Q"]}}, grid=grid)
    assert priors(analysis) == pytest.approx({"1cpt": 0.5, "2cpt": 0.25, "2cpt_flow": 0.25})


def test_grid_shares_the_prior_with_named_candidates(analyse):
    grid = {"lag": [False, True], "random": [[], ["CL", "V"]]}
    equal = analyse(parameters={"LAG": 1}, grid=grid, models={"two": {"compartments": 2}})
    names = ["two", "no-random", "random-CL-V", "lag_no-random", "lag_random-CL-V"]
    assert priors(equal) == pytest.approx(dict.fromkeys(names, 0.2))
    given = analyse(
        parameters={"LAG": 1},
        grid=grid | {"prior_probability": 0.4},
        models={"two": {"prior_probability": 0.6}},
    )
    assert list(priors(given).values()) == pytest.approx([0.6, 0.1, 0.1, 0.1, 0.1])


def test_fingerprint_follows_content_and_not_labels(analyse):
    half = {"prior": "half-normal", "scale": 0.5}
    models = {
        "plain": {"prior_probability": 1},
        "relabelled": {
            "prior_probability": 2,
            "valid": {"WT": [1, math.inf]},
            "parameters": {"omega_CL": half},
        },
        "wider": {"prior_probability": 1, "parameters": {"omega_CL": half | {"scale": 0.6}}},
    }
    plain, relabelled, wider = (c.fingerprint for c in analyse(models=models).candidates.values())
    assert plain == relabelled != wider


def test_one_transit_compartment_is_ntr_zero(one):
    candidate = one({"parameters": {"MTT": 2, "NTR": 0}}, absorption="transit", random=["CL", "NTR"])
    assert "NTR = 0" in map(str, candidate.structure.equations)
    assert "NTR" in candidate.structure.constants
    assert candidate.random == ("CL",)
