"""Which rows are comments. One that could be a record needs a #, a C column or `comment` in [data]."""

import re
from collections.abc import Callable

import pandas as pd

from nlmebma.records.cells import NUMBER
from nlmebma.records.names import ALIASES
from nlmebma.records.refusals import Place
from nlmebma.records.remedies import Remedy
from nlmebma.records.vocabulary import suggests

Row = tuple[str, ...]  # unlike lists, tuples of text cost the garbage collector nothing
#: Flags the comments, given the first column's cells and a way to get a whole row by its number.
CommentRule = Callable[[pd.Series, Callable[[int], Row], Place], pd.Series]

_UNMARKED = {"", ".", "0", "NA"}
_MARK_COLUMN = re.compile(r"C|C_?FLAG|CMNT|.*=\s*(DROP|SKIP)|(DROP|SKIP)\s*=.*")
_C_COLUMN = re.compile(r"C(\s*=\s*(DROP|SKIP))?")
_ID_LIKE = re.compile(r"[+-]?[\d.]+")


def is_record(row: Row) -> bool:
    """Whether a row holds numbers, and does not begin as a comment does."""
    numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in row)
    return numbers >= 2 and not row[0].lstrip().startswith(("#", "C ", "c "))


def comment_rows(first: pd.Series, row_at: Callable[[int], Row], place: Place) -> pd.Series:
    """Flag the comment rows, and refuse those that may be either a comment or a record."""
    cells, mark, name = set(first.unique()), place.settings.comment, str(first.name).strip().upper()
    if mark == "@":  # as in NONMEM
        return first.isin({cell for cell in cells if cell[:1].isalpha() or cell.startswith(("@", "#"))})
    if mark is not None:
        return first.isin({cell for cell in cells if mark and cell.startswith(mark)})
    certain = {
        cell for cell in cells if _is_hashed(cell) or (cell in ("C", "c") and _C_COLUMN.fullmatch(name))
    }
    comments = first.isin(certain)
    _refuse_remarks(first, row_at, place)
    remarks = first.index[first.isin({cell for cell in cells if cell[:2] in ("C", "c", "C ", "c ")})]
    comments[[number for number in remarks if not re.search(r"\d", "".join(row_at(number)[1:]))]] = True
    marked = first.isin(_possible_marks(set(first[~comments].unique()), name)) & ~comments
    place.refuse(
        marked,
        "{found} may be a value, or mark a record as commented out.",
        first,
        Remedy({"comment": _mark(first, marked | comments)}, "to skip such rows"),
        Remedy({"comment": "#"}, "to read them"),
    )
    return comments


def _is_hashed(cell: str) -> bool:
    return cell.startswith("#") and cell.upper() != "#N/A"


def _refuse_remarks(first: pd.Series, row_at: Callable[[int], Row], place: Place) -> None:
    """Refuse a record under a first column of text, where a # may begin its cell and not be a mark."""
    cells, name = set(first.unique()), str(first.name).strip().upper()
    hashed = set(filter(_is_hashed, cells))
    values = cells - hashed - _UNMARKED
    if name in ("ID", *ALIASES["ID"]) or _MARK_COLUMN.fullmatch(name):
        return
    if values and all(map(_ID_LIKE.fullmatch, values)):
        return
    remarks = first[first.isin({cell for cell in hashed if cell.lstrip("# ") not in cells | _UNMARKED})]
    place.refuse(
        pd.Series([is_record(("", *row_at(number)[1:])) for number in remarks.index], remarks.index, bool),
        "{found} may be a remark on this record, or mark it as commented out.",
        remarks,
        Remedy({"comment": ""}, "to read every row"),
        Remedy({"comment": "#"}, "to skip such rows"),
    )


def _possible_marks(cells: set[str], name: str) -> set[str]:
    """Return the cells that stand out from the rest of the first column as NONMEM's IGNORE marks do."""
    lettered = {cell for cell in cells - _UNMARKED if cell[0].isalpha() or cell[0] == "@"}
    others = cells - lettered
    if _MARK_COLUMN.fullmatch(name) and others:
        return lettered
    if suggests(name, "clinical", "clerical") and "FLAG" not in name and others <= _UNMARKED:
        return set()
    if others and others <= _UNMARKED:
        return {cell for cell in lettered if len(cell) <= 2}
    prefixed = {cell for cell in lettered if cell[0] in "Cc" and cell[1:].strip() in cells}
    if others and all(cell in _UNMARKED or _ID_LIKE.fullmatch(cell) for cell in others):
        prefixed |= {cell for cell in lettered if cell[0] in "Xx" and cell[1:] in others}
        if all(re.fullmatch(r"[Cc](\s.*|[\d.]*)", cell) for cell in lettered):
            return lettered
    return prefixed


def _mark(first: pd.Series, skipped: pd.Series) -> str:
    """Return the value of `comment` that skips these rows and no others."""
    initials = set(first[skipped].str[0])
    if len(initials) == 1:
        return (
            next(iter(initials))
            if set(first[~skipped].str[:1]).isdisjoint(initials)
            else first[skipped].iloc[0][:2]
        )
    return "@"
