"""From rows of text to named columns: the header, and the number of fields."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from nlmebma.records.cells import NUMBER
from nlmebma.records.comments import CommentRule, Row, is_record
from nlmebma.records.names import ALIASES, PER_ROW
from nlmebma.records.refusals import Place, counted, rows_text
from nlmebma.spec.data_settings import DataSettings

HEADER_ROWS = 200  # how far down the header may be

_KNOWN = {*PER_ROW, "DOSE", *chain(*ALIASES.values())}
#: What hides a header from NONMEM. A C that stands alone names a column.
_HEADER_MARK = re.compile(r"^([#@]+\s*|C\s+(?=(ID|SUBJ\w*)$))?(C?\s*\$INPUT\s*)?", re.IGNORECASE)


class Header(NamedTuple):
    """Where a table begins, and how sure that is."""

    position: int  # of the header; with `names`, of the first record
    score: float  # 0: no table; up to 1: a table with no known names; else the number of known names


def _names(row: Row) -> list[str]:
    first = _HEADER_MARK.sub("", row[0].strip())
    return list(row[1:]) if row[0].strip() and not first else [first, *row[1:]]


def find_header(rows: Iterable[Row], settings: DataSettings) -> Header:
    """Find the row with the most known names; a title or a comment may mention some too."""
    known = _KNOWN | {name.upper() for name in (*settings.columns.values(), *settings.aliases.values())}
    best = Header(0, 0)
    for position, row in enumerate(rows):
        if len(row) < 2:
            continue
        if settings.names:
            if is_record(row):
                if len(row) >= len(settings.names):
                    return Header(position, 2)
                best = max(best, Header(position, 1 - 1 / len(row)), key=lambda header: header.score)
            continue
        score: float = len(known & {name.strip().upper() for name in _names(row)})
        if score < 2:
            if best.score > 1 and is_record(row):
                break
            score = 1 - 1 / max(1, sum(bool(cell.strip()) for cell in row))
        if score > best.score or score == best.score > 1:
            best = Header(position, score)
    return best


def frame_of(rows: list[Row], comment_rule: CommentRule, place: Place) -> pd.DataFrame:
    """Return the records under their column names, indexed by row from 1."""
    settings = place.settings
    position, score = find_header(rows[:HEADER_ROWS], settings)
    if score == 0:
        raise place.error(
            "there is no table here. It needs a header such as ID,TIME,AMT,DV and records under it, "
            "separated by commas, semicolons, tabs or spaces."
        )
    if not settings.names and score <= 1 and is_record(rows[position]):
        raise place.error(
            'the file has no header. Name its columns in order in [data], as in names = ["ID", "TIME", '
            '"AMT", "DV"].'
        )
    names = list(settings.names) or _names(rows[position])
    while not names[-1].strip():
        names.pop()
    above = [number for number, row in enumerate(rows[:position], start=1) if "".join(row).strip()]
    for number in above:
        row = rows[number - 1]
        if score > 1 and len(row) >= len(names) and NUMBER.fullmatch(row[0]) and is_record(row):
            raise place.error("this record is above the header. Move the header to the top.", [number])
    if above:
        place.notes.append(f"{counted(len(above), 'row')} above the table skipped ({rows_text(above)}).")
    start = position if settings.names else position + 1
    numbers = [number for number, row in enumerate(rows[start:], start=start + 1) if "".join(row).strip()]
    body = pd.Series([rows[number - 1] for number in numbers], index=numbers, dtype=object)
    first = pd.Series([row[0].strip() for row in body], index=body.index, name=names[0], dtype=object)
    comments = comment_rule(first, lambda number: rows[number - 1], place)
    place.note(comments, "comment row", "skipped")
    body = body[~comments]
    if body.empty:
        raise place.error("there are no records under the header.")
    _check_widths(body, len(names), place)
    cells = np.array([row[: len(names)] for row in body], dtype=object)
    return pd.DataFrame(cells, index=body.index, columns=names, dtype=object)


def _check_widths(body: pd.Series, width: int, place: Place) -> None:
    """Refuse rows whose cells may have moved into the wrong columns."""
    widths = body.map(len)
    if (short := widths < width).any():
        raise place.error(
            f"{counted(widths[short].iloc[0], 'field')} under {width} column names. Give every column a "
            'field, with "." for no value; start a row that is not a record with #.',
            widths.index[short],
        )
    extra = body[widths > width].map(lambda row: bool("".join(row[width:]).strip())).astype(bool)
    if not extra.any():
        return
    if widths.nunique() > 1 or not extra.all():
        odd = extra & (widths[extra.index] > widths.min()) if widths.nunique() > 1 else extra
        raise place.error(
            f"more fields than the {width} column names. A decimal comma, a thousands separator or text "
            "holding the separator has probably split a cell: remove it, or quote the cell.",
            odd.index[odd] if odd.any() else extra.index[extra],
        )
    if widths.iloc[0] == width + 1 and body.map(lambda row: row[0]).is_unique:
        raise place.error(
            "every row has one field more than the header, as when R writes row names. Name that "
            "column, or write the file with row.names = FALSE."
        )
    place.notes.append(
        f"{counted(widths.iloc[0] - width, 'unnamed column')} after the last named one ignored."
    )
