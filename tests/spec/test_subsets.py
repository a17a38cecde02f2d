"""Optional effects: their prior, and when their subsets become a family."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import betabinom

from nlmebma import Analysis
from nlmebma.errors import InputError
from nlmebma.records.study_data import read_study
from nlmebma.spec.subsets import SubsetPrior
from nlmebma.workflow.starter import starter_text


def effects(count, on="CL"):
    return {
        f"e{k}": {"on": [on], "covariate": f"X{k}", "form": "exponential", "value": 1} for k in range(count)
    }


def priors(analysis):
    return {name: candidate.prior_probability for name, candidate in analysis.candidates.items()}


def test_a_beta_prior_makes_the_number_of_effects_beta_binomial():
    prior = SubsetPrior(tuple("abcde"), (1,) * 5, beta=(2, 7))
    subsets = np.array(list(prior.subsets()))
    by_size = np.bincount(subsets.sum(axis=1), np.exp(prior.log_probability(subsets)))
    assert by_size == pytest.approx(betabinom.pmf(range(6), 5, 2, 7))
    assert prior.inclusion == pytest.approx(2 / 9)


def test_rivals_are_struck_out_and_the_rest_keep_their_proportions(analyse):
    grid = {"optional_effects": {"e0": 0.5, "e1": 0.2}, "exclusive": [["e0", "e1"]]}
    assert priors(analyse(effects=effects(2), grid=grid)) == pytest.approx(
        {"base": 4 / 9, "e0": 4 / 9, "e1": 1 / 9}
    )
    family = analyse(
        effects=effects(2), grid=grid | {"families": True, "exclusive": ["e0", "e1"]}
    ).candidates["family"]
    assert family.optional.inclusion == pytest.approx([4 / 9, 1 / 9])


def test_an_unknown_optional_effect_is_reported_under_its_own_key(analyse):
    with pytest.raises(InputError, match=r"grid.optional_effects: \[effects\] has no e01"):
        analyse(effects=effects(2), grid={"optional_effects": ["e01"]})


def test_past_512_candidates_each_combination_of_the_other_choices_is_a_family(analyse):
    grid = {"optional_effects": list(effects(9))}
    assert len(analyse(effects=effects(9), grid=grid).candidates) == 512
    crossed = analyse(
        effects=effects(9), grid=grid | {"compartments": {"choices": [1, 2], "probabilities": [3, 1]}}
    )
    assert priors(crossed) == pytest.approx({"1cpt_family": 0.75, "2cpt_family": 0.25})
    assert (
        analyse(effects=effects(100), grid={"optional_effects": list(effects(100))})
        .candidates["family"]
        .optional.count
        == 2**100
    )


def test_a_structure_that_no_effect_acts_on_is_an_ordinary_candidate(analyse):
    grid = {"optional_effects": list(effects(10)), "compartments": [1, 2]}
    one, two = analyse(effects=effects(10, on="Q"), grid=grid).candidates.values()
    assert (one.optional, len(two.optional_effects)) == (None, 10)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"exclusive": [["e0", "e9"]]}, "e9 is not among"),
        ({"exclusive": [["e0", "e1"], ["e1", "e2"]]}, "e1 appears twice"),
        ({"optional_effects": {"e0": 0.2}, "inclusion": {"prior": "beta", "a": 1, "b": 1}}, "list of names"),
    ],
)
def test_refusals(analyse, keys, message):
    with pytest.raises(InputError, match=message):
        analyse(effects=effects(3), grid={"optional_effects": list(effects(3))} | keys)


def test_init_screens_covariates_but_not_outcomes_or_clocks(tmp_path):
    rng, subject, time = np.random.default_rng(1), np.repeat(np.arange(20), 4), np.tile([0, 1, 4, 8], 20)
    weight = np.exp(4 + 0.25 * np.tile([-1, 1], 10) * np.repeat([0.2, 1.4], 10))
    dv = np.exp(rng.normal(size=20)[subject] - time / 8)
    frame = pd.DataFrame(
        {"ID": subject, "TIME": time, "AMT": 100 * (time == 0), "DV": np.where(time, dv, np.nan)}
    )
    columns = {
        "WT": weight[subject],
        "Gene type": np.array(["a", "b", "b", "c"])[subject % 4],
        "ZZ": np.log(dv),
        "TAD": time,
        "K": 1,
    }
    frame.assign(**columns).to_csv(tmp_path / "d.csv", index=False)
    path = tmp_path / "a.toml"
    path.write_text(starter_text(tmp_path / "d.csv", path, "iv", {}, [], screen=True), encoding="utf-8")
    analysis = Analysis.from_file(path)
    read_study(analysis)
    family = analysis.candidates["1cpt_family"]
    assert [name.upper() for name in family.optional.names] == [
        "WT_ON_CL",
        "WT_ON_V",
        "GENE_TYPE_ON_CL",
        "GENE_TYPE_ON_V",
    ]
    assert family.parameters[family.parameter_names.index("WT_on_CL")].prior.arguments == (
        0,
        0.4 / (2 * 0.25),
    )
    assert {effect.reference for effect in family.effects if effect.form == "categorical"} == {"b"}
