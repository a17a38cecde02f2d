"""Where a family's proposal looks, and that it draws what it says."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from nlmebma import Analysis
from nlmebma.inference.fit import fit_candidate
from nlmebma.inference.goals import Goal
from nlmebma.inference.subsets.chooser import Chooser
from nlmebma.records.study_data import read_study
from nlmebma.spec.subsets import SubsetPrior


@pytest.mark.stan
@pytest.mark.slow
def test_the_ridges_of_a_flip_flop_mode_are_followed_too():
    """A Bateman curve is the same with KA and CL / V exchanged, and these priors favour neither way."""
    rng, times = np.random.default_rng(1), np.array([0, 1, 2, 4, 8, 16.0])
    curve = 12.5 * (np.exp(-0.2 * times) - np.exp(-times))
    rows = [
        (i, time, 100 * (time == 0), level * np.exp(0.2 * rng.standard_normal()) if time else np.nan, i % 2)
        for i in range(6)
        for time, level in zip(times, curve, strict=True)
    ]
    medians = {"CL": 2, "V": 4.5, "KA": 0.45, "Q": 0.2, "VP": 2}
    analysis = Analysis(
        data={"train": pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV", "A"]), "route": "oral"},
        parameters={name: {"prior": "lognormal", "median": m, "log_sd": 1} for name, m in medians.items()}
        | {"sigma_log": {"sd": 0.2}},
        effects={"A": {"on": ["CL"], "covariate": "A", "form": "exponential", "value": 0.1}},
        defaults={"compartments": 2, "random": [], "error": "lognormal"},
        grid={"optional_effects": ["A"], "families": True},
    )
    family, stages = analysis.candidates["family"], {}
    fit_candidate(family, read_study(analysis)[0], seed=1, goal=Goal.light(), cache=stages)
    absorption = [row.name for row in family.estimated].index("KA")
    assert {np.sign(peak.scores[absorption]) for peak in stages["search"][0].peaks if not peak.is_free} == {
        -1,
        1,
    }


def test_the_chooser_draws_what_it_says():
    prior, rng = SubsetPrior(tuple("abcd"), (1, 1, 1, 1), (("a", "c"),)), np.random.default_rng(1)
    subsets = np.array(list(prior.subsets()))
    first = Chooser.independent(np.full(4, 0.4), prior.rivals).draw(2000, rng)
    chooser = Chooser.independent(np.full(4, 0.4), prior.rivals).refit(
        first, softmax(2.0 * (first[:, 0] != first[:, 1]))
    )
    stated, drawn = np.exp(chooser.log_probability(subsets)), chooser.draw(40_000, rng)
    assert stated.sum() == pytest.approx(1)
    assert (drawn[:, None] == subsets).all(axis=2).mean(axis=0) == pytest.approx(stated, abs=0.008)
    assert stated[subsets[:, 0] != subsets[:, 1]].sum() > 0.75
