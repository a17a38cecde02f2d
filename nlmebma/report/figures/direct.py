"""A direct model's response against its own predictor."""

from typing import Any

from nlmebma.assessment.curves import subject_curves
from nlmebma.assessment.leading import draws_for
from nlmebma.report.charts.chart import Chart, Panel
from nlmebma.report.charts.layers import FAINT, INK, line, points
from nlmebma.report.figures.curves import bands, typical_subject
from nlmebma.report.figures.shared import (
    NothingToPlotError,
    Source,
    candidate_styles,
    chosen_records,
    ensemble_of,
    outcome_axis,
    time_axis,
)

_DRAWS = 2000
_MOST_GROUPS = 12  # values of the predictor, up to which each gets its mean


def response(source: Source, data: Any = None, *, subject: str | int | None = None) -> Chart:
    """The typical response with one subject's other covariates: the average's bands, and the medians."""
    ensemble, records = ensemble_of(source), chosen_records(source, data)
    if not records.predictor:
        raise NothingToPlotError("This plot is for direct models, which read a predictor in place of TIME.")
    one, draws = [typical_subject(records, subject)], draws_for(ensemble, _DRAWS)
    events, panels = records.events.assign(x=records.abscissa), []
    for own in subject_curves(ensemble, records, one, level="typical", residual=False, draws=draws):
        measured = records.is_observation & (events["CENS"] == 0)
        names = records.row_labels(events.index.to_numpy()).get("endpoint", "")
        samples = events[measured & (names == own.endpoint.name)]
        layers = [points(samples["x"], samples["DV"], FAINT, label="observed"), *bands(own, "average: {}")]
        layers += [line(own.times, own.median(name), **s) for name, s in candidate_styles(ensemble).items()]
        means = samples.groupby("x")["DV"].mean()
        if len(means) <= min(_MOST_GROUPS, len(samples) // 2):
            layers.append(points(means.index, means, INK, size=6, label="observed mean"))
        y = outcome_axis(own.endpoint, samples["DV"], None)
        panels.append(Panel(own.endpoint.name, time_axis(records), y, layers))
    return Chart(panels, min(len(panels), 2), 320)
