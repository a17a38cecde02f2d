"""The page's tables of the data, as frames of finished text."""

import numpy as np
import pandas as pd

from nlmebma.assessment.covariates import MOST_LEVELS, baseline_covariates, brief, is_categorical
from nlmebma.assessment.individual import outlying
from nlmebma.assessment.validate import comparison_notes
from nlmebma.records.refusals import label
from nlmebma.report.checked_study import CheckedStudy
from nlmebma.report.figures.shared import by_endpoint
from nlmebma.report.wording import MISSING, fixed, number, percent

_MOST_OUTLIERS = 100


def data(study: CheckedStudy) -> pd.DataFrame:
    """Counts for each data set."""
    lines = []
    parts = (
        (name, records, endpoint, events)
        for name, records in study.data_sets.items()
        for endpoint, events in by_endpoint(records, records.events)
    )
    for name, records, endpoint, events in parts:
        samples = events.dropna(subset="DV")
        lines.append(
            {
                "Data": endpoint.titled(name),
                "File": records.source,
                "Subjects": f"{records.n_subjects:,}",
                "Samples": f"{len(samples):,}",
                "Censored": f"{np.count_nonzero(samples['CENS']):,}",
                "Dose records": f"{records.is_dose.sum():,}",
                "Sample times": _range(samples["TIME"]),
                "DV": _range(samples["DV"]),
            }
        )
    return pd.DataFrame(lines)


def _range(values: pd.Series) -> str:
    return f"{brief(values.min())} to {brief(values.max())}" if len(values) else MISSING


def data_notes(study: CheckedStudy) -> list[str]:
    """What was left out, inferred or found odd."""
    ensemble, external = study.ensemble, study.external
    notes = [note for records in study.data_sets.values() for note in records.notes]
    if external is not None:
        notes += comparison_notes(ensemble, external)
    return list(dict.fromkeys([*notes, *study.provenance.notes]))


def covariates(study: CheckedStudy) -> pd.DataFrame:
    """The covariates that are used or asked for, at each subject's first record."""
    columns = {
        name.capitalize(): {
            covariate: _distribution(values, study)
            for covariate, values in baseline_covariates(records, study.covariates(records)).items()
        }
        for name, records in study.data_sets.items()
    }
    return pd.DataFrame(columns, dtype=object).fillna(MISSING).rename_axis("Covariate").reset_index()


def _distribution(values: pd.Series, study: CheckedStudy) -> str:
    known, parts = values.dropna(), []
    if not is_categorical(known, study.ensemble.candidates.values()):
        parts.append(f"{brief(known.median())} ({_range(known)})")
    elif known.nunique() > MOST_LEVELS:
        parts.append(f"{known.nunique():,} different values")
    else:
        counts = known.value_counts().sort_index()
        parts += [f"{label(level)}: {n:,} ({percent(n / len(values))})" for level, n in counts.items()]
    return "; ".join(parts + [f"{len(values) - len(known):,} missing"] * values.hasnans)


def outliers(study: CheckedStudy) -> pd.DataFrame:
    """The training samples that lie farthest from their subject's fit."""
    rows = () if study.fitted is None else outlying(study.fitted).head(_MOST_OUTLIERS).itertuples()
    return pd.DataFrame(
        {
            "ID": row.ID,
            "Row": str(row.row),
            **({"Endpoint": row.endpoint} if "endpoint" in row._fields else {}),
            "Time": f"{row.TIME:g}",
            "Observed": f"{row.DV:g}",
            "Individual prediction": number(row.ipred),
            "IWRES": fixed(row.iwres, 1),
        }
        for row in rows
    )
