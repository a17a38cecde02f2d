"""The covariates that may be shown: those that a candidate reads, and those that the user asks for."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from nlmebma.records.records import Records
from nlmebma.records.refusals import label, labels
from nlmebma.spec.candidate import Candidate
from nlmebma.spec.expressions import find_column

MOST_LEVELS = 8  # that are drawn or counted one by one
_FEW_NUMBERS = 3
_FEWEST_SUBJECTS, _FEWEST_SAMPLES = 5, 24  # in a stratum: two bins of a predictive check


def brief(value: Any) -> str:
    """A value as a label: a number with a fraction has four significant digits."""
    fractional = isinstance(value, float) and not value.is_integer()
    return label(float(f"{value:.4g}") if fractional else value)


def used_covariates(candidates: Iterable[Candidate], records: Records) -> list[str]:
    """The columns of `records.covariates` that some candidate reads."""
    names = dict.fromkeys(name for candidate in candidates for name in candidate.columns)
    return list(dict.fromkeys(filter(None, (find_column(name, records.covariates) for name in names))))


def baseline_covariates(records: Records, covariates: Sequence[str]) -> pd.DataFrame:
    """Columns or expressions at each subject's first record, by ID; a column may have blanks."""
    first = records.take(records.starts[:-1])
    table = {}
    for covariate in covariates:
        if column := find_column(covariate, first.covariates):
            table[column] = first.covariates[column]
        else:
            table[covariate] = pd.Series(first.category(covariate))
    frame = pd.DataFrame(table, index=first.covariates.index).set_axis(list(records.ids))
    numbers = {name: pd.to_numeric(column, errors="coerce") for name, column in frame.items()}
    return frame.assign(**{name: own for name, own in numbers.items() if own.count() == frame[name].count()})


def is_categorical(values: pd.Series, candidates: Iterable[Candidate] = ()) -> bool:
    """Whether a covariate's values are groups: text, very few numbers, or the levels of an effect."""
    effects = (effect for candidate in candidates for effect in candidate.effects)
    return (
        not pd.api.types.is_numeric_dtype(values)
        or values.nunique() <= _FEW_NUMBERS
        or any(e.form == "categorical" and e.covariate.upper() == str(values.name).upper() for e in effects)
    )


def natural_strata(records: Records, covariates: Sequence[str]) -> dict[str, pd.Series]:
    """Ways to split the subjects, as labels by ID: by dose group, then by each covariate.

    A continuous covariate is split at its median. Splits that leave a stratum too small are left out.
    """
    events = records.events
    first_doses = events[records.is_dose].groupby("ID")["AMT"].first().reindex(records.ids)
    splits = {"first dose": first_doses}
    for name, values in baseline_covariates(records, covariates).items():
        if not is_categorical(values):
            middle = values.median()
            halves = values.gt(middle).map({False: f"at most {brief(middle)}", True: f"over {brief(middle)}"})
            values = halves.where(values.notna())
        splits[str(name)] = values
    samples = events.groupby("ID")["DV"].count()
    known = {name: values for name, values in splits.items() if values.notna().all()}
    sizes = {name: samples.groupby(values).agg(["size", "sum"]) for name, values in known.items()}
    return {
        name: pd.Series(labels(splits[name]), index=splits[name].index)
        for name, size in sizes.items()
        if 1 < len(size) <= MOST_LEVELS and (size >= [_FEWEST_SUBJECTS, _FEWEST_SAMPLES]).all(axis=None)
    }
