"""Which optional effects the data support, and how firmly."""

from collections.abc import Iterator

import pandas as pd

from nlmebma.averaging.families import families_of
from nlmebma.inference.results import INCLUSION_ENTRY
from nlmebma.records.refusals import counted
from nlmebma.report.checked_study import CheckedStudy
from nlmebma.report.findings.finding import Finding
from nlmebma.report.wording import joined, percent, probability, quoted

_LIKELY, _DOUBTFUL = 0.9, 0.5
_MOST_NAMED = 8
_LARGE_SHIFT = 0.2  # in an inclusion probability
_CLEAR_STAND_IN = 0.1  # by which "one or the other" must be more probable than the likelier of the two


def family_findings(study: CheckedStudy) -> Iterator[Finding]:
    """Nothing, unless the study has a family."""
    if not (families := families_of(study.ensemble)):
        return
    changed, (name, family) = study.tables["sensitivity_inclusion"], next(iter(families.items()))
    shares = changed.groupby("effect")["as_written"].first().sort_values(ascending=False, kind="stable")
    likely, doubtful = shares[shares >= _LIKELY], shares[shares.between(_DOUBTFUL, _LIKELY, "left")]
    verdict = "none is clearly in" if len(doubtful) else "none is more likely in than out"
    verdict = f"the data support {_named(likely)}" if len(likely) else verdict
    sentences = [f"Of {counted(len(shares), 'optional effect')}, {verdict}"]
    sentences += [f"More likely in than out, but in doubt: {_named(doubtful)}"] * bool(len(doubtful))
    pairs = study.tables["stand_ins"].query("model == @name and p_either > p_effect + @_CLEAR_STAND_IN")
    sentences += [
        f"{quoted(row.effect)} and {quoted(row.other)} stand in for each other: at least one is in with "
        f"probability {probability(row.p_either)}"
        for row in pairs[pairs["p_either"] > _DOUBTFUL].head(2).itertuples()
    ]
    sentences.append(f"The best single combination holds {percent(family.subsets()[1][0])} of {quoted(name)}")
    yield Finding("Covariates", " ".join(f"{each}." for each in sentences))

    top = changed.loc[(changed["probability"] - changed["as_written"]).abs().idxmax()]
    what = "prior odds" if top["entry"] == INCLUSION_ENTRY else "prior spread"
    text = (
        f"Of the optional effects, {quoted(top['effect'])} rests most on the priors: "
        f"{'halving' if top['factor'] < 1 else 'doubling'} every effect's {what} takes it from "
        f"{probability(top['as_written'])} to {probability(top['probability'])}."
    )
    large = abs(top["probability"] - top["as_written"]) > _LARGE_SHIFT
    yield Finding("Effects' priors", text, "caution" if large else "plain")


def _named(shares: pd.Series) -> str:
    return joined(
        (f"{quoted(str(name))} ({probability(share)})" for name, share in shares.items()), _MOST_NAMED
    )
