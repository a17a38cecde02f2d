"""Tables of each candidate's distribution and the average's, with their Monte Carlo errors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from nlmebma.arrays import Flags, Floats
from nlmebma.prediction.weighing import Weighing
from nlmebma.stats.components import Draws
from nlmebma.stats.mixture import Mixture

AVERAGE = "average"
QUANTILES = {"q2.5": 0.025, "q50": 0.5, "q97.5": 0.975}
_P = np.array(list(QUANTILES.values()))[:, None]

_INDISTINCT = np.log(3)  # a Bayes factor below this is no evidence worth the name
_LIVE = 0.05  # the weight, relative to the leader's, from which a candidate can matter
_DIVERGENT = 0.25  # a difference in medians, as a share of the larger

#: Columns as (candidates + 1, rows) arrays; the last line is the average's.
Columns = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Result:
    """A table, with what its reader should know."""

    table: pd.DataFrame
    notes: tuple[str, ...]

    def summary(self) -> pd.DataFrame:
        """A copy of the table."""
        return self.table.copy()

    def _repr_html_(self) -> str:
        return str(self.table._repr_html_())


def summarise(mixture: Mixture, weighing: Weighing, above: Mapping[str, float]) -> Columns:
    """Moments, quantiles and tail probabilities, then their Monte Carlo standard errors."""
    parts, weights = mixture.components, weighing.weights
    means, variances = map(np.array, zip(*(part.moments() for part in parts), strict=True))
    between = np.vstack(
        [*(0 * mean + part.between for mean, part in zip(means, parts, strict=True)), mixture.var_between()]
    )
    within = np.vstack([variances - between[:-1], mixture.var_within()])
    columns = {
        "weight": np.vstack([weights, np.ones(weights.shape[1])]),
        "mean": np.vstack([means, mixture.mean()]),
        "sd": np.sqrt(within + between),
        "var_within": within,
        "var_between": between,
    }
    quantiles = np.stack([*(part.quantile(_P) for part in parts), mixture.quantile(_P)], axis=1)
    columns |= dict(zip(QUANTILES, quantiles, strict=True))
    # Conditioned draws are evenly spread, so they can be worth more than their pool's effective size.
    most = np.where(weighing.samples_used > 0, len(next(iter(_values(mixture)))), weighing.ess)
    ess = np.minimum(most, worth := weighing.worth(_values(mixture)))
    errors = {"mean": with_average(means, variances / worth + weighing.mean_error**2, weighing)[1]}
    errors |= dict(zip(QUANTILES, _quantile_errors(mixture, weighing, quantiles), strict=True))
    for label, threshold in above.items():
        shares = np.array([part.sf(np.array(threshold)) for part in parts])
        worth = _share_worth(mixture, weighing, np.full(means.shape, threshold))
        columns[f"p_above_{label}"], errors[f"p_above_{label}"] = probability(shares, weighing, worth)
    errors["weight"] = np.vstack([_weight_errors(weights, weighing.se), np.zeros(weights.shape[1])])
    columns["ess"] = np.vstack([ess, 1 / np.sum(weights**2 / ess, axis=0)]).round()
    return columns | {f"mcse_{name}": error for name, error in errors.items()}


def with_average(estimates: Floats, variances: Floats, weighing: Weighing) -> tuple[Floats, Floats]:
    """Append the weighted average to (candidates, rows) estimates; its error includes the weights' own."""
    weights = weighing.weights
    present = weights > 0
    average = np.sum(weights * np.where(present, estimates, 0), axis=0)
    each = variances + ((estimates - average) * weighing.se) ** 2
    variance = np.sum(weights**2 * np.where(present, each, 0), axis=0)
    return np.vstack([estimates, average]), np.sqrt(np.vstack([variances, variance]))


def probability(shares: Floats, weighing: Weighing, worth: Floats) -> tuple[Floats, Floats]:
    """`with_average` for shares of draws that are each `worth` so many independent ones."""
    estimates, errors = with_average(shares, shares * (1 - shares) / worth, weighing)
    return np.minimum(estimates, 1), errors


def _weight_errors(weights: Floats, se: Floats) -> Floats:
    pulls = (weights * se) ** 2
    return weights * np.sqrt(((1 - weights) * se) ** 2 + np.maximum(pulls.sum(axis=0) - pulls, 0))


