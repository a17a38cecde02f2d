"""Validation of TOML tables, with messages that name the place and the remedy."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from nlmebma.errors import InputError
from nlmebma.spec.suggestions import suggest

_WANTED = {
    "bool_type": "true or false, without quotes",
    "dict_type": "a table, { key = value }",
    "model_type": "a table, { key = value }",
    "float_type": "a number, without quotes",
    "int_type": "a whole number, without quotes",
    "list_type": 'a list, as in ["CL", "V"]',
    "string_type": "text, in quotes",
}
_MOST_PROBLEMS = 10

Model = TypeVar("Model", bound=BaseModel)


class Table(BaseModel):
    """A table that takes only its own keys, each of exactly its own type."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def key_path(*keys: str | int) -> str:
    """Return keys as TOML would join them, such as `models."my model".random`."""
    names = (key for key in keys if isinstance(key, str))
    return ".".join(key if re.fullmatch(r"[\w-]+", key) else shown(key) for key in names)


def shown(value: object) -> str:
    """Return a value much as it was written, cut short if it is long."""
    text = json.dumps(value, default=str, ensure_ascii=False, separators=(", ", " = "))
    return text if len(text) <= 80 else f"{text[:77]}..."


def read_table(
    model: type[Model], table: object, *place: str, hints: Mapping[str, str] | None = None
) -> Model:
    """Validate the table found under the keys `place`. `hints` explain foreseeable unknown keys."""
    try:
        return model.model_validate(table)
    except ValidationError as error:
        details = error.errors()
    # A misspelt key is also a missing one, and one message says enough.
    details = [detail for detail in details if detail["type"] == "extra_forbidden"] or details
    problems: dict[str, str] = {}
    for detail in details:  # each member of a union fails in turn; a check of our own says most
        keys = _keys(detail, table)
        where = key_path(*place, *keys)
        if where not in problems or detail["type"] == "value_error":
            problems[where] = _describe(detail, model, hints or {})
    lines = [f"{where}: {problem}" if where else problem for where, problem in problems.items()]
    raise InputError("\n".join(lines[:_MOST_PROBLEMS]))


def _keys(detail: ErrorDetails, table: Any) -> list[str | int]:
    """Return the error's location without the names that pydantic gives to members of a union."""
    keys = []
    for key in detail["loc"]:
        if isinstance(table, Mapping) and key in table:
            keys.append(key)
            table = table[key]
        elif isinstance(table, list) and isinstance(key, int):
            table = table[key]
    return [*keys, detail["loc"][-1]] if detail["type"] == "missing" else keys


def _describe(detail: ErrorDetails, model: type[BaseModel], hints: Mapping[str, str]) -> str:
    kind, given = detail["type"], detail["input"]
    if kind == "extra_forbidden":
        key = str(detail["loc"][-1])
        return f"unknown key. {hints.get(key) or suggest(key, _keys_of(model, detail['loc'][:-1]))}"
    if kind == "missing":
        return "this key is required. Add it."
    if kind == "value_error":
        return str(detail["ctx"]["error"])
    if kind == "literal_error":
        expected = detail["ctx"]["expected"]
        options = re.findall(r"'([^']*)'", expected)
        return f"{shown(given)} is not allowed. {suggest(str(given), options, context=f'Write {expected}.')}"
    if kind in _WANTED:
        return f"must be {_WANTED[kind]}; found {shown(given)}."
    return f"{detail['msg'].replace('Input should', 'must')}; found {shown(given)}."


def _keys_of(model: type[BaseModel], location: tuple[str | int, ...]) -> list[str]:
    """Return the keys of the table that is nested in `model` at `location`."""
    for key in location:
        if isinstance(key, str) and key in model.model_fields:
            pending = [model.model_fields[key].annotation]
            while pending:
                annotation = pending.pop()
                if isinstance(annotation, type) and issubclass(annotation, BaseModel):
                    model = annotation
                pending.extend(get_args(annotation))
    return list(model.model_fields)
