"""The [grid] table: every combination of some choices, each with the product of their probabilities."""

import math
from dataclasses import dataclass
from itertools import compress, product
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat

from nlmebma.errors import InputError
from nlmebma.spec.choices import Choices, read_choices
from nlmebma.spec.subsets import SubsetPrior
from nlmebma.spec.suggestions import suggest
from nlmebma.spec.tables import Table, key_path, read_table

MAX_CANDIDATES = 512
MAX_OPTIONAL_EFFECTS = 100


class _Axis(Table):
    choices: list[Any] = Field(min_length=1, max_length=MAX_CANDIDATES)
    probabilities: list[PositiveFloat] | None = None
    names: list[str] | None = None


class _Inclusion(Table):
    prior: Literal["beta"]
    a: PositiveFloat
    b: PositiveFloat


class _Extras(Table):
    prior_probability: PositiveFloat | None = None  # of the whole grid, beside named candidates
    optional_effects: dict[str, Annotated[float, Field(gt=0, lt=1)]] = {}
    exclusive: list[Annotated[list[str], Field(min_length=2)]] = Field([], max_length=MAX_OPTIONAL_EFFECTS)
    inclusion: _Inclusion | None = None
    families: bool = False  # even where each subset could be a candidate


@dataclass(frozen=True)
class _Option:
    key: str
    value: Any
    label: str
    probability: float


@dataclass(frozen=True)
class Cell:
    """One combination. Its `share` is of the whole grid's probability."""

    name: str
    choices: Choices
    optional_effects: tuple[str, ...]
    share: float


@dataclass(frozen=True)
class Grid:
    """The expanded table."""

    cells: tuple[Cell, ...] = ()
    prior_probability: float | None = None
    optional: SubsetPrior | None = None
    families: bool = False  # each cell stands for every subset of its optional effects


def read_grid(written: dict[str, Any]) -> Grid:
    """Validate and expand the [grid] table."""
    extra = {key: value for key, value in written.items() if key in _Extras.model_fields}
    if isinstance(listed := extra.get("optional_effects"), list):
        extra["optional_effects"] = dict.fromkeys(map(str, listed), 0.5)
    if (
        isinstance(rivals := extra.get("exclusive"), list)
        and rivals
        and all(isinstance(x, str) for x in rivals)
    ):
        extra["exclusive"] = [rivals]  # one group
    extras = read_table(_Extras, extra, "grid")
    if extras.inclusion and not isinstance(listed, list):
        raise InputError(
            "grid.inclusion: it gives all optional effects one probability. Write `optional_effects` as a "
            "list of names."
        )
    optional = _subset_prior(extras)
    read = {key: _read_axis(key, value) for key, value in written.items() if key not in extra}
    axes = [read[key] for key in Choices.model_fields if key in read]  # so that names have one order
    if not (axes or optional):
        return Grid()
    if (others := math.prod(map(len, axes))) > MAX_CANDIDATES:
        raise InputError(f"grid: it has more than {MAX_CANDIDATES} combinations, the limit. Remove a choice.")
    subsets: list[tuple[str, tuple[str, ...], float]] = [("", (), 1.0)]
    families = optional is not None and (extras.families or others * optional.count > MAX_CANDIDATES)
    if optional and families:
        subsets = [("family", optional.names, 1.0)]
    elif optional:
        chosen = [(tuple(compress(optional.names, each)), each) for each in optional.subsets()]
        subsets = [("_".join(names), names, math.exp(optional.log_probability(s))) for names, s in chosen]
    cells = (
        Cell(
            name="_".join(filter(None, [*(option.label for option in options), label])) or "base",
            choices=read_choices({option.key: option.value for option in options}, "grid"),
            optional_effects=effects,
            share=probability * math.prod(option.probability for option in options),
        )
        for options in product(*axes)
        for label, effects, probability in subsets
    )
    return Grid(tuple(cells), extras.prior_probability, optional, families)


def _subset_prior(extras: _Extras) -> SubsetPrior | None:
    names = tuple(extras.optional_effects)
    if len(names) > MAX_OPTIONAL_EFFECTS:
        raise InputError(
            f"grid.optional_effects: it has {len(names)} effects; the limit is {MAX_OPTIONAL_EFFECTS}."
        )
    members = [name for group in extras.exclusive for name in group]
    for name in members:
        if name not in names:
            raise InputError(
                f"grid.exclusive: {name} is not among `optional_effects`. {suggest(name, names)}"
            )
        if members.count(name) > 1:
            raise InputError(f"grid.exclusive: {name} appears twice. Put all its rivals in one group.")
    odds = tuple(p / (1 - p) for p in extras.optional_effects.values())
    beta = (extras.inclusion.a, extras.inclusion.b) if extras.inclusion else None
    return SubsetPrior(names, odds, tuple(map(tuple, extras.exclusive)), beta) if names else None


def _read_axis(key: str, written: object) -> list[_Option]:
    place = key_path("grid", key)
    if key not in Choices.model_fields:
        raise InputError(
            f"{place}: unknown key. {suggest(key, [*Choices.model_fields, *_Extras.model_fields])}"
        )
    if not isinstance(written, list | dict):
        raise InputError(f"{place}: write a list of choices. What does not vary belongs under [defaults].")
    axis = read_table(_Axis, {"choices": written} if isinstance(written, list) else written, "grid", key)
    count = len(axis.choices)
    probabilities = axis.probabilities or [1.0] * count
    labels = axis.names or [_label(key, axis.choices, index) for index in range(count)]
    if len(probabilities) != count or len(labels) != count:
        raise InputError(
            f"{place}: `probabilities` and `names` need one item for each of the {count} choices."
        )
    if len(set(labels)) < count:
        raise InputError(f"{place}: a choice or its name appears twice. Keep one.")
    return [
        _Option(key, value, label, probability / sum(probabilities))
        for value, label, probability in zip(axis.choices, labels, probabilities, strict=True)
    ]


def _label(key: str, choices: list[Any], index: int) -> str:
    """Return the part of a candidate's name that stands for one choice."""
    match choices[index]:
        case bool(on):
            return key if on else ""
        case int(count):
            return f"{count}cpt"
        case str(text):
            return text
        case dict(table) if key in ("error", "tails") and all(isinstance(v, str) for v in table.values()):
            return "-".join(table.values())
        case []:
            return f"no-{key}"
        case list(items) if all(isinstance(item, str) for item in items):
            return "-".join([key, *items])
        case _:
            return f"{key}{index + 1}"
