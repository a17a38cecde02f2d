"""A candidate's whole structure, from built-in compartments, a table under [structures], or both."""

import ast
from collections.abc import Mapping
from dataclasses import replace

from nlmebma.errors import InputError
from nlmebma.spec.candidate import Scale, Structure
from nlmebma.spec.choices import Choices
from nlmebma.spec.compartments import (
    COMPARTMENTS,
    DEPOT,
    TRANSIT,
    built_in_equations,
    built_in_parameters,
)
from nlmebma.spec.endpoints import Endpoint
from nlmebma.spec.entries import Supply
from nlmebma.spec.equations import Equation
from nlmebma.spec.names import SWITCHES
from nlmebma.spec.suggestions import suggest
from nlmebma.spec.tables import key_path, located

_NOTHING = Structure((), ())


def inherit(
    own: Choices, defaults: Choices, declared: Mapping[str, Structure], endpoints: tuple[Endpoint, ...]
) -> Choices:
    """Return a candidate's choices over the defaults.

    Its own `compartments` or `structure` replaces both, unless the structure builds on compartments.
    """
    choices = own.over(defaults)
    structure = declared.get(choices.structure or "")
    if structure and _builds_on_compartments(structure, endpoints):
        return choices
    given = own.model_fields_set & {"compartments", "structure"}
    if given == {"structure"} and own.structure:
        return choices.model_copy(update={"compartments": None})
    return choices.model_copy(update={"structure": None}) if given == {"compartments"} else choices


def _builds_on_compartments(structure: Structure, endpoints: tuple[Endpoint, ...]) -> bool:
    if structure.source or structure.takes_doses:
        return False
    defined = {each.name.upper() for each in structure.equations if each.kind != "start"}
    wanted = {name.upper() for name in [each.name for each in endpoints] or structure.outputs}
    wanted = wanted.union(*(each.reads for each in structure.equations)) - defined
    return bool(wanted & {name.upper() for name in ("C", DEPOT, *COMPARTMENTS)})


def assemble(
    choices: Choices,
    declared: Mapping[str, Structure],
    route: str | None,
    endpoints: tuple[Endpoint, ...],
    supply: Supply,
) -> Structure:
    """Return the structure that a candidate chose."""
    name = choices.structure
    if name and name not in declared:
        raise InputError(f"there is no [{key_path('structures', name)}] table. {suggest(name, declared)}")
    structure = declared[name] if name else _NOTHING
    if not (name or choices.compartments):
        raise InputError("give `compartments` (1, 2 or 3), the name of your own `structure`, or both.")
    if choices.compartments:
        structure = _on_compartments(structure, choices.compartments, choices, route)
    if structure.takes_doses:
        structure = _with_dosing(structure, choices, route, supply)
    outputs = tuple(each.name for each in endpoints) or structure.outputs
    converted = tuple(each.unit is None for each in endpoints) or (structure.takes_doses,)
    structure = replace(structure, outputs=outputs, converted=converted)
    if not structure.source:
        with located(key_path("structures", name) if name else "endpoints"):
            return _checked(structure)
    if len(outputs) > 1:
        raise InputError(f"{structure.file} predicts one endpoint. For several, write it as `equations`.")
    return structure


def _needing(structure: Structure, wanted: Mapping[str, Scale], *, first: bool = False) -> Structure:
    """Add those of our parameters that the structure neither declares nor defines."""
    own = dict(zip(structure.parameters, structure.scales, strict=True))
    defined = {each.name.upper() for each in structure.equations}
    for name in own:
        if name.upper() in wanted and name not in wanted:
            raise InputError(f"its structure's {name} is the built-in {name.upper()}. Spell it that way.")
    added = {name: scale for name, scale in wanted.items() if name not in defined and name not in own}
    merged = added | own if first else own | added
    return replace(structure, parameters=tuple(merged), scales=tuple(merged.values()))


