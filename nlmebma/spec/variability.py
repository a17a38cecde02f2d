"""The rows of a candidate's table that describe random effects and residual error."""

from collections.abc import Iterable, Mapping
from itertools import combinations

import numpy as np

from nlmebma.errors import InputError
from nlmebma.spec.candidate import ErrorModel, Parameter, Scale, Structure
from nlmebma.spec.correlations import correlation_names, partial_correlations
from nlmebma.spec.entries import Entry, Supply
from nlmebma.spec.names import SIGMAS
from nlmebma.spec.prior_tables import LkjTable

_SIGMA_SCALES: dict[str, Scale | None] = {"sigma_add": "natural", "sigma_prop": None, "sigma_log": "log"}


def spread_rows(
    kind: str, wanted: Iterable[str], structure: Structure, supply: Supply
) -> dict[str, Parameter]:
    """Return the omega or kappa of each wanted parameter that the structure has.

    A spread fixed at zero is no effect at all, and is left out.
    """
    scales = dict(zip(structure.parameters, structure.scales, strict=True))
    rows = {
        name: supply.require(f"{kind}_{name}", kind).spread(f"{kind}_{name}", scales[name])
        for name in wanted
        if name in scales
    }
    return {name: row for name, row in rows.items() if row.value != 0}


def error_rows(error: ErrorModel, supply: Supply) -> tuple[ErrorModel, list[Parameter]]:
    """Return an error model and its sigmas; a combined one with a part fixed at zero is the other part."""
    rows = [supply.require(name).spread(name, _SIGMA_SCALES[name]) for name in SIGMAS[error]]
    kept = [row for row in rows if row.value != 0]
    if not kept:
        raise InputError(f"with {rows[0].name} fixed at zero no sample has a density. Make it positive.")
    if len(kept) < len(rows):
        error = "additive" if kept[0].name == "sigma_add" else "proportional"
    return error, kept


def correlation_rows(
    block: tuple[str, ...], omegas: Mapping[str, Parameter], supply: Supply
) -> list[Parameter]:
    """Return a block's partial correlations: all fixed pair by pair, or all under one LKJ prior."""
    names, pairs = correlation_names(block), list(combinations(block, 2))
    entries = [_pair_entry(*pair, supply) for pair in pairs]
    given = [entry for entry in entries if entry]
    if not given:
        lkj = supply.find("correlation")
        if lkj is None or not isinstance(lkj.value, LkjTable):
            raise InputError(
                f"the correlations of {', '.join(block)} have no prior or fixed values. Under [parameters], "
                f'write correlation = {{ prior = "lkj", eta = 2 }}, or fix them, as in {names[0]} = 0.5.'
            )
        priors = [lkj.value.partial(block.index(first), len(block)) for first, _ in pairs]
        return [Parameter(name, lkj.key, prior=prior) for name, prior in zip(names, priors, strict=True)]
    if len(block) == 2 and given[0].key.startswith("corr_"):  # a lone pair may have any prior
        return [given[0].parameter(names[0], (-1.0, 1.0))]
    if missing := [name for name, entry in zip(names, entries, strict=True) if entry is None]:
        raise InputError(
            f"a block's correlations are all fixed or all estimated. Add {', '.join(missing)} (0 if there "
            f"is none), or remove {', '.join(entry.key for entry in given)}."
        )
    matrix = np.eye(len(block))
    for (first, second), entry in zip(pairs, given, strict=True):
        i, j = block.index(first), block.index(second)
        matrix[i, j] = matrix[j, i] = _fixed_correlation(entry, omegas[first], omegas[second])
    try:
        partials = partial_correlations(matrix)
    except np.linalg.LinAlgError:
        raise InputError(
            f"no distribution has these correlations of {', '.join(block)}: their matrix is not positive "
            f"definite. Check {', '.join(entry.key for entry in given)}."
        ) from None
    return [
        Parameter(name, entry.key, value=float(partial))
        for name, entry, partial in zip(names, given, partials, strict=True)
    ]


def _pair_entry(first: str, second: str, supply: Supply) -> Entry | None:
    keys = [f"{kind}_{a}_{b}" for kind in ("corr", "cov") for a, b in ((first, second), (second, first))]
    if len(present := [key for key in keys if key in supply.entries]) > 1:
        raise InputError(f"{' and '.join(present)} describe the same pair. Keep one.")
    return supply.find(*keys)


def _fixed_correlation(entry: Entry, first: Parameter, second: Parameter) -> float:
    if not isinstance(entry.value, float):
        raise InputError(
            f'{entry.place} must be a number. To estimate the block, write correlation = {{ prior = "lkj", '
            "eta = 2 } in place of its pairs."
        )
    correlation = entry.value
    if entry.key.startswith("cov_"):
        if first.value is None or second.value is None:
            raise InputError(
                f"{entry.place}: a fixed covariance needs fixed {first.name} and {second.name}. "
                "Fix the correlation instead."
            )
        correlation /= first.value * second.value
    if not abs(correlation) < 1:
        raise InputError(f"{entry.place} means a correlation of {correlation:.3g}, outside -1 to 1.")
    return correlation
