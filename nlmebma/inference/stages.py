"""Runs a fit's stages: each has its own random stream, is timed, and is kept so that a run can resume."""

import os
import time
import zlib
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

Result = TypeVar("Result")
#: Is told what is being done, the share of that which is finished, and the evidence's error so far, if any.
Progress = Callable[[str, float, float | None], None]
#: The same, for a stage that need not say what it is.
Report = Callable[[float, float | None], None]


class Cache(Protocol):
    """One candidate's finished stages, by name."""

    def get(self, name: str, /) -> Any:
        """What was stored, or None."""

    def __setitem__(self, name: str, value: Any, /) -> None:
        """Store it."""


class Stages:
    """The stages of one candidate and seed."""

    def __init__(self, seed: int, progress: Progress | None = None, cache: Cache | None = None) -> None:
        self._seed, self._progress = seed, progress
        self._cache: Cache = {} if cache is None else cache
        self._seconds: dict[str, np.ndarray] = {}
        self._doing = ""

    def run(self, name: str, label: str, doing: str, work: Callable[[np.random.Generator], Result]) -> Result:
        """Do some work, unless it is in the cache. Its time counts under `label` either way."""
        if (stored := self._cache.get(name)) is not None:
            self.count(label, stored[1])
            return stored[0]
        self._doing = doing
        self.report(0.0)
        before = _clocks()
        try:
            result = work(np.random.default_rng([self._seed, zlib.crc32(name.encode())]))
        finally:
            self.count(label, seconds := _clocks() - before)
        self._cache[name] = (result, seconds)
        return result

    def report(self, share: float, se: float | None = None) -> None:
        """Say how far the present stage has got."""
        if self._progress:
            self._progress(self._doing, min(share, 1.0), se)

    def count(self, label: str, seconds: np.ndarray) -> None:
        self._seconds[label] = self._seconds.get(label, 0) + seconds

    def table(self) -> pd.DataFrame:
        rows = [(label, *seconds) for label, seconds in self._seconds.items()]
        return pd.DataFrame(rows, columns=["stage", "cpu_seconds", "wall_seconds"])


def _clocks() -> np.ndarray:
    """CPU seconds, child processes included, and wall seconds."""
    times = os.times()
    return np.array([time.process_time() + times.children_user + times.children_system, time.perf_counter()])
