"""Whether a candidate can be fitted to some records, or can predict them."""

from collections.abc import Iterable

import numpy as np

from nlmebma.arrays import Floats
from nlmebma.records.cells import refuse_missing_codes
from nlmebma.records.names import ENDPOINTS
from nlmebma.records.records import Records
from nlmebma.records.refusals import Place, labels, listed
from nlmebma.records.scoring import check_scorable
from nlmebma.records.structure_checks import check_structure
from nlmebma.spec.candidate import DOSING_PARAMETERS, Candidate, Effect
from nlmebma.spec.expressions import columns_of, find_column, folded, tested_for_negatives
from nlmebma.spec.names import SWITCHES


def check_predict(candidate: Candidate, records: Records, train: Records | None) -> None:
    """Refuse records that a candidate cannot predict. Any observations left in them must be scorable."""
    check_design(candidate, records, train)
    check_scorable([candidate], records)


def check_design(candidate: Candidate, records: Records, train: Records | None) -> None:
    """Refuse doses, covariates and occasions that a candidate cannot take, whatever was observed."""
    place = Place(records.source)
    _check_doses(candidate, records, place)
    check_structure(candidate, records)
    if candidate.iov and records.occasions is None:
        raise place.error(
            f'model {candidate.name} has iov, which needs occasions. Set occasion = "OCC" in [data], '
            "and give that column in every file."
        )
    for expression in (*candidate.structure.columns, *(name for name, _, _ in candidate.valid)):
        records.covariate(expression)
    _check_missing_codes(candidate, records, place)
    for effect in {effect.name: effect for effect in candidate.effects}.values():
        if effect.form == "categorical":
            _check_levels(candidate, effect, records, train, place)
        else:
            _check_numbers(effect, records, place)
    fixed = [np.nan if row.value is None else row.value for row in candidate.parameters]
    check_linear_effects(candidate, records, np.array([fixed]))
    if train is not None:
        _check_endpoint(records, train, place)


def check_linear_effects(candidate: Candidate, records: Records, values: Floats) -> None:
    """Refuse covariates at which a linear effect is zero or less, under any row of parameter `values`."""
    scales = dict(zip(candidate.structure.parameters, candidate.structure.scales, strict=True))
    for effect in candidate.effects:
        targets = [name for name in effect.on if scales.get(name) != "natural"]
        if effect.form == "linear" and targets:
            slopes = values[:, candidate.parameter_names.index(effect.coefficients[0])]
            covariate = records.covariate(effect.covariate)
            change = np.outer([slopes.min(), slopes.max()], covariate - float(effect.reference))
            Place(records.source).refuse(
                records.by_row(change.min(axis=0) <= -1),
                f"at {{found}}, the linear effect {effect.name} of model {candidate.name} can make "
                f"{' and '.join(targets)} zero or negative. Check the value and its unit, or give the "
                "effect a power or exponential form.",
                records.by_row(covariate, effect.covariate),
            )


def _check_doses(candidate: Candidate, records: Records, place: Place) -> None:
    events, structure, dose = records.events, candidate.structure, records.is_dose
    if not structure.takes_doses:
        place.refuse(
            records.by_row(dose),
            f"these are doses, but the structure of model {candidate.name} takes none. Give it `dose_into`; "
            "or leave them out with keep; or, if AMT is a covariate, rename it in [data]: "
            'columns = { GIVEN = "AMT" }.',
        )
        return
    if not dose.any() and structure.compartments and not structure.system.starts:
        example = "DOSE" if "DOSE" in records.covariates else "100"
        raise place.error(
            f"there are no doses, so model {candidate.name} predicts zero throughout. In [data], name the "
            f'column of amounts with columns = {{ AMT = "..." }}, '
            f'or give one dose at time 0 with dose = "{example}".'
        )
    if dose.any() and records.route is None:
        raise place.error('there are doses, but no route. Set route = "oral" or "iv" in [data].')
    rate = events["RATE"].to_numpy()
    for intravenous, (_, fraction, duration, input_rate) in enumerate(DOSING_PARAMETERS):
        own = dose & (events["IV"].to_numpy() == intravenous)
        for code, name, meaning in ((-2, duration, "duration"), (-1, input_rate, "rate")):
            if name not in structure.dosing:
                place.refuse(
                    records.by_row(own & (rate == code)),
                    f"RATE {code} asks for a modelled {meaning}, {name}, "
                    f"which model {candidate.name} does not have. "
                    f"Give the model {SWITCHES[name]} = true and {name} under [parameters], "
                    "or put the actual rate in RATE.",
                )
        if records.timed_infusions and fraction in structure.dosing:
            place.refuse(
                records.by_row(own & (rate > 0)),
                "these infusions are given by duration, "
                f"but {fraction} in model {candidate.name} would shorten "
                f"them, as it does those given by rate. Use RATE -2 with {duration}, or give RATE itself.",
            )


