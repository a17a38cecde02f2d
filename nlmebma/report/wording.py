"""Numbers and lists as they appear in sentences and tables."""

import math
from collections.abc import Iterable

MISSING = "–"


def number(value: float, digits: int = 3) -> str:
    """To so many significant digits, with an exponent only at extreme sizes."""
    if math.isnan(value):
        return MISSING
    if value == 0 or math.isinf(value):
        return f"{value + 0:g}".replace("inf", "∞").replace("-", "−")
    magnitude = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    if -5 < magnitude < 7:
        return fixed(value, max(digits - 1 - magnitude, 0))
    return f"{value:.{digits - 1}e}".replace("-", "−")


def fixed(value: float, decimals: int = 2) -> str:
    """To so many decimals."""
    return f"{value:z,.{decimals}f}".replace("-", "−") if math.isfinite(value) else number(value)


def percent(share: float) -> str:
    """A share, which rounding never turns into none or all."""
    if math.isnan(share):
        return MISSING
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return fixed(100 * share, int(0 < share < 0.0095 or 0.99 < share < 1)) + "%"


def probability(weight: float) -> str:
    """A model's weight, which is never quite 0 or 1 while it has a rival."""
    return percent(min(max(weight, 1e-9), 1 - 1e-9))


def quoted(name: str) -> str:
    """A candidate's name in a sentence, where "one" or "combined" would read as a word."""
    return f"“{name}”"


def joined(items: Iterable[str], most: int = 4) -> str:
    """A list in a sentence: a, b and c; or a, b and 5 more."""
    words = list(items)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
