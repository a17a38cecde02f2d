"""Score the average, stacking, the best model and each candidate against unseen subjects."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nlmebma.assessment.calibration import judge
from nlmebma.assessment.rows import score_rows
from nlmebma.assessment.summaries import summarise
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.errors import InputError
from nlmebma.records.comparison import extrapolation_messages, repeated_subjects, training_twins
from nlmebma.records.records import Records
from nlmebma.records.refusals import counted, rows_text

LEVELS = ("new", "forecast")
TRAINING = "training"  # the level of training subjects, predicted as if they were new
MOST_STRATA = 200
FEWEST_DRAWS = 100
_HEADLINE = ["level", "model", "n", "coverage_50", "coverage_95", "log_score", "crps", "bias", "rmse"]
_NOISY_LOG_SCORE = 0.5  # a Monte Carlo error that means a density rests on about four draws


@dataclass(frozen=True, eq=False)
class Validation:
    """How predictions fared against one file's observations."""

    ensemble: Ensemble
    records: Records
    rows: pd.DataFrame  # per level, model and predicted row; indexed by position in `records.events`
    metrics: pd.DataFrame
    differences: pd.DataFrame  # paired: `model` minus `against`
    notes: tuple[str, ...]
    training: "Validation | None" = None  # of those in the file who are training subjects, if not all are

    def summary(self) -> pd.DataFrame:
        """validation.csv: a line per level, endpoint and model, for all samples and then for each stratum."""
        return self._with_training("metrics")

    def tables(self) -> dict[str, pd.DataFrame]:
        """Each table by the stem of its file."""
        return {
            "validation": self.summary(),
            "validation_differences": self._with_training("differences"),
            "validation_rows": self._with_training("rows").dropna(subset="DV").reset_index(drop=True),
        }

    def by_endpoint(self) -> dict[str, "Validation"]:
        """Each endpoint's part, by its name; the whole, under "", if the analysis has only one."""
        if "endpoint" not in self.metrics:
            return {"": self}
        tables = {name: getattr(self, name) for name in ("rows", "metrics", "differences")}
        return {
            name: replace(self, **{key: table[table["endpoint"] == name] for key, table in tables.items()})
            for name in self.metrics["endpoint"].unique()
        }

    def overall(self, level: str) -> pd.DataFrame:
        """One level's metrics over all samples, indexed by model."""
        self._check_level(level)
        if len(parts := self.by_endpoint()) > 1:
            raise InputError(
                f"Each endpoint has its own metrics. Ask one of by_endpoint(): {', '.join(parts)}."
            )
        lines = self.metrics[self.metrics["level"] == level]
        return lines.drop_duplicates("model").set_index("model")

    def rows_of(self, level: str = "new", model: str = "average") -> pd.DataFrame:
        """One model's predicted rows at one level."""
        self._check_level(level)
        rows = self.rows[(self.rows["level"] == level) & (self.rows["model"] == model)]
        if rows.empty:
            raise InputError(f"No model {model!r}. Choose from {', '.join(self.rows['model'].unique())}.")
        return rows

    @property
    def levels(self) -> list[str]:
        """The levels that were scored."""
        return list(self.metrics["level"].unique())

    def _with_training(self, table: str) -> pd.DataFrame:
        return pd.concat([getattr(part, table) for part in (self, self.training) if part], ignore_index=True)

    def _check_level(self, level: str) -> None:
        if level not in self.levels:
            raise InputError(f"This validation has the level {' and '.join(self.levels)}, not {level!r}.")

    def _headline(self) -> pd.DataFrame:
        return self.summary()[
            [*self.metrics.columns.intersection(["endpoint", "stratum"]), *_HEADLINE, "calibration"]
        ]

    def __repr__(self) -> str:
        return "\n".join([self._headline().to_string(index=False, float_format="{:.4g}".format), *self.notes])

    def _repr_html_(self) -> str:
        table = self._headline().to_html(index=False, float_format="{:.4g}".format)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{notes}</div>'


def validate(
    ensemble: Ensemble,
    records: Records,
    *,
    levels: str | Sequence[str] = LEVELS,
    by: str | None = None,
    draws: int = 2000,
) -> Validation:
    """Score predictions of a file's observations, with `draws` for each candidate.

    The study's weights stay as they are; in a forecast, a subject's earlier samples update the
    average's weights for that subject alone. `by`, a column or expression, adds lines for each stratum.
    Training subjects in the file are scored apart, as level "training".
    """
    levels = list(dict.fromkeys([levels] if isinstance(levels, str) else levels))
    if not levels or not set(levels) <= set(LEVELS):
        raise InputError(
            f"Cannot validate at level {', '.join(levels)!r}. Choose new or forecast: at those levels no "
            "sample informs its own prediction, and predictions are of measured values."
        )
    if not records.is_observation.any():
        raise InputError(f"{records.source} has no observations to score. Use predict for a file with no DV.")
    if draws < FEWEST_DRAWS:
        raise InputError(f"Scores need at least {FEWEST_DRAWS} draws, not {draws}.")
    twins = [] if ensemble.train is None else list(training_twins(records, ensemble.train))
    if not twins:
        return score_subjects(ensemble, records, levels, draws, by)
    training = score_training(ensemble, records.select(twins), draws, by)
    unseen = records.select(np.setdiff1d(range(records.n_subjects), twins))
    if not unseen.is_observation.any():
        return training
    external = score_subjects(ensemble, unseen, levels, draws, by)
    return replace(external, training=training, notes=tuple(dict.fromkeys(external.notes + training.notes)))


