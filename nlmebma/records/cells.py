"""From cells to values: missing codes, decimal marks and numbers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nlmebma.arrays import Ints
from nlmebma.records.files import cell_text
from nlmebma.records.place import Place, label
from nlmebma.spec.data_settings import DataSettings

_MISSING = frozenset(("", ".", "NA", "N/A", "#N/A", "NAN", "NULL", "<NA>"))
_MISSING_CODES = (-99, -999, -9999)
_TRUTH = {"TRUE": 1.0, "FALSE": 0.0}
_NUMBER = {
    mark: re.compile(rf"[+-]?(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eEdD][+-]?\d+)?", re.ASCII) for mark in ".,"
}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,500 or 1.500: a fraction, or thousands?
_AS_PYTHON = str.maketrans(",dD", ".ee")


@dataclass(frozen=True)
class _Text:
    """A column of text, as its distinct cells and each row's choice among them."""

    distinct: list[str]
    codes: Ints

    @classmethod
    def of(cls, cells: pd.Series) -> "_Text":
        codes, distinct = pd.factorize(cells.to_numpy(dtype=object))
        texts = [cell if type(cell) is str else cell_text(cell) for cell in distinct]
        return cls([text.strip().replace("−", "-") for text in texts] + [""], codes)


def identifiers(cells: pd.Series) -> pd.Series:
    """Return IDs as the file spells them, so that 01 and 1, or 1.1 and 1.10, stay apart."""
    codes, distinct = pd.factorize(cells)
    texts = np.array([label(cell).strip() for cell in distinct] + [""], dtype=object)
    texts[(texts == "") | (texts == ".")] = None
    return pd.Series(texts[codes], index=cells.index, dtype=object)


def values_of(cells: pd.DataFrame, separator: str, settings: DataSettings, place: Place) -> pd.DataFrame:
    """Return floats for each column that holds only numbers, and text for the others."""
    texts = {
        name: _Text.of(column) for name, column in cells.items() if not pd.api.types.is_numeric_dtype(column)
    }
    mark = settings.decimal or _decimal_mark(texts, cells.index, separator, place)
    codes = {label(code).strip() for code in settings.missing}
    numeric_codes = [float(code) for code in codes if _NUMBER["."].fullmatch(code)]
    missing = _MISSING | {code.upper() for code in codes}
    columns = {}
    for name, column in cells.items():
        if name in texts:
            values = _parse(texts[name].distinct, mark, missing)[texts[name].codes]
        else:
            values = column.to_numpy(dtype=float, na_value=np.nan)
        if values.dtype == float:
            values = np.where(np.isin(values, numeric_codes), np.nan, values)
        columns[name] = pd.Series(values, index=cells.index, dtype=values.dtype)
    return pd.DataFrame(columns)


def _parse(texts: list[str], mark: str, missing: frozenset[str]) -> np.ndarray:
    is_number = _NUMBER[mark].fullmatch
    numbers = np.array([float(text.translate(_AS_PYTHON)) if is_number(text) else np.nan for text in texts])
    words = {
        position: texts[position]
        for position in np.flatnonzero(np.isnan(numbers))
        if texts[position].upper() not in missing
    }
    if all(word.upper() in _TRUTH for word in words.values()):
        numbers[list(words)] = [_TRUTH[word.upper()] for word in words.values()]
        return numbers
    mixed = np.full(len(texts), None, dtype=object)
    for position in np.flatnonzero(~np.isnan(numbers)):
        mixed[position] = texts[position].replace(",", ".")
    for position, word in words.items():
        if _NUMBER["."].fullmatch(word):  # among decimal commas it must not pass for a number later
            word += " (with a point)"
        mixed[position] = word.replace(mark, ".") if word.startswith(("<", ">")) else word
    return mixed


def _decimal_mark(texts: dict[str, _Text], rows: pd.Index, separator: str, place: Place) -> str:
    """Return the mark that the file's own numbers prove, refusing when 1.500 could mean two things."""

    def cells(mark: str) -> Iterable[tuple[str, str]]:
        is_number = _NUMBER[mark].fullmatch
        return (
            (name, cell)
            for name, text in texts.items()
            for cell in text.distinct
            if mark in cell and is_number(cell)
        )

    if not any(cells(",")) and separator != ";":
        return "."
    proofs = {mark: sum(not _GROUPED.fullmatch(cell) for _, cell in cells(mark)) for mark in ".,"}
    if any(proofs.values()):
        return max(proofs, key=lambda mark: proofs[mark])
    for name, cell in (*cells(","), *cells(".")):
        found = pd.Series(
            np.array(texts[name].distinct, dtype=object)[texts[name].codes], index=rows, name=name
        )
        place.refuse(
            found == cell,
            "{found} may be a fraction or have a thousands separator. Give the decimal mark in [data], as "
            'decimal = "." or decimal = ",", and remove any thousands separators.',
            found,
        )
    return "."


def refuse_missing_codes(values: pd.Series, place: Place) -> None:
    """Refuse -99 and its like where they are a column's only negative values."""
    coded = values.isin(_MISSING_CODES)
    if coded.equals(values < 0) and coded.any():
        code = label(values[coded].iloc[0])
        place.refuse(
            coded, f"{code} looks like a code for no value. Set missing = [{code}] in [data].", values
        )
