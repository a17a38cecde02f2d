"""A family's optional effects."""

import numpy as np
from scipy.special import expit

from nlmebma.arrays import Floats
from nlmebma.averaging.families import Family, families_of
from nlmebma.errors import InputError
from nlmebma.inference.results import COEFFICIENTS_ENTRY, INCLUSION_ENTRY
from nlmebma.model.stan_data import effect_design
from nlmebma.records.records import Records
from nlmebma.report.charts.chart import Axis, Chart, Panel, rows_axis
from nlmebma.report.charts.layers import BLUE, INK, MUTED, ORANGE, PALE, boxes, points, rule, segments
from nlmebma.report.figures.shared import ROW, NothingToPlotError, Source, ensemble_of, training_records
from nlmebma.spec.candidate import Effect

MOST_EFFECTS = 24


def optional_effects(source: Source, model: str | None = None) -> Chart:
    """The most probable effects of a family, by default the leading one: their probabilities and sizes."""
    if not (families := families_of(ensemble_of(source))):
        raise NothingToPlotError("The study has no family of optional effects.")
    if model is not None and model not in families:
        raise InputError(f"There is no family {model!r}. Choose from {', '.join(families)}.")
    family, train = families[model or next(iter(families))], training_records(source)
    ranked = family.under().sort_values("probability", ascending=False, kind="stable")
    terms = [term for name in ranked.index for term in family.candidate.effects if term.name == name][
        :MOST_EFFECTS
    ]
    names, rows = [term.name for term in terms], np.arange(len(terms))
    labels = [term.coefficients[0] if term.form == "categorical" else term.name for term in terms]
    table = ranked.loc[names]
    share, reach = table["probability"], 1.96 * table["se"]
    changed = [
        family.under(entry, factor)["probability"][names]
        for entry in (INCLUSION_ENTRY, COEFFICIENTS_ENTRY)
        for factor in (0.5, 2.0)
    ]
    ends = np.min([share, *changed], axis=0), np.max([share, *changed], axis=0)
    probabilities = [
        boxes((0, share), (rows - 0.35, rows + 0.35), PALE, label="posterior"),
        segments(ends, (rows, rows), ORANGE, size=1.2, label="under other priors"),
        segments((share - reach, share + reach), (rows, rows), INK, size=2.5, label="95% Monte Carlo range"),
        points(family.prior[names], rows, MUTED, size=7, hollow=True, label="prior"),
    ]
    low, middle, high, averaged = np.transpose([_sizes(family, term, train) for term in terms])
    sizes = [
        rule(x=1),
        segments((low, high), (rows, rows), BLUE),
        points(middle, rows, BLUE, size=6, label="if it is in, with 95% interval"),
        points(averaged, rows, INK, size=6, marker="D", hollow=True, label="averaged"),
    ]
    panels = [
        Panel(
            "",
            Axis("Probability of being in", limits=(-0.02, 1.02), grid=True),
            rows_axis(labels),
            probabilities,
        ),
        Panel("", Axis("Multiplier across the covariate's range", log=True), rows_axis(labels), sizes),
    ]
    hidden = len(family.effects) - len(set(names))
    note = f"{hidden} less probable effects are not shown." if hidden else ""
    return Chart(panels, 2, max(0.75 * len(names), 3) * ROW, note)


def _sizes(family: Family, term: Effect, train: Records) -> Floats:
    """The multiplier's 2.5%, 50% and 97.5% points if it is in, and its geometric mean over all subsets."""
    x = effect_design(term, train)
    ends = np.quantile(x, [0.05, 0.95], method="nearest")
    ends = (ends if np.ptp(ends) else np.array([x.min(), x.max()]))[:, None]
    first, last = (family.posterior.draws[term.coefficients[k]].ravel() for k in (0, -1))
    with np.errstate(divide="ignore"):
        if term.form == "maturation":
            multipliers = expit(last * (ends - np.log(first)))
        else:
            multipliers = np.abs(1 + first * ends) if term.form == "linear" else np.exp(first * ends)
    ratios = multipliers[1] / multipliers[0]
    if_in = ratios[family.included[:, family.effects.index(term.name)]]
    quantiles = np.quantile(if_in, [0.025, 0.5, 0.975]) if len(if_in) else np.full(3, np.nan)
    return np.append(quantiles, np.exp(np.log(ratios).mean()))
