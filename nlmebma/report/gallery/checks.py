"""The report's plots of predictions against samples, with their captions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nlmebma.assessment.curves import spread_subjects, traceable
from nlmebma.assessment.dose_times import time_after_dose
from nlmebma.assessment.individual import OUTLYING, outlying
from nlmebma.assessment.vpc import AFTER_DOSE
from nlmebma.records.records import Records
from nlmebma.report.checked_study import CheckedStudy
from nlmebma.report.figures import (
    curves,
    density,
    direct,
    goodness_of_fit,
    scoring,
)
from nlmebma.report.figures.predictive_checks import by_stratum, vpc_chart
from nlmebma.report.figures.shared import by_endpoint
from nlmebma.report.gallery.pictures import Gallery
from nlmebma.report.wording import joined, percent

_MOST_OUTLYING_SUBJECTS = 4


def _has_curves(records: Records) -> bool:
    """Whether subjects have curves of their own, as they do not if each has one value of the predictor."""
    return (
        not records.predictor
        or pd.Series(records.abscissa).groupby(records.events["subject"]).nunique().max() > 1
    )


def draw_fit(study: CheckedStudy, gallery: Gallery) -> None:
    """The training samples beside their subjects' own fits."""
    train = study.ensemble.train
    if train is None or study.fitted is None:
        return
    gallery.record("residuals", study.fitted)
    with gallery.attempt("observed_individual") as hang:
        caption = (
            "Training samples against the average's predictions for a typical subject, and for their own."
        )
        hang(goodness_of_fit.observed_individual_chart(study.fitted, train), caption)
    with gallery.attempt("residuals") as hang:
        shrinkages = joined(
            percent(1 - spread) + f" for {endpoint.name}" * bool(endpoint.name)
            for endpoint, rows in by_endpoint(train, study.fitted)
            if (spread := rows["iwres"].std()) < 1
        )
        hang(
            goodness_of_fit.residuals_chart(study.fitted, train),
            "Individual weighted residuals: each measured sample's distance from its subject's fit, in "
            f"residual SDs. The farthest beyond {OUTLYING:g} are named by their row in the file."
            + f" Their shrinkage is {shrinkages}."
            * bool(shrinkages),
        )
    if not _has_curves(train):
        return
    with gallery.attempt("individual_fits") as hang:
        odd = outlying(study.fitted)["ID"].unique()[:_MOST_OUTLYING_SUBJECTS]
        spread = [train.ids[i] for i in spread_subjects(train, curves.SHOWN_SUBJECTS)]
        others = [each for each in spread if each not in odd][: curves.SHOWN_SUBJECTS - len(odd)]
        ids = [*odd, *others]
        hang(
            curves.individual_fits(study.average_of, ids=ids),
            "Up to twelve training subjects' own curves, without residual error: first any with outlying "
            "rows, then others from all through the file.",
        )


def draw_predictions(study: CheckedStudy, gallery: Gallery) -> None:
    """What the average predicts for a new subject."""
    if study.predicted is None or study.average is None:
        return
    ensemble, rows, (name, records, _) = study.contenders, study.average, study.predicted
    several = len(study.average_of.candidates) > 1
    if records.predictor:
        with gallery.attempt("response") as hang:
            hang(
                direct.response(ensemble, records),
                f"A typical subject's response against {records.predictor}, with the {name} samples. The "
                "bands hold the uncertainty in the model and its parameters; lines are candidates' medians.",
            )
    if not _has_curves(records):
        return
    with gallery.attempt("subjects") as hang:
        hang(
            curves.subjects(ensemble, records),
            f"Up to twelve {name} subjects, each predicted as a new subject, with residual error. "
            "Their own samples play no part in the bands; the coloured lines are the candidates' medians.",
        )
    with gallery.attempt("profiles") as hang:
        caption = "Simulated unseen subjects, without residual error. Each comes whole from one candidate."
        hang(curves.profiles(study.average_of, records), caption)
    traced = rows[rows["ID"].isin(np.array(records.ids)[traceable(records)])]
    target = traced.sort_values(["multimodal", "share"], na_position="first").iloc[-1]
    with gallery.attempt("mixture") as hang:
        which = (
            "A multimodal prediction"
            if target["multimodal"]
            else "The prediction on which the candidates differ most"
        )
        caption = f"{which}. The candidates' curves are weighted, and add up to the average."
        hang(
            density.mixture(study.average_of, records, row=target["row"]),
            caption if several else "One prediction.",
        )
    if several or study.average_of.has_families:
        with gallery.attempt("variance") as hang:
            residual = bool(rows["var_within"].notna().any())
            hang(
                curves.variance(study.average_of, records, subject=target["ID"], residual=residual),
                f"A new subject's predictive variance, {'with' if residual else 'without'} residual error. "
                "Choosing one model would discard the part between models.",
            )


