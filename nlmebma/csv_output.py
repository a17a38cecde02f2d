"""The one CSV writer."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from nlmebma.errors import InputError
from nlmebma.files import new_file

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _as_text(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS):
        return cell if cell[0] == "-" and cell[1:].replace(".", "", 1).isdecimal() else "'" + cell
    return cell


def _append(frame: pd.DataFrame, stream: TextIO, *, header: bool) -> None:
    safe = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if pd.api.types.is_numeric_dtype(column):
            continue
        if changed := {cell: text for cell in column.dropna().unique() if (text := _as_text(cell)) != cell}:
            safe.isetitem(position, column.astype(object).map(changed).fillna(column.astype(object)))
    names = [_as_text(name) for name in frame.columns]
    safe.to_csv(stream, index=False, header=names if header else False, lineterminator="\n")


def write_csv(frames: pd.DataFrame | Iterable[pd.DataFrame], target: str | Path | TextIO) -> None:
    """Write the columns, without the index, of one frame or of its pieces in turn.

    A file appears whole or not at all.
    """
    if not isinstance(target, str | Path):
        for number, frame in enumerate([frames] if isinstance(frames, pd.DataFrame) else frames):
            _append(frame, target, header=number == 0)
        return
    path = Path(target)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write, such as {path / 'out.csv'}.")
    if path.exists() and not path.is_file():  # a pipe or a device, which a rename would replace
        with path.open("w", encoding="utf-8", newline="") as stream:
            write_csv(frames, stream)
        return
    with new_file(path.resolve()) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
        write_csv(frames, stream)
