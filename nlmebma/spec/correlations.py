"""Partial correlations, which the parameter table holds, and the correlations that users read.

A block of K effects has K (K - 1) / 2 partial correlations, ordered as `itertools.combinations`
orders the pairs. That of members j < i is taken given the members before j.
"""

from itertools import combinations

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.spec.candidate import Candidate


def correlation_names(block: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names of a block's rows in the parameter table."""
    return tuple(f"corr_{first}_{second}" for first, second in combinations(block, 2))


def correlation_matrix(partials: Floats, size: int) -> Floats:
    """Turn partial correlations (..., pairs) into correlation matrices (..., size, size)."""
    factor = np.zeros((*partials.shape[:-1], size, size))
    unexplained = np.ones((*partials.shape[:-1], size))
    for pair, (j, i) in enumerate(combinations(range(size), 2)):
        factor[..., i, j] = partials[..., pair] * np.sqrt(unexplained[..., i])
        unexplained[..., i] *= 1 - partials[..., pair] ** 2
    factor[..., range(size), range(size)] = np.sqrt(unexplained)
    return factor @ np.swapaxes(factor, -1, -2)


def partial_correlations(matrix: Floats) -> Floats:
    """Invert `correlation_matrix`; raises `LinAlgError` unless each matrix is positive definite."""
    factor = np.linalg.cholesky(matrix)
    unexplained = np.cumsum(factor[..., ::-1] ** 2, axis=-1)[..., ::-1]
    earlier, later = np.triu_indices(matrix.shape[-1], 1)
    return factor[..., later, earlier] / np.sqrt(unexplained[..., later, earlier])


def reported_values(candidate: Candidate, values: Floats) -> Floats:
    """Return a copy of `values` (..., P) with true correlations in the `corr_` columns."""
    reported = np.array(values, dtype=float)
    for block in candidate.correlated:
        columns = [candidate.parameter_names.index(name) for name in correlation_names(block)]
        first, second = np.triu_indices(len(block), 1)
        reported[..., columns] = correlation_matrix(reported[..., columns], len(block))[..., first, second]
    return reported
