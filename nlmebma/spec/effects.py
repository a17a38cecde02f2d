"""The [effects] table: named covariate effects and their coefficients."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from nlmebma.errors import InputError
from nlmebma.spec.candidate import Effect
from nlmebma.spec.entries import Entry, read_entry, unknown_parameter
from nlmebma.spec.expressions import columns_of
from nlmebma.spec.names import check_parameter_name
from nlmebma.spec.tables import Table, key_path, located, read_table, shown

MAX_LEVELS = 50

#: The keys, of those that depend on the form, that each form needs and that it may also have.
_KEYS = {
    "power": ({"reference", "value"}, set()),
    "exponential": ({"value"}, {"reference"}),
    "linear": ({"value"}, {"reference"}),
    "categorical": ({"reference", "levels"}, {"value"}),
    "maturation": ({"half", "hill"}, set[str]()),
}
_USAGE = {
    "power": "A power effect, (covariate / reference)^value, takes `reference` and `value`.",
    "exponential": "An exponential effect, exp(value (covariate - reference)), takes those two keys.",
    "linear": "A linear effect, 1 + value (covariate - reference), takes `value` and `reference`.",
    "categorical": 'A categorical effect takes reference = "a" and either levels = ["b", "c"] with one '
    "`value` for each to follow, or levels = { b = ..., c = ... }.",
    "maturation": "A maturation effect, 1 / (1 + (half / covariate)^hill), takes `half` and `hill`.",
}


class _EffectTable(Table):
    on: list[str] = Field(min_length=1)
    covariate: str
    form: Literal["power", "exponential", "linear", "categorical", "maturation"]
    reference: float | str | None = None
    value: Any = None
    levels: list[str | float] | dict[str, Any] | None = Field(None, max_length=MAX_LEVELS)
    half: Any = None
    hill: Any = None


@dataclass(frozen=True)
class NamedEffect:
    """One entry of [effects]: its multipliers, and the entries that give their coefficients."""

    terms: tuple[Effect, ...]
    coefficients: tuple[Entry, ...]


def read_effect(name: str, written: object, structural: Collection[str]) -> NamedEffect:
    """Validate an effect that may act on any of the `structural` parameters."""
    place = ("effects", name)
    table = read_table(_EffectTable, written, *place)
    with located(key_path(*place)):
        check_parameter_name(name)
        columns_of(table.covariate)
        _check_keys(table)
        for target in table.on:
            if target not in structural:
                raise InputError(f"in `on`, {unknown_parameter(target, structural)}")
    on = tuple(dict.fromkeys(table.on))
    if table.form == "categorical":
        return _categorical(name, table, on)
    keys = {f"{name}_half": "half", f"{name}_hill": "hill"} if table.form == "maturation" else {name: "value"}
    entries = tuple(read_entry(row, getattr(table, key), *place, key) for row, key in keys.items())
    term = Effect(name, on, table.form, table.covariate, tuple(keys), table.reference or 0.0)
    return NamedEffect((term,), entries)


def _check_keys(table: _EffectTable) -> None:
    given = table.model_fields_set - {"on", "covariate", "form"}
    needed, optional = _KEYS[table.form]
    if isinstance(table.levels, list):
        needed = needed | {"value"}
    elif table.form == "categorical":
        optional = set()
    if missing := needed - given:
        raise InputError(f"`{min(missing)}` is missing. {_USAGE[table.form]}")
    if extra := given - needed - optional:
        raise InputError(f"`{min(extra)}` does not belong here. {_USAGE[table.form]}")
    if table.form != "categorical" and isinstance(table.reference, str):
        raise InputError('`reference` must be a number. For text levels, write form = "categorical".')
    if table.form == "power" and not float(table.reference or 0) > 0:
        raise InputError(f"a power effect's `reference` must be positive; found {shown(table.reference)}.")


def _level(written: object) -> str:
    return str(written).removesuffix(".0") if isinstance(written, float) else str(written)


def _categorical(name: str, table: _EffectTable, on: tuple[str, ...]) -> NamedEffect:
    place, reference = ("effects", name), _level(table.reference)
    if isinstance(table.levels, dict):
        if reference in table.levels:
            raise InputError(
                f"{key_path(*place)}: the reference, {reference}, has no coefficient. Remove it."
            )
        values = {level: (value, ["levels", level]) for level, value in table.levels.items()}
    else:
        values = {_level(level): (table.value, ["value"]) for level in table.levels or ()}
        values.pop(reference, None)
    if not values:
        raise InputError(f"{key_path(*place)}: `levels` needs a level other than the reference.")
    terms, entries = [], []
    for level, (value, keys) in values.items():
        row = f"{name}_" + re.sub(r"[/\\\s]", "_", level)
        entries.append(read_entry(row, value, *place, *keys))
        terms.append(Effect(name, on, "categorical", table.covariate, (row,), reference, level))
    return NamedEffect(tuple(terms), tuple(entries))
