"""What the weights rest on: parameter priors, model priors, the candidate set and single subjects."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from nlmebma.arrays import Floats
from nlmebma.averaging.ensemble import Ensemble, held_out
from nlmebma.stats.weights import log_weights


def to_parameter_priors(ensemble: Ensemble) -> pd.DataFrame:
    """The weights with each entry's prior spread halved and doubled, in all its candidates at once.

    The entry that moves the most weight comes first. Where an evidence could not be estimated, that
    scenario's weights are empty.
    """
    changed = {
        (row.entry, row.spread, name): (row.log_evidence, row.se, row.method)
        for name, fit in ensemble.fits.items()
        for row in fit.prior_sensitivity.itertuples()
    }
    scenarios = pd.DataFrame(sorted({key[:2] for key in changed}), columns=["entry", "spread"])
    cells = pd.DataFrame(
        [
            changed.get((entry, spread, name), (fit.evidence.log_evidence, fit.evidence.se, "unchanged"))
            for entry, spread in scenarios.itertuples(index=False)
            for name, fit in ensemble.fits.items()
        ],
        columns=["log_evidence", "log_evidence_se", "method"],
    )
    log_evidence = cells["log_evidence"].to_numpy(dtype=float).reshape(-1, len(ensemble.fits))
    table = _reweighted(ensemble, scenarios, log_evidence).join(cells)
    table["largest"] = table.groupby("entry")["weight_moved"].transform("max")
    table = table.sort_values("largest", ascending=False, kind="stable", ignore_index=True)
    return table.drop(columns="largest")


def to_model_priors(ensemble: Ensemble) -> pd.DataFrame:
    """For each rival, the prior odds of rival to leader at which it would overtake; nearest first."""
    leader = ensemble.weights.loc[ensemble.best]
    rivals = ensemble.weights.drop(index=ensemble.best)
    log_bayes_factor = leader["log_evidence"] - rivals["log_evidence"]
    prior_odds = rivals["prior_probability"] / leader["prior_probability"]
    with np.errstate(over="ignore"):
        tipping_odds = np.exp(log_bayes_factor)
    table = pd.DataFrame(
        {
            "leader": ensemble.best,
            "log_bayes_factor": log_bayes_factor,
            "log_bayes_factor_se": np.hypot(leader["log_evidence_se"], rivals["log_evidence_se"]),
            "prior_odds": prior_odds,
            "tipping_prior_odds": tipping_odds,
        }
    )
    return table.iloc[np.argsort(log_bayes_factor - log_weights(prior_odds), kind="stable")].reset_index()


def to_candidates(ensemble: Ensemble) -> pd.DataFrame:
    """The weights with each candidate left out."""
    left_out, log_evidence = _without_each_candidate(ensemble)
    return _reweighted(ensemble, pd.DataFrame({"left_out": left_out}), log_evidence)


def weights_without_each(ensemble: Ensemble) -> pd.DataFrame:
    """The same weights as a matrix: a row for each candidate left out, a column for each model."""
    left_out, log_evidence = _without_each_candidate(ensemble)
    return pd.DataFrame(_weights(ensemble, log_evidence), index=left_out, columns=ensemble.weights.index)


def _without_each_candidate(ensemble: Ensemble) -> tuple[pd.Index, Floats]:
    dropped = np.eye(len(ensemble.weights), dtype=bool)
    some_remain = (np.isfinite(ensemble.log_joint) & ~dropped).any(axis=1)
    log_evidence = np.where(dropped, -np.inf, ensemble.weights["log_evidence"].to_numpy())
    return ensemble.weights.index[some_remain], log_evidence[some_remain]


def to_subjects(ensemble: Ensemble) -> pd.DataFrame:
    """The weights without each training subject, by p(others) = p(all) / p(subject | others).

    A subject whose `leader_changes` decides the result alone.
    """
    loso = ensemble.fits[ensemble.best].loso
    ids = [] if loso.empty else loso["ID"].tolist()
    elpd = held_out(ensemble.fits) if ids else np.empty((0, len(ensemble.fits)))
    with np.errstate(invalid="ignore"):
        log_evidence = ensemble.weights["log_evidence"].to_numpy() - elpd
    table = _reweighted(ensemble, pd.DataFrame({"ID": ids}), log_evidence)
    return table.assign(log_evidence=log_evidence.ravel())


def _weights(ensemble: Ensemble, log_evidence: Floats) -> Floats:
    return softmax(log_evidence + log_weights(ensemble.weights["prior_probability"]), axis=1)


def _reweighted(ensemble: Ensemble, scenarios: pd.DataFrame, log_evidence: Floats) -> pd.DataFrame:
    """A line per scenario and model, from (scenario, model) log evidences."""
    models = ensemble.weights.index
    weights = _weights(ensemble, log_evidence)
    change = weights - ensemble.weights["weight"].to_numpy()
    leader = pd.Series(models[weights.argmax(axis=1)]).where(np.isfinite(weights).all(axis=1))
    scenarios = scenarios.assign(
        weight_moved=np.abs(change).sum(axis=1) / 2,
        leader=leader,
        leader_changes=leader.notna() & (leader != ensemble.best),
    )
    table = scenarios.loc[scenarios.index.repeat(len(models))].reset_index(drop=True)
    at = len(scenarios.columns) - 3
    table.insert(at, "model", np.tile(models, len(scenarios)))
    table.insert(at + 1, "weight", weights.ravel())
    table.insert(at + 2, "weight_change", change.ravel())
    return table
