"""Candidates that have no finite evidence on these data, which no amount of sampling would mend."""

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.errors import InputError, UntrustworthyError
from nlmebma.inference.likelihood import LOG_ZERO, StudyLikelihood
from nlmebma.inference.search import Regions
from nlmebma.records.refusals import rows_text

#: A residual SD under this share of its prior's median is below the rounding of any measurement.
_COLLAPSED = 1e-12


def refuse_impossible(likelihood: StudyLikelihood, regions: Regions) -> None:
    """Where the likelihood is zero, or infinite, at the best place found."""
    model = likelihood.model
    terms = likelihood.settle(regions.scores[:1], regions.memos[:1])[0][0]
    if impossible := [str(model.records.ids[i]) for i in np.flatnonzero(terms < LOG_ZERO / 10)]:
        if model.complaint:
            raise InputError(
                f"{model.candidate.name}: its structure could not be evaluated.\n{model.complaint}"
            )
        cause = (
            "A lag beyond a sample's time predicts zero, which needs an error model with an additive part."
        )
        if model.records.events["SS"].any() and not model.candidate.structure.has_gradients:
            cause = f"An SS dose has no steady state if it is more than can be eliminated in its II. {cause}"
        raise UntrustworthyError(
            f"{model.candidate.name}: no parameters were found that can explain the samples of subject "
            f"{', '.join(impossible[:10])}. Check the units and the priors. {cause}"
        )
    refuse_unbounded(likelihood, likelihood.space.values(regions.scores[:1]))


def refuse_unbounded(likelihood: StudyLikelihood, values: Floats) -> None:
    """A sample of exactly 0 that is predicted as 0 gets any density at all, as the additive SD shrinks."""
    model, names = likelihood.model, likelihood.model.candidate.parameter_names
    medians = likelihood.space.values(np.zeros(likelihood.space.size))
    events = model.records.events
    zeros = events["row"][model.records.is_observation & (events["DV"] == 0) & (events["CENS"] == 0)]
    for name in (error.base for error in model.candidate.errors if error.base and len(zeros)):
        if values[:, names.index(name)].min() < _COLLAPSED * medians[names.index(name)]:
            raise UntrustworthyError(
                f"{model.candidate.name}: its evidence is infinite, because {name} can shrink to nothing "
                f"on the samples that are exactly 0 ({model.records.source}, {rows_text(zeros)}). If they "
                "were below the limit of quantification, give lloq under [data]. Or leave them out with "
                f'observations = "DV != 0", or give {name} a prior with a lower bound.'
            )