def _on_compartments(own: Structure, count: int, choices: Choices, route: str | None) -> Structure:
    if own.source or own.takes_doses:
        raise InputError(
            f"give either `compartments` or the structure {own.name}, which is a whole model. Only "
            "equations with no `dose_into` build on compartments."
        )
    depot = route == "oral" and choices.absorption != "zero-order"
    names = built_in_parameters(count, choices.elimination, depot=depot)
    return replace(
        _needing(own, dict.fromkeys(names, "log"), first=True),
        compartments=count,
        elimination=choices.elimination,
        equations=built_in_equations(count, choices.elimination, depot=depot) + own.equations,
        dose_into=(DEPOT if depot else COMPARTMENTS[0], COMPARTMENTS[0]),
    )


def _with_dosing(structure: Structure, choices: Choices, route: str | None, supply: Supply) -> Structure:
    """Add the dosing parameters that the candidate switches on, or that an equation exists only to give."""
    if route is None:
        raise InputError('its doses need a route. Under [data], write route = "oral" or route = "iv".')
    zero_order, transit = choices.absorption in ("zero-order", "sequential"), choices.absorption == "transit"
    if route == "iv" and (zero_order or transit):
        raise InputError(
            'with route = "iv" no dose is absorbed. Remove `absorption`; an infusion is a dose with a RATE.'
        )
    if transit and structure.source:
        raise InputError(f"transit absorption needs `compartments` or `equations`, not {structure.file}.")
    defined = {each.name.upper() for each in structure.equations if each.kind == "value"}
    used = {name.upper() for name in structure.outputs}.union(*(each.reads for each in structure.equations))
    dosing: dict[str, Scale] = {}
    for name, key in SWITCHES.items():
        switch = getattr(choices, key)
        if not (switch or (name == "DUR" and zero_order) or name in defined - used):
            continue
        if route == "iv" and not name.endswith("_IV"):
            raise InputError(
                f'`{key}` and {name} apply to extravascular doses, and with route = "iv" there are none. '
                f"For intravenous doses, write {key}_iv = true and give {name}_IV."
            )
        value = None if name in defined else supply.require(name).value
        if key.startswith("lag") and value == 0:
            continue
        fraction = key.startswith("bio") and switch is True and not (isinstance(value, float) and value >= 1)
        dosing[name] = "logit" if fraction else "log"
    if transit and "NTR" not in defined and supply.require("NTR").value == 0:  # which has no logarithm
        structure = replace(structure, equations=(*structure.equations, Equation("value", "NTR", "0")))
    delay: dict[str, Scale] = dict.fromkeys(TRANSIT if transit else (), "log")
    return replace(
        _needing(structure, delay | dosing), dosing=tuple(dosing), zero_order=zero_order, transit=transit
    )


def _checked(structure: Structure) -> Structure:
    """Check the completed equations, and add the states and columns that they turn out to have."""
    system = structure.system
    variables = [*system.values, *system.rates]
    for output in structure.outputs:
        if not system.find(output):
            raise InputError(
                f"no equation gives {output}, which the samples measure. Define it, as in {output} = ...; or "
                f"name a variable with `observe` or under [endpoints]. {suggest(output, variables)}"
            )
    of_doses = {system.find(name) for name in (*structure.dosing, *(TRANSIT if structure.transit else ()))}
    for each in structure.equations:
        if each.name in of_doses and not system.is_constant(each.name):
            raise InputError(f"{each.place}: {each.name} describes doses, and cannot read states or TIME.")
    outputs = (ast.Name(system.find(name)) for name in structure.outputs)
    read = system.reads(*system.values.values(), *system.rates.values(), *system.starts.values(), *outputs)
    if unread := [name for name in structure.parameters if name not in read | of_doses]:
        raise InputError(
            f"no equation reads the parameter {unread[0]}. Check its spelling in the equations "
            f"({', '.join(system.columns) or 'nothing'} would be read from the data), or remove it."
        )
    return replace(structure, states=tuple(system.rates), columns=tuple(system.columns))
