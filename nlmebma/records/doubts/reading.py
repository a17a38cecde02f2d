"""A file as it has been understood so far, beside the columns that took no part in that."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from nlmebma.records.names import STANDARD, is_dose
from nlmebma.records.refusals import Place
from nlmebma.records.table import Table
from nlmebma.spec.expressions import columns_of

_YES = {"1", "Y", "YES", "T", "TRUE", "X", "J", "JA", "O", "OUI", "S", "SI"}
_NO = {"0", "N", "NO", "F", "FALSE", "NEIN", "NON", "-"}


@dataclass(frozen=True)
class Reading:
    """Every series here is indexed by the file's row. Columns have the names that the file gives them."""

    table: Table
    events: pd.DataFrame
    covariates: Collection[str]
    place: Place

    @cached_property
    def free(self) -> dict[str, pd.Series]:
        """The columns that stand for none of ours, and that [data] does not call ordinary."""
        taken = {*STANDARD, "CMT", *self.table.renamed, *self.table.outcomes}
        return {
            spelling: self.table.values[name].rename(spelling)
            for name, spelling in self.table.spellings.items()
            if name in self.table.values and name not in taken and not self.place.is_ordinary(name)
        }

    @cached_property
    def unread(self) -> dict[str, pd.Series]:
        """The free columns that neither a model nor an expression of [data] reads."""
        read = {name.upper() for name in (*self.covariates, *self.place.settings.columns_read)}
        return {name: cells for name, cells in self.free.items() if name.upper() not in read}

    @cached_property
    def unheeded(self) -> dict[str, pd.Series]:
        """The free columns that take no part in choosing, censoring or leaving out rows."""
        heeded = {name.upper() for name in self.place.settings.flags_read}
        return {name: cells for name, cells in self.free.items() if name.upper() not in heeded}

    def derived_from(self, ours: str) -> set[str]:
        """Return the columns, in capitals, from which `derive` computes one of ours."""
        texts = (text for name, text in self.place.settings.derive.items() if name.upper() == ours)
        return {name.upper() for text in texts for name in columns_of(str(text))}

    def is_derived(self, ours: str) -> bool:
        """Whether `derive` computes one of our columns."""
        return ours in map(str.upper, self.place.settings.derive)

    @cached_property
    def doses(self) -> pd.DataFrame:
        """The doses that the file has rows for, which leaves out those that `dose` adds."""
        doses = self.events[is_dose(self.events)]
        stated = [
            is_set(self.table.values[name]).any() for name in ("AMT", "SS") if name in self.table.values
        ]
        return doses if any(stated) else doses[:0]

    @cached_property
    def observations(self) -> pd.DataFrame:
        """The samples that count."""
        return self.events[self.events["DV"].notna()]

    @cached_property
    def others(self) -> pd.Index:
        """The rows that give no dose."""
        return self.events.index.difference(self.doses.index)

    @cached_property
    def is_first(self) -> pd.Series:
        """Which rows are the first of their subject."""
        return ~self.table.subject.duplicated()


def is_set(cells: pd.Series) -> pd.Series:
    """Flag the cells that are neither blank nor zero."""
    return cells.notna() & (cells != 0 if cells.dtype == float else ~cells.isin((0, "0", "-")))


def as_flag(cells: pd.Series) -> pd.Series | None:
    """Return where a column of yes and no says yes; None for any other column."""
    distinct = cells.dropna().unique()
    if len(distinct) > len(_YES):
        return None
    said = {cell: cell.upper() if isinstance(cell, str) else f"{cell:g}" for cell in distinct}
    if not set(said.values()) <= _YES | _NO:
        return None
    return cells.isin([cell for cell, word in said.items() if word in _YES])


def marks(cells: pd.Series) -> pd.Series:
    """Flag the cells that say yes, or hold any other code but no."""
    flagged = as_flag(cells)
    return is_set(cells) & ~cells.isin(("N", "n", "No", "no", "NO")) if flagged is None else flagged


def counts_rows(cells: pd.Series, subject: pd.Series) -> bool:
    """Whether a column goes up by one from each of a subject's cells to the next."""
    steps = cells.groupby(subject.loc[cells.index]).diff().dropna() if cells.dtype == float else cells[:0]
    return len(steps) > 0 and bool((steps == 1).all())
