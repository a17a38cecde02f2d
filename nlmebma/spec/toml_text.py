"""TOML text to plain tables and back."""

import re
import tomllib
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import tomli_w

from nlmebma.errors import InputError
from nlmebma.spec.tables import key_path

MAX_DEPTH = 10

_TOO_DEEP = f"tables and lists may nest {MAX_DEPTH} deep at most."
#: TOML's parser takes time quadratic in the parts of a dotted key.
_MOST_DOTS = 1000
_ADVICE = {
    "Cannot overwrite|twice|Duplicate": "A key or table is given twice; keep one.",
    "Unescaped|Invalid hex": "In a path, write / in place of \\, or use 'single quotes'.",
    "Unclosed inline|Invalid initial": "An { inline table } must fit on one line, with no comma at its end.",
    "Invalid value": 'Text needs straight "quotes", true and false are lower case, and .5 is written 0.5.',
    "Expected '='": "Each line is `key = value` or a [table]. Is this the analysis file?",
    "Expected newline": "A line holds one key, and numbers take a decimal point and no units.",
}


def parse_toml(text: str) -> dict[str, Any]:
    """Parse an analysis file, quoting the line of any syntax error."""
    lines = text.split("\n")
    if any(line.count(".") > _MOST_DOTS for line in lines):
        raise InputError(f"a line has more than {_MOST_DOTS:,} dots. Is this the analysis file?")
    try:
        return _plain(tomllib.loads(text), ())
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except InputError:
        raise
    except ValueError as error:
        advice = next((advice for cause, advice in _ADVICE.items() if re.search(cause, str(error))), "")
        position = re.search(r"at line (\d+)", str(error))
        quote = f"\n    {lines[int(position[1]) - 1].strip()[:200]}" if position else ""
        raise InputError(f"not valid TOML: {error}. {advice}".strip() + quote) from None


def toml_text(tables: Mapping[str, Any]) -> str:
    """Write tables that were built in Python as an analysis file. Keys set to None are left out."""
    return tomli_w.dumps(_plain(tables, ()))


def _plain(value: object, place: tuple[str | int, ...]) -> Any:
    """Return `value` in the types that an analysis file can hold."""
    if len(place) > MAX_DEPTH:
        raise InputError(f"{key_path(*place)}: {_TOO_DEEP}")
    match value:
        case np.generic() | np.ndarray():
            return _plain(value.tolist(), place)
        case Mapping():
            return {
                str(key): _plain(item, (*place, str(key))) for key, item in value.items() if item is not None
            }
        case list() | tuple():
            return [_plain(item, (*place, index)) for index, item in enumerate(value)]
        case PathLike():
            return str(value)
        case str() | int() | float():
            return value
    raise InputError(
        f"{key_path(*place)}: must be text, a number, a list or a table, not a {type(value).__name__}."
    )
