"""Whether the candidates describe the data at all."""

from collections.abc import Iterator

from nlmebma.assessment.calibration import shared_biases
from nlmebma.assessment.individual import beyond_chance, outlying
from nlmebma.records.refusals import counted
from nlmebma.report.checked_study import CheckedStudy
from nlmebma.report.findings.finding import Finding
from nlmebma.report.wording import fixed, joined


def fit_findings(study: CheckedStudy) -> Iterator[Finding]:
    """A misfit that all share, samples that fit nothing, and checks that could not be made."""
    yield from _misfit(study)
    if study.fitted is not None and len(far := outlying(study.fitted, beyond_chance(len(study.fitted)))):
        rows = joined(
            (f"row {row.row} (ID {row.ID}, {fixed(row.iwres, 1)} SDs)" for row in far.itertuples()), 3
        )
        samples = counted(len(far), "training sample")
        text = f"Far from the subject's own fit: {samples}, in {rows}. Check the rows, and the fit."
        yield Finding("Outliers", text, "caution")
    if study.refusals:
        yield Finding("Checks", f"The fit to the training data is unchecked. {study.refusals[0]}", "caution")


def _misfit(study: CheckedStudy) -> Iterator[Finding]:
    """Every candidate and their average fail calibration, or share a bias over some stretch of time."""
    missed = []
    for data, whole in (("training", study.training_check), ("external", study.validation)):
        for endpoint, check in whole.by_endpoint().items() if whole else ():
            what = f"the {data} data" + f" on {endpoint}" * bool(endpoint)
            rows, against = check.rows[check.rows["level"] == check.levels[0]], check.records.predictor
            if any((check.overall(level)["calibration"] == "failed").all() for level in check.levels):
                missed.append(what)
            elif biases := shared_biases(rows, check.ensemble.seed, against or "TIME"):
                missed.append(f"{what} ({joined(biases, 3)})")
    if missed:
        who = "All candidates miss" if len(study.ensemble.candidates) > 1 else "The candidate misses"
        if len(study.contenders.candidates) < len(study.ensemble.candidates):
            who = "All the leading candidates miss"
        text = (
            f"{who} {joined(missed)}. Weights only compare candidates with each other, and averaging "
            "cannot repair a fault that they share: check units, doses and covariates, then widen the set."
        )
        yield Finding("Misfit", text, "alarm")
