"""Each candidate as a reviewer reads it: equations, priors and estimates with their units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from markupsafe import Markup

from nlmebma.assessment.effects import shrinkage
from nlmebma.averaging.tables import scale_of
from nlmebma.report.checked_study import CheckedStudy
from nlmebma.report.tables import without_empty_columns
from nlmebma.report.typesetting import typeset
from nlmebma.report.wording import fixed, number, percent
from nlmebma.spec.candidate import Candidate, Effect, Structure
from nlmebma.spec.correlations import reported_values
from nlmebma.spec.units import Units

_UNITS = {
    **dict.fromkeys(("CL", "Q", "Q2"), "{volume}/{time}"),
    **dict.fromkeys(("V", "VP", "VP2"), "{volume}"),
    **dict.fromkeys(("LAG", "DUR", "LAG_IV", "DUR_IV"), "{time}"),
    **dict.fromkeys(("RIN", "RIN_IV"), "{amount}/{time}"),
    "KA": "1/{time}",
    "VMAX": "{amount}/{time}",
    "KM": "{amount}/{volume}",
    "MTT": "{time}",
}
_FACTORS = {
    "power": "({x} / {reference})<sup>{b}</sup>",
    "exponential": "exp({b} × {centred})",
    "linear": "(1 + {b} × {centred})",
    "categorical": "exp({b} × [{x} is {level}])",
    "maturation": "1 / (1 + ({b} / {x})<sup>{hill}</sup>)",
}
_SPREADS = {
    "additive": "{base}",
    "proportional": "{share} f",
    "combined": "√(({base})² + ({share} f)²)",
    "combined-linear": "({base} + {share} f)",
    "lognormal": "{base}",
}


@dataclass(frozen=True, eq=False)
class Description:
    """One candidate's section of the page."""

    name: str
    summary: str
    weight: float
    dynamics: list[Markup]
    equations: list[Markup]
    parameters: pd.DataFrame
    notes: tuple[str, ...]


def describe(study: CheckedStudy, name: str) -> Description:
    """Word one candidate."""
    candidate, fit = study.ensemble.candidates[name], study.ensemble.fits[name]
    units = Units(**study.provenance.units)
    errors = [
        f"{error.model} error{' with Student-t tails' if error.nu else ''}{label}"
        for label, error in candidate.errors_by_label.items()
    ]
    return Description(
        name,
        ", ".join([candidate.structure.label, *errors]),
        study.ensemble.weights.loc[name, "weight"],
        [*_dynamics(candidate.structure), *_observations(candidate, units.factor)],
        [*(_individual(candidate, each) for each in candidate.structure.parameters), *_laws(candidate)],
        _parameter_table(study, name, units),
        (*[f"Source of its fixed values: {candidate.source}"] * bool(candidate.source), *fit.notes),
    )


def _dynamics(structure: Structure) -> list[Markup]:
    lines = [typeset(equation) for equation in structure.equations]
    dosing = {"LAG": "start after LAG", "F": "are multiplied by F", "DUR": "last DUR" * structure.zero_order}
    said = [text for name, text in dosing.items() if text and name in structure.dosing]
    said += ["arrive after a gamma delay of shape NTR + 1 and mean MTT"] * structure.transit
    oral, intravenous = ("", "") if structure.source else structure.dose_into
    if oral and oral != intravenous:
        said.append(f"enter {oral}")
    lines += [Markup("extravascular doses {}").format(", ".join(said))] if said else []
    if intravenous:
        lines.append(Markup("{}doses enter {}").format("intravenous " * (oral != intravenous), intravenous))
    return lines


def _observations(candidate: Candidate, unit_factor: float) -> list[Markup]:
    """Each endpoint's prediction f, and the law of a sample around it."""
    structure, lines = candidate.structure, []
    for name, converted, error in zip(structure.outputs, structure.converted, candidate.errors, strict=True):
        factor = f"{unit_factor:g} " if converted and unit_factor != 1 else ""
        given = f"is given by {structure.file}, printed below" if structure.source else f"= {factor}{name}"
        spread = Markup(_SPREADS[error.model]).format(
            base=_sigma(candidate, error.base), share=_sigma(candidate, error.share)
        )
        log, noise = "log " * (error.model == "lognormal"), f"t({error.nu})" if error.nu else "N(0, 1)"
        law = Markup("{}DV = {}f + {} ε,&ensp;ε ~ {}").format(log, log, spread, noise)
        lines.append(Markup("f {};&ensp;{}").format(given, law))
    return lines


def _sigma(candidate: Candidate, name: str) -> Markup:
    own = Markup("σ<sub>{}</sub>").format(name.removeprefix("sigma_").replace("_", ", ", 1))
    return Markup(" × ").join([own, *(_factor(candidate, e) for e in candidate.effects if name in e.on)])


