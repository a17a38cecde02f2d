"""Wording for messages about names that were not recognised."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 30


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Return the known name that `name` most likely misspells, ignoring case."""
    by_fold = {option.casefold(): option for option in known}
    matches = get_close_matches(name.casefold()[:100], by_fold, n=1)
    return by_fold[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str], context: str = "") -> str:
    """Offer the nearest known name, followed by `context`; with neither, list the known names."""
    options = list(known)
    if match := nearest(name, options):
        return f"Did you mean '{match}'? {context}".strip()
    if context:
        return context
    if not options:
        return "There are none to choose from."
    more = ", ..." if len(options) > _MOST_LISTED else "."
    return f"Choose from: {', '.join(options[:_MOST_LISTED])}{more}"
