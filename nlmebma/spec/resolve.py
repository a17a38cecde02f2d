"""From one candidate's choices, and what the analysis declares, to a `Candidate`."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from nlmebma.errors import InputError
from nlmebma.spec.assembly import assemble
from nlmebma.spec.candidate import Candidate, Effect, Parameter, Residual, Structure
from nlmebma.spec.choices import Choices
from nlmebma.spec.data_settings import DataSettings
from nlmebma.spec.effects import read_effect
from nlmebma.spec.entries import RANGES, Entry, Supply, entry_keys, read_entries, unknown_parameter
from nlmebma.spec.expressions import columns_of
from nlmebma.spec.names import BUILT_IN, SIGMA_NAMES, check_parameter_name
from nlmebma.spec.suggestions import suggest
from nlmebma.spec.tables import key_path, located
from nlmebma.spec.variability import correlation_rows, error_rows, spread_rows

MAX_POPULATION_PARAMETERS = 200


@dataclass(frozen=True)
class Resolved:
    """A candidate, with the entries that it took."""

    candidate: Candidate
    taken: set[Entry]


class Declarations:
    """All that candidates share: structures, effects, parameters and the data's layout."""

    def __init__(
        self,
        data: DataSettings,
        structures: Mapping[str, Structure],
        effects: Mapping[str, Any],
        parameters: Mapping[str, Any],
    ) -> None:
        self.data, self.structures = data, structures
        own = (name for structure in structures.values() for name in structure.parameters)
        self.structural = tuple(dict.fromkeys((*BUILT_IN, *own)))
        endpoints = [endpoint.name for endpoint in data.endpoints]
        sigmas = [*SIGMA_NAMES, *(f"{sigma}_{name}" for name in endpoints for sigma in SIGMA_NAMES)]
        targets = (*self.structural, *sigmas)
        self.effects = {name: read_effect(name, table, targets) for name, table in effects.items()}
        self.coefficients: dict[str, Entry] = {}
        for entry in (entry for effect in self.effects.values() for entry in effect.coefficients):
            with located(entry.place):
                check_parameter_name(entry.key)
                if entry.key in self.structural or entry.key in self.coefficients:
                    raise InputError(f"another parameter is also called {entry.key}. Rename the effect.")
            self.coefficients[entry.key] = entry
        self._keys = entry_keys(
            self.structural, [*self.coefficients, *sigmas, *(f"nu_{n}" for n in endpoints)]
        )
        self.entries = read_entries(parameters, self._keys, "parameters")
        if twice := self.entries.keys() & self.coefficients.keys():
            raise InputError(f"parameters: {min(twice)} has its value under [effects]. Remove it here.")

    def read(self, choices: Choices, *place: str) -> dict[str, Entry]:
        """Check the names that a table of choices uses, and return its own parameter entries."""
        blocks = [name for block in choices.correlated for name in block]
        for key, names in (("random", choices.random), ("iov", choices.iov), ("correlated", blocks)):
            for name in names:
                if name not in self.structural:
                    raise InputError(f"{key_path(*place, key)}: {unknown_parameter(name, self.structural)}")
        for key in ("effects", "add_effects"):
            for name in getattr(choices, key):
                if name not in self.effects:
                    advice = suggest(name, self.effects)
                    raise InputError(f"{key_path(*place, key)}: [effects] has no {name}. {advice}")
        with located(key_path(*place, "valid")):
            for covariate in choices.valid:
                columns_of(covariate)
        return read_entries(choices.parameters, self._keys, *place, "parameters")

    def resolve(self, name: str, choices: Choices, overrides: dict[str, Entry]) -> Resolved:
        """Build a candidate, ignoring whatever its choices say of parameters that it lacks."""
        supply = Supply(ChainMap(overrides, self.entries, self.coefficients))
        structure = assemble(choices, self.structures, self.data.route, self.data.endpoints, supply)
        errors, residual_rows = error_rows(choices, structure.outputs, supply)
        rows = [
            supply.require(parameter).parameter(parameter, RANGES[scale])
            for parameter, scale in zip(structure.parameters, structure.scales, strict=True)
        ]
        effects = self._effects(choices, structure, errors)
        self._check_defined(choices, structure)
        rows += [row for effect in effects for row in _coefficient_rows(effect, supply)]

        omegas = spread_rows("omega", choices.random, structure, supply)
        blocks = [tuple(member for member in omegas if member in block) for block in choices.correlated]
        blocks = [block for block in blocks if len(block) > 1]
        rows += omegas.values()
        rows += [row for block in blocks for row in correlation_rows(block, omegas, supply)]

        kappas = spread_rows("kappa", choices.iov, structure, supply)
        if kappas and self.data.occasion is None:
            raise InputError('`iov` needs occasions. Under [data], name their column: occasion = "OCC".')
        rows += [*kappas.values(), *residual_rows]
        if len(rows) > MAX_POPULATION_PARAMETERS:
            raise InputError(
                f"it has {len(rows)} population parameters; the limit is {MAX_POPULATION_PARAMETERS}."
            )

        candidate = Candidate(
            name=name,
            structure=structure,
            parameters=tuple(rows),
            errors=errors,
            effects=effects,
            random=tuple(omegas),
            correlated=tuple(blocks),
            iov=tuple(kappas),
            valid=tuple((covariate, low, high) for covariate, (low, high) in choices.valid.items()),
            source=choices.source.strip(),
        )
        return Resolved(candidate, supply.taken)

    def _terms(self, choices: Choices) -> list[Effect]:
        chosen = {*choices.effects, *choices.add_effects}
        return [term for name, effect in self.effects.items() if name in chosen for term in effect.terms]

    def _effects(
        self, choices: Choices, structure: Structure, errors: tuple[Residual, ...]
    ) -> tuple[Effect, ...]:
        """Return the chosen effects in the order of [effects], cut to the candidate's parameters."""
        meaning = {name: [name] for name in structure.parameters}
        for endpoint, error in zip(structure.outputs, errors, strict=True):
            for sigma in error.sigmas:
                general = sigma.removesuffix(f"_{endpoint}")
                meaning.setdefault(general, []).append(sigma)
                meaning[f"{general}_{endpoint}"] = [sigma]
        cut = (
            replace(term, on=tuple(dict.fromkeys(row for name in term.on for row in meaning.get(name, ()))))
            for term in self._terms(choices)
        )
        return tuple(term for term in cut if term.on)

    def _check_defined(self, choices: Choices, structure: Structure) -> None:
        """Refuse variability or an effect on a parameter that an equation gives, where it would be lost."""
        varied = {*choices.random, *choices.iov, *(name for term in self._terms(choices) for name in term.on)}
        for each in structure.equations:
            if each.line and each.kind == "value" and (name := each.name.upper()) in varied & set(BUILT_IN):
                raise InputError(
                    f"{name} is given by {each.place}, so it takes no random or covariate effect. Put "
                    "those on the parameters that it reads, in the candidate's `random`, `iov` and `effects`."
                )


def _coefficient_rows(effect: Effect, supply: Supply) -> list[Parameter]:
    ranges = [RANGES["log"], RANGES["natural"]] if effect.form == "maturation" else [RANGES["natural"]]
    return [
        supply.require(name).parameter(name, bounds)
        for name, bounds in zip(effect.coefficients, ranges, strict=True)
    ]