def _check_missing_codes(candidate: Candidate, records: Records, place: Place) -> None:
    """Refuse -99 in a column that an effect, an equation or `derive` would take for a number."""
    structure, read = candidate.structure, columns_of(*candidate.numeric_covariates)
    given, derived = records.sources(read)
    expressions = (
        *(records.derived[name] for name in derived),
        *(effect.covariate for effect in candidate.effects if effect.form != "categorical"),
        *([each.text for each in structure.equations] or structure.columns),
    )
    of_data = set(map(str.upper, (*given, *read)))
    for expression in dict.fromkeys(expressions):
        names = of_data.intersection(map(str.upper, columns_of(expression)))
        for name in sorted(names - tested_for_negatives(expression)):
            column = find_column(name, records.covariates.columns)
            if column and records.covariates[column].dtype == float:
                refuse_missing_codes(records.by_row(records.covariates[column], column), place)


def _check_numbers(effect: Effect, records: Records, place: Place) -> None:
    values = records.by_row(records.covariate(effect.covariate), effect.covariate)
    if effect.form in ("power", "maturation"):
        place.refuse(
            values <= 0,
            f"the {effect.form} effect {effect.name} needs a value above zero, found {{found}}. "
            "If that stands "
            "for no value, leave the cell blank; otherwise use an exponential effect.",
            values,
        )


def _check_levels(
    candidate: Candidate, effect: Effect, records: Records, train: Records | None, place: Place
) -> None:
    terms = [term for term in candidate.effects if term.name == effect.name]
    values = records.by_row(records.category(effect.covariate), effect.covariate)
    levels = [str(effect.reference), *(term.level for term in terms)]
    place.refuse(
        records.by_row(~records.has_level(effect.covariate, levels)),
        f"{{found}} is not a level of the effect {effect.name} ({listed(levels)}). Correct its spelling, "
        "or add it to the effect's levels.",
        values,
    )
    if train is not None:
        estimated = {row.name for row in candidate.estimated}
        unseen = [
            term.level
            for term in terms
            if term.coefficients[0] in estimated and not train.has_level(effect.covariate, [term.level]).any()
        ]
        place.refuse(
            records.by_row(records.has_level(effect.covariate, unseen)),
            f"no training subject has the category {{found}}, so the effect {effect.name} is unknown for it. "
            "Leave these subjects out, or fix that level's value.",
            values,
        )


def check_variation(candidates: Iterable[Candidate], train: Records) -> None:
    """Refuse an estimated effect whose covariate has one value among the subjects who were observed."""
    observed = train.select(np.unique(train.events["subject"][train.is_observation]))
    effects = {
        effect.covariate: effect
        for candidate in candidates
        for effect in candidate.effects
        if {row.name for row in candidate.estimated} & set(effect.coefficients)
    }
    for covariate, effect in effects.items():
        values = observed.category(covariate)
        if len(set(folded(values))) == 1:
            held = "; ".join(
                f"{column} holds {listed(observed.covariates[column].dropna())}"
                for name in columns_of(covariate)
                if (column := find_column(name, observed.covariates.columns))
            )
            raise Place(train.source).error(
                f'the effect {effect.name} cannot be estimated, because "{covariate}" is {values[0]} '
                f"for every training subject ({held}). Correct it, or fix or remove the effect."
            )


def _check_endpoint(records: Records, train: Records, place: Place) -> None:
    for name in ENDPOINTS if len(train.endpoints) < 2 else ():
        if name in records.covariates and name in train.covariates:
            seen = train.covariates[name][train.is_observation].dropna()
            cells = records.by_row(records.covariates[name], name)[records.is_observation].dropna()
            if len(seen):
                place.refuse(
                    cells.notna() & (folded(labels(cells)) != folded(labels(seen[:1]))[0]),
                    f"{{found}} is another endpoint than the training data's {labels(seen)[0]}. "
                    "Choose the concentration with observations in [data].",
                    cells,
                )
