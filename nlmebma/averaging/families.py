"""What the families say about their optional effects: which are in, in what company, and how large."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nlmebma.arrays import Flags, Floats
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.inference.results import Posterior
from nlmebma.spec.candidate import Candidate

_MOST_COMBINATIONS = 512
#: Two effects stand in for each other when their presences correlate below this, beyond Monte Carlo error.
_STANDING_IN = -0.15
_SUMMARY = ("mean", "q2.5", "q50", "q97.5")


@dataclass(frozen=True, eq=False)
class Family:
    """One fitted family, without the optional effects that its structure has no parameter for."""

    candidate: Candidate
    posterior: Posterior
    weight: float
    prior: pd.Series  # each effect's probability of being in
    inclusion: pd.DataFrame  # probability and se, indexed by entry, spread and effect
    included: Flags  # (draws, effects)

    @property
    def effects(self) -> list[str]:
        return list(self.prior.index)

    @property
    def ess(self) -> float:
        """Of the subsets, which are drawn more often than the other parameters."""
        probability, se = self.under()[["probability", "se"]].to_numpy().T
        return max(probability @ (1 - probability) / (se @ se), self.posterior.diagnostics["ess_bulk"].min())

    def under(self, entry: str = "", spread: float = 1.0) -> pd.DataFrame:
        """The effects' probabilities under a changed prior, or as written if the family has no such prior."""
        key = (entry, spread) if entry in self.inclusion.index else ("", 1.0)
        return self.inclusion.xs(key).loc[self.effects]

    def subsets(self) -> tuple[Flags, Floats]:
        """The subsets that were drawn, and their shares; most probable first."""
        subsets, counts = np.unique(self.included, axis=0, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return subsets[order], counts[order] / len(self.included)


def families_of(ensemble: Ensemble) -> dict[str, Family]:
    """Most probable first."""
    families = {}
    for name in ensemble.ranked:
        candidate, fit = ensemble.candidates[name], ensemble.fits[name]
        if candidate.optional and fit.inclusion is not None and fit.posterior.included is not None:
            acts = np.isin(candidate.optional.names, [effect.name for effect in candidate.effects])
            prior = pd.Series(candidate.optional.inclusion, index=candidate.optional.names)[acts]
            inclusion = fit.inclusion.set_index(["entry", "spread", "effect"]).sort_index()
            weight, included = ensemble.weights.loc[name, "weight"], fit.posterior.included[:, acts]
            families[name] = Family(candidate, fit.posterior, weight, prior, inclusion, included)
    return families


def combinations(ensemble: Ensemble) -> pd.DataFrame:
    """The most probable subsets. `weight` is among all candidates, and `weight_in_family` within its own."""
    rows = []
    for name, family in families_of(ensemble).items():
        weight_se = family.weight * (1 - family.weight) * ensemble.weights.loc[name, "log_evidence_se"]
        for subset, share in zip(*(part[:_MOST_COMBINATIONS] for part in family.subsets()), strict=True):
            se = np.hypot(family.weight * np.sqrt(share * (1 - share) / family.ess), share * weight_se)
            effects = " + ".join(family.prior.index[subset])
            rows.append((name, effects, family.weight * share, se, share))
    table = pd.DataFrame(rows, columns=["model", "effects", "weight", "se", "weight_in_family"])
    return table.nlargest(_MOST_COMBINATIONS, "weight").reset_index(drop=True)


def effect_sizes(ensemble: Ensemble) -> pd.DataFrame:
    """Each optional coefficient over all of a family's subsets, and over those that have it."""
    columns = ["model", "effect", "coefficient", "probability", *_SUMMARY]
    columns += [f"{name}_if_in" for name in (*_SUMMARY, "ess")]
    rows = [(name, *row) for name, family in families_of(ensemble).items() for row in _sizes(family)]
    return pd.DataFrame(rows, columns=columns)


def _sizes(family: Family) -> Iterator[tuple[object, ...]]:
    probability = family.under()["probability"]
    for effect in family.candidate.optional_effects:
        is_in = family.included[:, family.effects.index(effect.name)]
        for name in effect.coefficients:
            draws = family.posterior.draws[name].ravel()
            averaged = draws[:0] if effect.form == "maturation" else draws  # no curve is an average of curves
            summaries = *_summary(averaged), *_summary(draws[is_in])
            yield effect.name, name, probability[effect.name], *summaries, round(family.ess * is_in.mean())


def _summary(draws: Floats) -> list[float]:
    return [draws.mean(), *np.quantile(draws, [0.025, 0.5, 0.975])] if len(draws) else [np.nan] * 4


def stand_ins(ensemble: Ensemble) -> pd.DataFrame:
    """Pairs of effects of which one tends to be in when the other is out, the clearest first."""
    rows = []
    for name, family in families_of(ensemble).items():
        x = family.included.astype(float)
        alone, both = x.mean(axis=0), x.T @ x / len(x)
        spread = np.sqrt(alone * (1 - alone)) + 1 / np.sqrt(len(x))  # a few draws make no correlation
        correlation = (both - np.outer(alone, alone)) / np.outer(spread, spread)
        found = np.argwhere(np.triu(correlation < min(_STANDING_IN, -4 / np.sqrt(family.ess))))
        for pair in sorted(found, key=lambda pair: correlation[*pair]):
            a, b = sorted(pair, key=lambda k: -alone[k])
            shares = alone[a], alone[b], alone[a] + alone[b] - both[a, b], both[a, b]
            rows.append((name, family.effects[a], family.effects[b], *shares, correlation[a, b]))
    columns = ["model", "effect", "other", "p_effect", "p_other", "p_either", "p_both", "correlation"]
    return pd.DataFrame(rows, columns=columns).astype(
        dict.fromkeys(columns[3:], float)
    )  # even if it is empty
