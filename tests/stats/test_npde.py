import numpy as np
import pandas as pd
import pytest

from nlmebma.stats.censoring import Observed
from nlmebma.stats.npde import normal_scores, npde
from nlmebma.stats.scores import pit


def test_theophylline_matches_the_npde_package(reference):
    expected = pd.read_csv(reference / "checks/npde_theo_result.csv").dropna()
    simulated = pd.read_csv(reference / "checks/npde_theo_sim.csv")["ysim"].to_numpy().reshape(100, -1)
    for _, subject in expected.groupby("ID"):
        draws, observed = simulated[:, subject.index], Observed.of(subject["Conc"].to_numpy())
        assert npde(draws, observed, np.random.default_rng(0)) == pytest.approx(subject["npde"], abs=1e-8)
        shares = pit(draws, observed, np.zeros(len(subject)))
        assert normal_scores(shares, 100) == pytest.approx(normal_scores(subject["pd"], 100))


@pytest.mark.parametrize("limit", [-np.inf, -0.3])
def test_correlated_samples_give_independent_standard_normals(limit):
    rng = np.random.default_rng(0)
    subjects = rng.multivariate_normal([1, 0.5, 0], 0.8 + 0.2 * np.eye(3), size=3000)
    observed = Observed.of(np.maximum(subjects[:1000], limit).ravel(), (subjects[:1000] < limit).ravel())
    errors = np.array([npde(subjects[1000:], observed[i : i + 3], rng) for i in range(0, 3000, 3)])
    assert errors.mean(axis=0) == pytest.approx(0, abs=0.12)
    assert np.cov(errors.T) == pytest.approx(np.eye(3), abs=0.15)


def test_simulations_with_no_spread_give_no_errors():
    assert np.isnan(npde(np.zeros((50, 2)), Observed.of(np.ones(2)), np.random.default_rng(0))).all()
