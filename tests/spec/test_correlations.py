import numpy as np
import pytest
from scipy import stats

from nlmebma.spec.correlations import correlation_matrix, partial_correlations, reported_values

MATRIX = np.array([[1, 0.6, -0.3, 0.1], [0.6, 1, 0.2, 0.4], [-0.3, 0.2, 1, 0.5], [0.1, 0.4, 0.5, 1]])


def test_partials_condition_on_the_earlier_members():
    expected = []
    for j, i in zip(*np.triu_indices(4, 1), strict=True):
        kept = [*range(j + 1), i]
        precision = np.linalg.inv(MATRIX[np.ix_(kept, kept)])
        expected.append(-precision[-1, -2] / np.sqrt(precision[-1, -1] * precision[-2, -2]))
    assert partial_correlations(MATRIX) == pytest.approx(expected)


def test_batches_survive_a_round_trip():
    partials = np.random.default_rng(1).uniform(-0.95, 0.95, (3, 5, 10))
    assert partial_correlations(correlation_matrix(partials, 5)) == pytest.approx(partials)


def test_lkj_rows_give_every_correlation_the_lkj_marginal(one):
    # Under LKJ(eta), each correlation of K variables is Beta(eta - 1 + K/2, the same) on (-1, 1).
    block = ["CL", "V", "Q", "VP"]
    candidate = one(compartments=2, random=block, correlated=[block])
    scores = np.random.default_rng(1).standard_normal((len(candidate.parameters), 20_000))
    values = np.column_stack(
        [row.prior.from_score(u) for row, u in zip(candidate.parameters, scores, strict=True)]
    )
    reported = dict(zip(candidate.parameter_names, reported_values(candidate, values).T, strict=True))
    correlations = [draws for name, draws in reported.items() if name.startswith("corr_")]
    assert len(correlations) == 6
    for draws in correlations:
        assert stats.kstest(draws, stats.beta(3, 3, -1, 2).cdf).pvalue > 0.001
    assert np.array_equal(reported["CL"], values[:, 0])