def draw_vpcs(study: CheckedStudy, gallery: Gallery) -> None:
    """For each data set: against time; against the time after dose, if that differs; and by stratum."""
    for data, replicates in study.replicates.items():
        records, correctable = replicates.records, bool((replicates.typical > 0).any())
        kinds = {"As observed": False} | ({"Prediction-corrected": True} if correctable else {})
        whole = records.n_subjects == study.data_sets[data].n_subjects
        who = f"the {data} data" if whole else f"{records.n_subjects:,} evenly spaced {data} subjects"
        with gallery.attempt(f"vpc_{data}") as hang:
            tables = {title: replicates.vpc(corrected=each) for title, each in kinds.items()}
            for title, table in tables.items():
                gallery.record("vpc", table.drop(columns="stratum").assign(data=data, corrected=kinds[title]))
            caption = f"Visual predictive check of the average on {who}."
            caption += " The observed lines should stay in their bands."
            if records.events["CENS"].any():
                caption += " A gap in a line is a quantile beyond the limit of quantification."
            hang(vpc_chart(tables, records), caption)
        with gallery.attempt(f"vpc_{data}_after_dose") as hang:
            if (time_after_dose(records) < records.events["TIME"])[records.is_observation].any():
                tables = {
                    title: replicates.vpc(corrected=each, against=AFTER_DOSE) for title, each in kinds.items()
                }
                hang(
                    vpc_chart(tables, records, against=AFTER_DOSE), f"The check on {who}, by time after dose."
                )
        with gallery.attempt(f"vpc_{data}_strata") as hang:
            splits = [
                by_stratum(name, replicates.vpc(corrected=correctable, by=by))
                for name, by in study.splits(data).items()
            ]
            if tables := {title: table for split in splits for title, table in split.items()}:
                chart = vpc_chart(tables, records)
                if all(len(split) == 2 for split in splits):  # each pair side by side
                    chart = replace(chart, columns=2)
                kind = "prediction-corrected check" if correctable else "check"
                hang(chart, f"The {kind} on {who}, by stratum.")


def draw_checks(study: CheckedStudy, gallery: Gallery) -> None:
    """Scores and errors on the external data, or else on the training data."""
    check, name = (study.validation, "external") if study.validation else (study.training_check, "training")
    if check is None:
        return
    if study.validation and len(study.ensemble.candidates) > 1:
        with gallery.attempt("scores") as hang:
            caption = (
                "Paired differences in log score, with 95% intervals. Right of zero, the average did better."
            )
            hang(scoring.scores(check), caption)
    with gallery.attempt("calibration") as hang:
        hang(
            scoring.calibration(check),
            f"Coverage and PIT on the {name} data. A U-shaped histogram means intervals that are too narrow, "
            "a hump too wide, and a slope that predictions are biased.",
        )
    with gallery.attempt("observed_predicted") as hang:
        hang(goodness_of_fit.observed_predicted(check), f"The {name} observations against the average.")
    with gallery.attempt("npde") as hang:
        caption = f"The average's NPDE on the {name} data, which should be standard normal with no trend."
        hang(goodness_of_fit.npde(check), caption)