def _values(mixture: Mixture) -> Iterable[Floats]:
    return (part.values for part in mixture.components if isinstance(part, Draws))


def _share_worth(mixture: Mixture, weighing: Weighing, limits: Floats) -> Floats:
    """What the draws are worth for their shares above (candidates, rows) limits."""
    return weighing.worth(values > own for values, own in zip(_values(mixture), limits, strict=True))


def _quantile_errors(mixture: Mixture, weighing: Weighing, quantiles: Floats) -> Floats:
    """Half the distance between the quantiles one standard error of probability to either side."""
    shares = np.stack([part.locate(quantiles[:, -1])[0] for part in mixture.components], axis=1)
    overshoot = np.sum(weighing.weights * shares, axis=1) - _P  # a draw with many repeats
    shares = np.clip(shares - overshoot[:, None], 0, 1)
    worth = np.array([_share_worth(mixture, weighing, own[:-1]) for own in quantiles])
    reaches = [np.sqrt(_P * (1 - _P) / own) for own in worth.swapaxes(0, 1)]
    reaches.append(np.array([probability(p, weighing, n)[1][-1] for p, n in zip(shares, worth, strict=True)]))
    errors = []
    for part, reach in zip([*mixture.components, mixture], reaches, strict=True):
        low, high = part.quantile(np.clip([_P - reach, _P + reach], 0, 1))
        errors.append(np.subtract(high, low, out=np.zeros_like(low), where=high > low) / 2)
    shared = np.vstack([weighing.mean_error, np.linalg.norm(weighing.weights * weighing.mean_error, axis=0)])
    return np.hypot(np.stack(errors, axis=1), shared)


def flags(columns: Columns, weighing: Weighing, unexplained: Flags) -> Columns:
    """The columns that qualify a summary's rows."""
    per_row = {
        "samples_used": weighing.samples_used,
        "unexplained": unexplained,
        "rests_on_priors": _rests_on_priors(columns, weighing),
    }
    return {name: np.broadcast_to(flag, columns["q50"].shape) for name, flag in per_row.items()}


def _rests_on_priors(columns: Columns, weighing: Weighing) -> Flags:
    """Rows where candidates that the data cannot tell from the leading one predict something else.

    Their medians must differ by a quarter, and by more than their pooled SD.
    """
    median, sd = columns["q50"][:-1], (columns["q97.5"][:-1] - columns["q2.5"][:-1]) / 3.92
    weights, evidence = weighing.weights, weighing.log_evidence
    leader = weights.argmax(axis=0), np.arange(weights.shape[1])
    rivals = (np.abs(evidence - evidence[leader]) < _INDISTINCT) & (weights > _LIVE * weights[leader])
    size = np.maximum(np.abs(median), np.abs(median[leader]))
    apart = np.abs(median - median[leader]) > np.maximum(_DIVERGENT * size, np.hypot(sd, sd[leader]) / 2**0.5)
    return np.asarray((rivals & apart).any(axis=0))


def without_each(mixture: Mixture, log_weights: Floats) -> Columns:
    """The average with each candidate left out in turn, and then with none."""
    count = len(log_weights)
    left = np.where(np.eye(count, count + 1, dtype=bool)[:, :, None], -np.inf, log_weights[:, None])
    nothing_left = np.isneginf(left).all(axis=0)
    weights = softmax(np.where(nothing_left, 0, left), axis=0)
    reduced = Mixture(mixture.components, weights)
    columns = {"mean": reduced.mean(), "sd": np.sqrt(reduced.var())}
    columns |= dict(zip(QUANTILES, reduced.quantile(_P[:, None]), strict=True))
    return {name: np.where(nothing_left, np.nan, column) for name, column in columns.items()}


def table(keys: pd.DataFrame, label: str, names: list[str], columns: Columns) -> pd.DataFrame:
    """One line for each of `keys`' rows and each of `names`."""
    repeated = keys.take(np.repeat(np.arange(len(keys)), len(names))).reset_index(drop=True)
    own = {label: np.tile(np.array(names, dtype=object), len(keys))}
    return pd.concat([repeated, pd.DataFrame(own | {k: v.T.ravel() for k, v in columns.items()})], axis=1)
