"""Each covariate's averaged effect on exposure, which means the same in every candidate."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from nlmebma.arrays import Floats
from nlmebma.assessment.reference_subject import contrasts, median_regimen, with_covariates
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.dosing.endpoints import endpoint_column, is_concentration
from nlmebma.dosing.ratios import BIOEQUIVALENCE, ERRORS, ESTIMATES, summarise_ratios
from nlmebma.dosing.windows import window_metrics
from nlmebma.model.model import Model
from nlmebma.prediction.added_rows import with_curves
from nlmebma.prediction.effects import draw_effects
from nlmebma.prediction.job import Job
from nlmebma.prediction.weighing import Weighing, weigh
from nlmebma.records.records import Records
from nlmebma.records.refusals import label

METRICS = ("auc", "peak", "trough")
_DRAWS = 1024


@dataclass(frozen=True, eq=False)
class CovariateEffects:
    """Ratios of a typical subject's exposure to the reference's, with one covariate changed at a time."""

    table: pd.DataFrame  # covariate, value, reference, any endpoint, metric, and the ratio's summary
    subject: str  # whose doses they all take
    window: tuple[float, float]


def covariate_effects(ensemble: Ensemble, records: Records) -> CovariateEffects | None:
    """None if there are no doses, or if no covariate that a candidate reads varies.

    The reference has each covariate's median, or its commonest value. A ratio is taken within each
    draw of one candidate, so a candidate that lacks the effect puts its weight at 1.
    """
    reference, changes = contrasts(ensemble, records)
    if not changes or not records.is_dose.any():
        return None
    regimen, window = median_regimen(records)
    subjects = with_covariates(regimen, [reference, *(reference | {name: value} for name, value in changes)])
    table = pd.DataFrame(
        {"covariate": name, "value": label(value), "reference": label(reference[name])}
        | endpoint_column(records, endpoint)
        | {"metric": metric}
        for (name, value), endpoint, metric in product(changes, range(records.n_endpoints), METRICS)
    )
    exposures, weighing = _exposures(Job(ensemble, subjects, "typical", draws=_DRAWS), window, len(table))
    exposures = np.where(exposures > 0, exposures, np.nan)
    ratios = (exposures[:, :, 1:] / exposures[:, :, :1]).reshape(len(exposures), _DRAWS, -1)
    columns = summarise_ratios(ratios, weighing, BIOEQUIVALENCE)
    averages = {name: columns[name][-1] for name in (*ESTIMATES, *ERRORS)}
    return CovariateEffects(table.assign(**averages), regimen.ids[0], window)


def _exposures(job: Job, window: tuple[float, float], ratios: int) -> tuple[Floats, Weighing]:
    """Return (candidates, draws, subjects, endpoints × METRICS), and the weights of so many ratios.

    A concentration's trough is its level at the window's end, and a response's is its lowest value.
    """
    windowed, count = with_curves(job.records, np.array(window)), job.records.n_endpoints
    subjects, exposures, supports, surprises = np.arange(job.records.n_subjects), [], [], []
    for population in job.populations(subjects).values():
        model = Model(population.candidate, windowed.records, (windowed.added[:, 0], windowed.added[:, -1]))
        effects = draw_effects(job, population, subjects, model)
        [levels] = population.evaluate(
            lambda *given, model=model: (model.simulate(*given).prediction,),
            effects.index,
            effects.z,
            len(model.rows),
        )
        metrics = [window_metrics(population, model, effects, endpoint=k)[..., :3] for k in range(count)]
        for k, own in enumerate(metrics):
            if is_concentration(job.records, k):
                own[..., 2] = levels[:, np.searchsorted(model.rows, windowed.added[:, count + k])]
        exposures.append(np.dstack(metrics))
        supports.append([effects.support])
        surprises.append(effects.surprise)
    return np.array(exposures), weigh(job, subjects, supports, surprises, ratios)