def score_training(ensemble: Ensemble, records: Records, draws: int, by: str | None = None) -> Validation:
    """Score training subjects as if they were new, under a level that says what they are."""
    seen = score_subjects(ensemble, records, ["new"], draws, by)
    tables = {name: getattr(seen, name).assign(level=TRAINING) for name in ("rows", "metrics", "differences")}
    return replace(seen, **tables)


def score_subjects(
    ensemble: Ensemble, records: Records, levels: Sequence[str], draws: int, by: str | None = None
) -> Validation:
    """Score all the subjects together, whether or not they were fitted."""
    strata = None if by is None else _strata(records, by)
    rows = pd.concat([score_rows(ensemble, records, level, draws) for level in levels])
    if strata is not None:
        rows["stratum"] = strata.reindex(rows.index)
    samples = rows.dropna(subset="DV")

    groups = [({} if by is None else {"by": "", "stratum": "all"}, samples)]
    if by is not None:
        groups += [({"by": by, "stratum": name}, part) for name, part in samples.groupby("stratum")]
    results = [
        [_labelled(table, level=level, **endpoint, **labels) for table in summarise(own, ensemble.seed)]
        for labels, group in groups
        for level, part in group.groupby("level", sort=False)
        for endpoint, own in _each_endpoint(part, records)
    ]
    metrics, differences = (pd.concat(tables, ignore_index=True) for tables in zip(*results, strict=True))
    metrics["calibration"] = [judge(line).verdict for _, line in metrics.iterrows()]
    notes = (*comparison_notes(ensemble, records), *_notes(samples))
    return Validation(ensemble, records, rows, metrics, differences, notes)


def _each_endpoint(rows: pd.DataFrame, records: Records) -> list[tuple[dict[str, str], pd.DataFrame]]:
    """Scores in different units are never averaged together."""
    if "endpoint" not in rows:
        return [({}, rows)]
    parts = (({"endpoint": each.name}, rows[rows["endpoint"] == each.name]) for each in records.endpoints)
    return [(label, part) for label, part in parts if len(part)]


def comparison_notes(ensemble: Ensemble, records: Records) -> list[str]:
    """Which subjects are extrapolated, and which are not unseen after all."""
    notes = extrapolation_messages(ensemble.candidates.values(), records, ensemble.train)
    return notes + ([] if ensemble.train is None else repeated_subjects(records, ensemble.train))


def _strata(records: Records, by: str) -> pd.Series:
    """Each sample's stratum, on the index of the events; numbers are in numerical order."""
    positions = np.flatnonzero(records.is_observation)
    labels = pd.Series(records.take(positions).category(by), index=positions)
    names = labels.drop_duplicates().sort_values()
    if len(names) > MOST_STRATA:
        raise InputError(
            f"{records.source}: {by} has {len(names):,} values, and the limit is {MOST_STRATA} strata. "
            'Stratify by a comparison, such as "WT > 70".'
        )
    order = names.sort_values(key=lambda text: pd.to_numeric(text, errors="coerce"), kind="stable")
    return labels.astype(pd.CategoricalDtype(order, ordered=True))


def _labelled(table: pd.DataFrame, **labels: object) -> pd.DataFrame:
    return table.assign(**labels)[[*labels, *table.columns]]


def _notes(samples: pd.DataFrame) -> tuple[str, ...]:
    notes = []
    if samples["crps"].isna().any():
        notes.append("The CRPS is empty where a model has log-t errors, under which it is infinite.")
    average = samples[samples["model"] == "average"]
    if average["unexplained"].any():
        where = rows_text(average.loc[average["unexplained"], "row"])
        notes.append(f"No candidate can explain {where} from the doses and earlier samples. Check the data.")
    if noisy := average.index[average["log_score_mcse"] > _NOISY_LOG_SCORE].nunique():
        notes.append(
            f"For {counted(noisy, 'sample')}, the average's log score rests on very few draws and is "
            "probably too low. More draws (nlmebma validate --draws) narrow its Monte Carlo error."
        )
    if not_positive := average.index[average["DV"] <= 0].nunique():
        notes.append(f"Relative errors leave out {counted(not_positive, 'sample')} with DV of zero or less.")
    return tuple(notes)
