"""Evidence, leave-one-out and prior sensitivity against known answers and real refits.

python -m benchmarks.accuracy default|light|precise|left_out|inner|sensitivity [CASE:MODEL ...]
"""

import sys
from dataclasses import replace
from unittest import mock

import numpy as np

from benchmarks.known import EVIDENCE, fit_case, worst_median
from nlmebma.inference.goals import Goal
from nlmebma.subjects import tuning

SEEDS = range(1, 6)
SPREADS = []  # each candidate's variance over seeds, relative to its stated error


def evidence_only(goal):
    return replace(goal, variant_se=np.inf)


def over_seeds(name, model, goal):
    known = EVIDENCE.loc[name, model]
    fits = [fit_case(name, model, seed, goal=evidence_only(goal)) for seed in SEEDS]
    errors, se = np.array(
        [(fit.evidence.log_evidence - known.log_evidence, fit.evidence.se) for fit in fits]
    ).T
    SPREADS.append(errors.var(ddof=1) / np.mean(se**2))
    ess = min(fit.posterior.diagnostics[["ess_bulk", "ess_tail"]].min(axis=None) for fit in fits)
    seconds = np.mean(
        [fit.timings.query("stage not in ('loso', 'sensitivity')").cpu_seconds.sum() for fit in fits]
    )
    print(
        f"| {name} {model} | {'/'.join({fit.posterior.route for fit in fits})} |",
        f"{errors.min():+.2f} to {errors.max():+.2f} | {se.mean():.3f} |",
        f"{np.max(np.abs(errors) / np.hypot(se, known.error)):.1f} | {ess:.0f} |",
        f"{max(worst_median(name, model, fit) for fit in fits):.2f} | {seconds:.1f} |",
        flush=True,
    )
    if (name, model) == ("warfarin", "two"):
        print("P(VP > 13.2):", [round(np.mean(fit.posterior.draws["VP"] > 13.2).item(), 2) for fit in fits])


def default(name, model):
    over_seeds(name, model, Goal.full(0))


def light(name, model):
    over_seeds(name, model, Goal.light())


def precise(name, model):
    over_seeds(name, model, Goal.full(0, precision=0.02))


def left_out(name, model):
    known = EVIDENCE.elpd_loso[name, model]
    fits = [fit_case(name, model, seed) for seed in SEEDS]
    print(name, model, *(f"{fit.loso.elpd.sum() - known:+.2f} ({fit.loso_total_se:.2f})" for fit in fits))


def inner(name, model):
    """A standard error cannot see bias from the inner sample, so quadruple it."""
    allocate = tuning.allocate
    usual = fit_case(name, model, 1)
    with mock.patch.object(tuning, "allocate", lambda *given: 4 * allocate(*given)):
        larger = fit_case(name, model, 1)
    print(
        f"{name}:{model}: evidence moves {larger.evidence.log_evidence - usual.evidence.log_evidence:+.3f}",
        f"(se {np.hypot(larger.evidence.se, usual.evidence.se):.3f}),",
        f"leave-one-out {larger.loso.elpd.sum() - usual.loso.elpd.sum():+.3f}",
        f"(se {np.hypot(larger.loso_total_se, usual.loso_total_se):.3f})",
        flush=True,
    )


def sensitivity(name, model):
    """Refit for real under the three changes that moved the evidence most, and those of weak parameters."""
    fit = fit_case(name, model, 1)
    table = fit.prior_sensitivity
    largest = (table.log_evidence - fit.evidence.log_evidence).abs().nlargest(3).index
    weak = table.index[table.entry.isin(["Q", "VP", "omega"]) & (table.spread == 2)]
    for row in table.loc[largest.union(weak)].itertuples():
        goal = evidence_only(Goal.full(0))
        refit = fit_case(name, model, 2, {row.entry: row.spread}, goal).evidence.log_evidence
        print(
            f"{name}:{model}: {row.entry} × {row.spread} ({row.method}) shifts the evidence by",
            f"{row.log_evidence - fit.evidence.log_evidence:+.2f}, which is {row.log_evidence - refit:+.3f}",
            f"from a refit (se {np.hypot(row.se, 0.05):.2f})",
            flush=True,
        )


CHECKS = {
    **{check: list(EVIDENCE.index) for check in (default, light, precise)},
    left_out: list(EVIDENCE.dropna().index),
    inner: [("theophylline", "one"), ("warfarin", "one"), ("infusion120", "one"), ("phenobarbital", "two")],
    sensitivity: [
        ("theophylline", "one"),
        *((name, "two") for name in ("theophylline", "warfarin", "phenobarbital")),
    ],
}

if __name__ == "__main__":
    check = {function.__name__: function for function in CHECKS}[sys.argv[1]]
    for case in [argument.split(":") for argument in sys.argv[2:]] or CHECKS[check]:
        check(*case)
    if SPREADS:
        print(f"Spread over stated error, pooled: {np.sqrt(np.mean(SPREADS)):.2f}")
