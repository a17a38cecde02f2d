"""What ordered, dependent draws are worth, by batch means."""

import numpy as np

from nlmebma.arrays import Floats, Ints

_CACHED_CELLS = 32_000


def cached_rows(rows: int, draws: int) -> list[slice]:
    """Stretches of rows whose draws fit the processor's cache, where arithmetic is several times quicker."""
    step = max(_CACHED_CELLS // draws, 1)
    return [slice(first, first + step) for first in range(0, rows, step)]


def batch_size(draws: np.ndarray, batches: int | Ints) -> Floats:
    """The effective size of (draws, rows) numbers or flags, for their mean. NaN where batches cannot tell."""
    counts = np.unique(batches).tolist()
    if len(counts) == 1:
        return _batch_size(draws, counts[0])
    size = np.empty(draws.shape[1])
    for count in counts:
        size[batches == count] = _batch_size(draws.T[batches == count].T, count)
    return size


def _batch_size(draws: np.ndarray, batches: int) -> Floats:
    n, length = len(draws), len(draws) // batches
    if length < 2:
        return np.full(draws.shape[1], np.nan)
    used = draws[: n - n % length].T.reshape(draws.shape[1], -1, length)
    with np.errstate(all="ignore"):
        if draws.dtype == bool:
            means = np.einsum("rbi->rb", used.astype(np.float32)).astype(float) / length
            variance = means.mean(axis=1) * (1 - means.mean(axis=1))
        else:
            used = used - used[:, :1, :1]
            means = np.einsum("rbi->rb", used) / length
            variance = np.einsum("rbi,rbi->r", used, used) / used[0].size - means.mean(axis=1) ** 2
        size = variance / means.var(axis=1, ddof=1) * n / length
    return np.where(np.isfinite(size) & (size > 0), size, np.nan)
