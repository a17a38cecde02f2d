import numpy as np
import pandas as pd
import pytest

from nlmebma.stats.censoring import Observed
from nlmebma.stats.vpc import choose_bins, vpc


@pytest.mark.parametrize("gender", ["F", "M"])
def test_prediction_correction_matches_tidyvpc(reference, gender):
    rows = pd.read_csv(reference / "checks/vpc_obs.csv").query("GENDER == @gender")
    simulated = pd.read_csv(reference / "checks/vpc_sim.csv")["DV"].to_numpy().reshape(100, -1)[:, rows.index]
    expected = pd.read_csv(reference / "checks/vpc_predcorr_by_gender.csv").query("GENDER == @gender")
    expected = expected.sort_values(["bin", "qname"])
    time, nominal, dv, typical = rows[["TIME", "NTIME", "DV", "PRED"]].to_numpy().T
    actual = vpc(time, choose_bins(nominal), Observed.of(dv), simulated, typical)
    assert actual["statistic"].tolist() == expected["qname"].tolist()
    assert actual[["x", "observed", "low", "median", "high"]].to_numpy() == pytest.approx(
        expected[["xbin", "y", "lo", "md", "hi"]].to_numpy(), rel=1e-8
    )


@pytest.mark.parametrize("typical", [None, np.array([1.0, 2, 1, 1, 1])])
def test_a_median_among_censored_samples_is_below_the_limit(typical):
    observed = Observed.of(np.array([1.0, 1, 1, 2, 4]), np.array([1, 1, 1, 0, 0]))
    simulated = np.tile([0.2, 3, 0.5, 3, 3], (20, 1))
    table = vpc(np.ones(5), np.zeros(5, int), observed, simulated, typical).set_index("statistic")
    assert table.loc["censored", ["observed", "median"]].tolist() == pytest.approx([0.6, 0.4])
    assert table["censored"].tolist() == [True, True, False, False]
    assert np.isnan(table.loc["q0.5", "observed"])
    assert table.loc["q0.95", "observed"] == pytest.approx(3.6)
    assert table.loc["q0.05", "median"] == 1


def test_bins_keep_samples_around_a_nominal_time_together():
    nominal = np.repeat([1.0, 4, 12, 24], [20, 26, 22, 28])
    times = nominal * np.random.default_rng(0).uniform(0.95, 1.05, len(nominal))
    assert choose_bins(times, 4).tolist() == np.unique(nominal, return_inverse=True)[1].tolist()


def test_a_few_stray_times_do_not_merge_the_nominal_ones():
    times = np.array([0.0] * 8 + [24.0] * 8 + [36.0] * 8 + [1, 25, 144])
    assert choose_bins(times).tolist() == [0] * 8 + [1] * 8 + [2] * 8 + [0, 1, 2]
