"""Spreads population draws over threads. Stan and numpy release the interpreter's lock while they work."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")


def chunks(count: int, cost: int, budget: int) -> list[slice]:
    """Cut `count` items of this cost each. The cuts never depend on the cores, so neither do results."""
    size = max(1, budget // cost)
    return [slice(begin, begin + size) for begin in range(0, count, size)]


def in_chunks(work: Callable[[Chunk], Result], parts: Sequence[Chunk], cores: int) -> list[Result]:
    if min(cores, len(parts)) == 1:
        return list(map(work, parts))
    with ThreadPoolExecutor(cores) as pool:
        return list(pool.map(work, parts))
