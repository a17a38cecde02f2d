"""Candidates with nothing to estimate, such as published models. They need no sampler."""

import numpy as np
import pandas as pd

from nlmebma.arrays import Floats
from nlmebma.inference.goals import Goal
from nlmebma.inference.importance import TUNING_DRAWS
from nlmebma.inference.likelihood import StudyLikelihood
from nlmebma.inference.results import LOSO_COLUMNS, Evidence
from nlmebma.inference.stages import Report
from nlmebma.stats.psis import log_mean, normalise, resample

_KEPT_DRAWS = 1000
_BATCH = 100  # repeats of the integral: enough to measure each subject's variance
_MARGIN = 1.5  # on the error, for subjects with heavy tails


def fixed_route(
    likelihood: StudyLikelihood, goal: Goal, rng: np.random.Generator, report: Report
) -> tuple[Floats, Evidence, pd.DataFrame]:
    """Return draws of the subjects' effects, the evidence, and each subject's share of it.

    The evidence is the product of the subject integrals. No subject informs another, so each integral is
    also that subject's leave-one-out score. In a small study, the draws' own points are enough for it.
    """
    likelihood.tune(np.empty((TUNING_DRAWS, 0)), rng)
    terms, effects = likelihood.coarse().estimate(np.empty((_KEPT_DRAWS, 0)), rng)
    kept = [effects[resample(w, _KEPT_DRAWS, rng), i] for i, w in enumerate(normalise(terms.T))]
    batches: list[Floats] = []
    while True:
        errors = np.linalg.norm(normalise(terms.T) - 1 / len(terms), axis=1)
        se = float(np.linalg.norm(errors))
        report((goal.se / max(_MARGIN * se, goal.se)) ** 2, se)
        if _MARGIN * se <= goal.se or likelihood.spent > goal.budget:
            break
        batches.append(likelihood.estimate(np.empty((_BATCH, 0)), rng)[0])
        terms = np.concatenate(batches)
    scores = log_mean(terms.T)
    columns = (likelihood.model.records.ids, scores, errors, np.nan, "subject integral")
    loso = pd.DataFrame(dict(zip(LOSO_COLUMNS, columns, strict=True)))
    return np.stack(kept, axis=1), Evidence(float(scores.sum()), se, "subject integrals"), loso