def _individual(candidate: Candidate, name: str) -> Markup:
    """A subject's value of one parameter."""
    scale = candidate.structure.scales[candidate.structure.parameters.index(name)]
    own = Markup("θ<sub>{}</sub>").format(name)
    factors = [_factor(candidate, effect) for effect in candidate.effects if name in effect.on]
    typical = Markup(" × ").join([Markup("odds({})").format(own) if scale == "logit" else own, *factors])
    varying = [letter for letter, names in (("η", candidate.random), ("κ", candidate.iov)) if name in names]
    random = Markup(" + ").join(Markup("{}<sub>{}</sub>").format(letter, name) for letter in varying)
    if random:
        typical += Markup(" + {}" if scale == "natural" else " × exp({})").format(random)
    return Markup("odds({}) = {}" if scale == "logit" else "{} = {}").format(name, typical)


def _factor(candidate: Candidate, effect: Effect) -> Markup:
    values = {row.name: row.name if row.value is None else f"{row.value:g}" for row in candidate.parameters}
    x = effect.covariate if effect.covariate.isidentifier() else f"({effect.covariate})"
    reference = effect.reference if isinstance(effect.reference, str) else f"{effect.reference:g}"
    return (
        Markup("⟨{}⟩" if effect in candidate.optional_effects else "{}")
        .format(Markup(_FACTORS[effect.form]))
        .format(
            x=x,
            reference=reference,
            centred=f"({x} − {reference})" if effect.reference else x,
            level=effect.level,
            b=values[effect.coefficients[0]],
            hill=values[effect.coefficients[-1]],
        )
    )


def _laws(candidate: Candidate) -> list[Markup]:
    laws = [Markup("η ~ N(0, omega²) per subject")] if candidate.random else []
    laws += [Markup("the η of {} are correlated").format(", ".join(block)) for block in candidate.correlated]
    laws += [Markup("a factor in ⟨ ⟩ is optional, and is 1 where it is out")] if candidate.optional else []
    return laws + ([Markup("κ ~ N(0, kappa²) per occasion")] if candidate.iov else [])


def _parameter_table(study: CheckedStudy, model: str, units: Units) -> pd.DataFrame:
    candidate = study.ensemble.candidates[model]
    table = study.tables["parameters"]
    estimates = table[table["model"] == model].set_index("parameter")
    fixed_values = reported_values(candidate, study.ensemble.fits[model].posterior.values[0])
    lines = []
    optional = candidate.optional_rows
    own_units = [each.unit for records in study.data_sets.values() for each in records.endpoints]
    for row, value in zip(candidate.parameters, fixed_values, strict=True):
        scale = scale_of(candidate, row.name)
        line = {
            "Parameter": row.name,
            "Meaning": ", ".join(filter(None, [scale, _unit(candidate, row.name, units, own_units)])),
        }
        if row.name in optional:
            line |= {"Meaning": "coefficient, if it is in", "Prior": str(row.prior or f"{row.value:g}")}
        elif row.prior is None:
            line |= {"Prior": "fixed", "Median": f"{value:.4g}", "CV": _cv(scale, value)}
        else:
            own = estimates.loc[row.name]
            line |= {
                "Prior": str(row.prior),
                "Median": number(own["q50"]),
                "95% interval": f"{number(own['q2.5'])} to {number(own['q97.5'])}",
                "CV": _cv(scale, own["q50"]),
                "ESS": fixed(min(own["ess_bulk"], own["ess_tail"]), 0),
                "R-hat": fixed(own["rhat"], 3),
            }
        if (target := row.name.removeprefix("omega_")) != row.name and study.ensemble.train is not None:
            line["Shrinkage"] = percent(shrinkage(study.ensemble, model, target))
        lines.append(line)
    columns = ["Parameter", "Meaning", "Prior", "Median", "95% interval", "CV", "Shrinkage", "ESS", "R-hat"]
    table = pd.DataFrame(lines, columns=columns, dtype=object).fillna("")
    return (
        without_empty_columns(table)
        if candidate.estimated
        else without_empty_columns(table.drop(columns="Prior")).rename(columns={"Median": "Fixed at"})
    )


def _cv(scale: str, sd: float) -> str:
    if scale == "SD on the log scale":
        return percent(float(np.sqrt(np.expm1(min(sd**2, 700)))))
    return percent(sd) if scale == "SD as a fraction" else ""


def _unit(candidate: Candidate, name: str, units: Units, own_units: list[str | None]) -> str:
    """Empty unless the analysis gives every unit involved, and the parameter's meaning is ours to know."""
    for error, own in zip(candidate.errors, own_units or [None], strict=False):
        if name == error.base and error.model != "lognormal":
            return own or units.concentration or ""
    if name not in candidate.structure.built_in:
        return ""
    known = units.model_dump(exclude_none=True) | ({"volume": units.volume} if units.volume else {})
    try:
        return _UNITS[name].format(**known)
    except KeyError:
        return ""
