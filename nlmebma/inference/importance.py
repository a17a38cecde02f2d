"""The second route: adaptive importance sampling gives the posterior and the evidence together."""

from collections.abc import Callable

import numpy as np

from nlmebma.errors import UntrustworthyError
from nlmebma.inference.adaptive import Adaptation, worst_coordinate
from nlmebma.inference.change import Change
from nlmebma.inference.diagnostics import as_posterior, shortfall
from nlmebma.inference.integral import Integral
from nlmebma.inference.results import Evidence, Posterior
from nlmebma.inference.sample import LARGEST_SE, Sample
from nlmebma.inference.tuning import TUNING_DRAWS, tune
from nlmebma.stats.proposals import StudentMixture
from nlmebma.stats.psis import normalise, resample

#: The most population draws that one candidate may spend before it is refused.
BUDGET = 150_000
_KEPT_DRAWS = 4000
_NEEDED_ESS = 1.1 / LARGEST_SE**2


def importance_route(
    integral: Integral, start: StudentMixture, rng: np.random.Generator, report: Callable[[float], None]
) -> tuple[Posterior, Evidence, Sample, Integral]:
    """Also return the weighted draws, and the integral as it was tuned for them."""
    candidate, space = integral.model.candidate, integral.space
    adaptation = Adaptation(
        tune(integral, start.draw(TUNING_DRAWS, rng), rng), Change(), start, BUDGET, rng, report
    )
    adaptation.explore(40 * space.size + 100)
    adaptation.retune()
    estimate = adaptation.estimate(_NEEDED_ESS, LARGEST_SE)

    kept = resample(normalise(estimate.log_weights), _KEPT_DRAWS, rng)
    sample = estimate.sample
    values = space.values(sample.scores[kept])
    posterior = as_posterior(candidate, "importance", values, sample.effects[kept], most_ess=estimate.ess)
    problem = shortfall(posterior)
    if estimate.se > LARGEST_SE:
        problem = f"the log evidence's standard error is {estimate.se:.2f}"
    elif not estimate.is_settled(LARGEST_SE**-2):
        problem = f"Pareto k of the weights is {estimate.tail.pareto_k:.2f}"
    if problem:
        name = space.names[worst_coordinate(estimate)]
        raise UntrustworthyError(
            f"{candidate.name}: after {adaptation.spent:,} importance draws, {problem}. The posterior is "
            f"hardest to follow in {name}. Give {name} a narrower prior or a fixed value, drop a random "
            "effect that the data cannot inform, or remove the candidate from the analysis file."
        )
    return posterior, Evidence(estimate.log_evidence, estimate.se, "importance"), sample, adaptation.integral
