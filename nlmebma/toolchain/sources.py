"""The Stan source of a structure's program, and Stan's messages about it."""

import re
from functools import cache

from nlmebma.files import packaged
from nlmebma.spec.candidate import Structure

PROGRAMS = {"linear": "linear_pk", "amounts": "user_amounts", "direct": "user_direct"}
USER_FILE = "user_structure.stan"

_INCLUDE = re.compile(r"""^\s*#include\s+["<]?([^\s">]+)""", re.MULTILINE)
_USER_PLACE = re.compile(
    rf"'[^'\n]*{re.escape(USER_FILE)}'(, line [^\n]*?), included from\s+'[^\n]*?\d+(?=[:)])"
)


def program_sources(structure: Structure) -> dict[str, str]:
    """Return the text of the program and of all that it includes, by relative path, the program first."""
    shipped = _shipped(f"{PROGRAMS[structure.kind]}.stan")
    return shipped if structure.kind == "linear" else {**shipped, USER_FILE: structure.source}


@cache
def _shipped(name: str) -> dict[str, str]:
    sources = {name: (packaged("stan_models") / name).read_text(encoding="utf-8")}
    for included in _INCLUDE.findall(sources[name]):
        if included != USER_FILE:
            sources |= _shipped(included)
    return sources


def in_users_terms(message: str, structure: Structure) -> str:
    """Reword a message from stanc or from a running program so that it points at the user's own file."""
    return _USER_PLACE.sub(lambda place: f"'{structure.file}'{place[1]}", message)
