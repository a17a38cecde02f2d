from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from nlmebma.errors import InputError, UntrustworthyError
from nlmebma.stats.weights import log_weights, model_weights, stacking_range, stacking_weights, weight_range


@pytest.mark.parametrize(
    ("prior", "evidence", "expected"),
    [([0.5, 0.5], [0.12, 0.03], [0.8, 0.2]), ([0.6, 0.4], [0.10, 0.05], [0.75, 0.25])],
)
def test_weights_are_prior_times_evidence(prior, evidence, expected):
    assert model_weights(np.log(evidence), prior) == pytest.approx(expected)


@pytest.mark.parametrize("order", list(permutations("abc")))
def test_weights_do_not_depend_on_how_the_set_was_built(order):
    evidence = {"a": -10000, "b": -10001, "c": -10003}
    weights = model_weights({name: evidence[name] for name in order})
    assert weights.to_dict() == pytest.approx({"a": 0.705385, "b": 0.259496, "c": 0.0351190}, abs=1e-6)
    assert weights.attrs["method"] == "bma"


def test_priors_are_matched_by_name_and_normalised():
    weights = model_weights(pd.Series({"a": 0.0, "b": 0.0, "c": 9.0}), prior={"c": 0, "b": 3, "a": 1})
    assert weights.to_dict() == pytest.approx({"a": 0.25, "b": 0.75, "c": 0})


def test_a_failed_evidence_is_named_and_never_dropped():
    with pytest.raises(UntrustworthyError, match="model two "):
        model_weights({"one": -3.0, "two": np.nan})


@pytest.mark.parametrize("prior", [[1], [1, -1], [0, 0], [1, np.nan], {"a": 1, "x": 1}, ["a", "b"]])
def test_bad_priors_are_refused(prior):
    with pytest.raises(InputError):
        model_weights({"a": 0.0, "b": 1.0}, prior)


def test_the_range_matches_simulated_errors():
    log_joint, se = np.array([0.0, -0.5, -2.0, -np.inf]), np.array([0.03, 0.1, 0.05, 0.0])
    simulated = softmax(log_joint + se * np.random.default_rng(0).standard_normal((200_000, 4)), axis=1)
    expected = np.quantile(simulated, [0.025, 0.975], axis=0)
    assert np.array(weight_range(log_joint, se)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("offset", "copies"), [(0, 1), (-10_000, 1), (-10_000, 27)])
def test_stacking_neither_underflows_nor_leaves_the_simplex(offset, copies):
    densities = np.repeat([[0.8, 0.2], [0.8, 0.2], [0.2, 0.8]], copies, axis=1)
    weights = stacking_weights(np.log(densities) + offset)
    assert weights == pytest.approx(np.repeat([7 / 9, 2 / 9], copies) / copies, abs=1e-6)
    assert weights.sum() == pytest.approx(1, abs=1e-12)


def test_stacking_takes_impossible_subjects():
    assert stacking_weights(log_weights([[1, 0], [1, 0], [0, 1]])) == pytest.approx([2 / 3, 1 / 3])


@pytest.mark.parametrize("bad", [[np.nan, 0], [-np.inf, -np.inf]])
def test_stacking_refuses_a_subject_that_no_model_scores(bad):
    with pytest.raises(InputError):
        stacking_weights([[0, -1], bad])


@pytest.mark.parametrize("spread", [1e-4, 0.05, 1, 300])
@pytest.mark.parametrize("shape", [(1, 3), (6, 32), (1000, 32), (40, 1), (59, 256)])
def test_stacking_meets_the_conditions_for_an_optimum(shape, spread):
    log_density = np.random.default_rng(0).normal(scale=spread, size=shape)
    weights, density = stacking_weights(log_density), softmax(log_density, axis=1)
    assert (weights >= 0).all()
    assert (density / (density @ weights)[:, None]).mean(axis=0).max() < 1 + 1e-6


def test_the_stacking_range_carries_the_error_of_the_densities():
    """With densities (2, 1) and (1, b), the first model's weight is b / (2 (b - 1)) - 1 / 2."""
    b = 2 * np.exp(np.array([1.96, -1.96]) * 0.05)
    low, high = stacking_range(np.log([[2, 1], [1, 2]]), np.array([[0, 0], [0, 0.05]]))
    assert [low[0], high[0]] == pytest.approx(b / (2 * (b - 1)) - 0.5, abs=0.04)
