"""Candidates with nothing to estimate, such as published models. They need no sampler."""

import numpy as np
import pandas as pd

from nlmebma.arrays import Floats
from nlmebma.errors import UntrustworthyError
from nlmebma.inference.inner import log_mean
from nlmebma.inference.integral import Integral
from nlmebma.inference.results import LOSO_COLUMNS, Evidence
from nlmebma.inference.sample import LARGEST_SE
from nlmebma.stats.psis import normalise, resample

_MOST_REPEATS = 16_000
_KEPT_DRAWS = 1000


def fixed_route(integral: Integral, rng: np.random.Generator) -> tuple[Floats, Evidence, pd.DataFrame]:
    """Return draws of the subjects' effects, the evidence, and each subject's share of it.

    The evidence is the product of the subject integrals. No subject informs another, so each integral is
    also that subject's leave-one-out score.
    """
    model, repeats = integral.model, _KEPT_DRAWS
    while True:
        log_likelihood, effects = integral(np.empty((repeats, 0)), rng)
        weights = normalise(log_likelihood.T)
        variance = np.sum((weights - 1 / repeats) ** 2, axis=1)
        se = float(np.sqrt(variance.sum()))
        if se < LARGEST_SE / 3 or repeats >= _MOST_REPEATS:
            break
        repeats *= 4
    if se > LARGEST_SE:
        raise UntrustworthyError(
            f"{model.candidate.name}: the log evidence's standard error stayed at {se:.2f}, mostly from "
            f"subject {model.records.ids[np.argmax(variance)]}, whom the model can barely explain. Check "
            "that subject's records and the units, or remove the candidate from the analysis file."
        )
    kept = np.stack([effects[resample(w, _KEPT_DRAWS, rng), i] for i, w in enumerate(weights)], axis=1)
    scores = log_mean(log_likelihood.T)
    columns = (model.records.ids, scores, np.sqrt(variance), np.nan, "subject integral")
    loso = pd.DataFrame(dict(zip(LOSO_COLUMNS, columns, strict=True)))
    return kept, Evidence(float(scores.sum()), se, "subject integrals"), loso
