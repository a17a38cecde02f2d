"""Arithmetic and comparisons of a table's columns, in which a missing value is an error."""

import ast
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from nlmebma.arrays import Flags, Floats, Ints
from nlmebma.errors import InputError
from nlmebma.spec.expression_syntax import parse
from nlmebma.spec.suggestions import suggest

_UFUNCS: dict[object, Callable[..., Any]] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide},
    **{ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.Pow: np.power},
    **{ast.UAdd: np.positive, ast.USub: np.negative},
    **{ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal},
    **{"abs": np.abs, "exp": np.exp, "floor": np.floor, "log": np.log, "log10": np.log10, "sqrt": np.sqrt},
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
}


class ExpressionValueError(InputError):
    """An expression has no value on some rows, whose index labels are `labels`.

    The message says why, and leaves it to the caller to name the file and the rows.
    """

    def __init__(self, message: str, labels: Iterable[Any] = ()) -> None:
        super().__init__(message)
        self.labels = list(labels)


def columns_of(*expressions: str | float | None) -> tuple[str, ...]:
    """Return the columns that expressions read, once each and as they spell them; also checks the syntax."""
    texts = (each for each in expressions if isinstance(each, str))
    return tuple(dict.fromkeys(name for text in texts for name in parse(text).columns))


def tested_for_negatives(expression: str) -> set[str]:
    """Return the columns, in capitals, whose negative codes it sets apart, by `WT == -99` or `WT < 0`."""
    tree, tested = parse(expression).tree, set()
    for node in ast.walk(tree):
        match node:
            case ast.Compare(ast.Name(id=name), _, [ast.UnaryOp(ast.USub(), ast.Constant())]):
                tested.add(name.upper())
            case ast.Compare(ast.Name(id=name), [order], [ast.Constant(0)]) if node is not tree:
                tested |= set() if isinstance(order, ast.Eq | ast.NotEq) else {name.upper()}
    return tested


def compared_words(expression: str) -> list[tuple[str, str]]:
    """Return each column that an expression compares with a text, and that text."""
    pairs = []
    for node in ast.walk(parse(expression).tree):
        if isinstance(node, ast.Compare):
            sides = [part for side in (node.left, *node.comparators) for part in _alternatives(side)]
            words = [part.value for part in sides if isinstance(part, ast.Constant)]
            names = [part.id for part in sides if isinstance(part, ast.Name)]
            pairs += [(name, word) for name in names for word in words if isinstance(word, str)]
    return pairs


def resulting_words(expression: str) -> list[str]:
    """Return the texts that an expression can give, as `ifelse(AGE > 65, 'old', 'young')` does."""
    constants = (part for part in _alternatives(parse(expression).tree) if isinstance(part, ast.Constant))
    return [part.value for part in constants if isinstance(part.value, str)]


def _alternatives(node: ast.expr) -> list[ast.expr]:
    """Return the members of a list, the branches of a conditional, or else the node itself."""
    match node:
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            pass
        case ast.IfExp(body=body, orelse=otherwise):
            parts = [body, otherwise]
        case ast.Call(func=ast.Name(id=function), args=[_, *parts]) if function.lower() == "ifelse":
            pass
        case _:
            return [node]
    return [leaf for part in parts for leaf in _alternatives(part)]


def folded(values: ArrayLike) -> NDArray[np.object_]:
    """Return values as text in the form in which they are compared, whatever their letter case."""
    codes, distinct = pd.factorize(np.asarray(values, dtype=object), use_na_sentinel=False)
    return np.array([normalize("NFC", str(value)).casefold() for value in distinct], dtype=object)[codes]


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """Return the column called `name`: that exact spelling, or else the only one in another case."""
    matches = [column for column in columns if column.casefold() == name.casefold()]
    if name in matches:
        return name
    if len(matches) > 1:
        raise InputError(f"'{name}' could mean {' or '.join(matches)}. Spell it exactly as one of them.")
    return matches[0] if matches else None


def evaluate(expression: str, frame: pd.DataFrame) -> pd.Series:
    """Return an expression's value on each row: numbers, text, or booleans from a comparison.

    `and`, `or` and conditionals read a column only on the rows that need it. Raises
    `ExpressionValueError` for rows with a missing value, text in place of a number, or a result
    that is not finite, and `InputError` for an unknown column.
    """
    syntax = parse(expression)
    columns = {}
    for name in syntax.columns:
        column = find_column(name, frame.columns)
        if column is None:
            raise InputError(f"\"{expression}\" needs a column '{name}'. {suggest(name, frame.columns)}")
        columns[name] = frame[column]
    with np.errstate(all="ignore"):
        values = _Evaluator(expression, columns, frame.index).value(syntax.tree, np.arange(len(frame)))
    return pd.Series(values, index=frame.index, name=expression)


def _as_numbers(values: NDArray[Any]) -> Floats:
    """Convert to floats, with NaN for text that is not a number."""
    return np.asarray(pd.to_numeric(values, errors="coerce"), dtype=float)


class _Evaluator:
    """Walks a checked tree; `rows` are the positions on which a node's value is needed."""

    def __init__(self, expression: str, columns: dict[str, pd.Series], index: pd.Index) -> None:
        self.expression, self.index = expression, index
        self.absent = {name: column.isna().to_numpy() for name, column in columns.items()}
        self.columns = {
            name: column.to_numpy(dtype=float, na_value=np.nan)
            if pd.api.types.is_numeric_dtype(column)
            else column.to_numpy(dtype=object)
            for name, column in columns.items()
        }

    def refuse(self, bad: Flags, rows: Ints, problem: str) -> None:
        if bad.any():
            raise ExpressionValueError(f'"{self.expression}" {problem}', self.index[rows[bad]])

    def value(self, node: ast.expr, rows: Ints) -> NDArray[Any]:
        match node:
            case ast.Name(id=name):
                self.refuse(self.absent[name][rows], rows, f"needs {name}, which is missing")
                return self.columns[name][rows]
            case ast.Constant(value=constant):
                return np.full(len(rows), constant, dtype=object if isinstance(constant, str) else float)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return ~self.truth(operand, rows)
            case ast.UnaryOp(op=operator, operand=operand):
                return self.apply(type(operator), [operand], rows)
            case ast.BinOp(left=left, op=operator, right=right):
                return self.apply(type(operator), [left, right], rows)
            case ast.BoolOp(op=operator, values=operands):
                return self.logic(operands, isinstance(operator, ast.Or), rows)
            case ast.Compare(left=left, ops=operators, comparators=others):
                links = zip([left, *others], operators, others, strict=False)
                return np.all([self.compare(*link, rows) for link in links], axis=0)
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return self.choose(test, body, otherwise, rows)
            case ast.Call(func=ast.Name(id=function), args=arguments):
                return self.call(function.lower(), arguments, rows)
        raise AssertionError(f"parse() let {ast.dump(node)} through")

    def number(self, node: ast.expr, rows: Ints) -> Floats:
        values = self.value(node, rows)
        numbers = _as_numbers(values)
        if (bad := np.isnan(numbers)).any():
            self.refuse(bad, rows, f"needs a number where it finds the text '{values[bad][0]}'")
        return numbers

    def truth(self, node: ast.expr, rows: Ints) -> Flags:
        return self.number(node, rows) != 0

    def apply(self, function: object, operands: list[ast.expr], rows: Ints) -> NDArray[Any]:
        result = _UFUNCS[function](*(self.number(operand, rows) for operand in operands))
        self.refuse(~np.isfinite(result), rows, "is not finite (a division by zero, or a log of 0 or less?)")
        return result

    def call(self, function: str, arguments: list[ast.expr], rows: Ints) -> NDArray[Any]:
        if function == "ifelse":
            return self.choose(arguments[0], arguments[1], arguments[2], rows)
        if function == "missing":
            if not isinstance(arguments[0], ast.Name):
                raise InputError(f'In "{self.expression}", missing() takes a column, as in missing(WT).')
            return self.absent[arguments[0].id][rows]
        return self.apply(function, arguments, rows)

    def logic(self, operands: list[ast.expr], decisive: bool, rows: Ints) -> Flags:
        result = np.full(len(rows), not decisive)
        for operand in operands:
            undecided = result != decisive
            result[undecided] = self.truth(operand, rows[undecided])
        return result

    def choose(self, test: ast.expr, body: ast.expr, otherwise: ast.expr, rows: Ints) -> NDArray[Any]:
        chosen = self.truth(test, rows)
        first, second = self.value(body, rows[chosen]), self.value(otherwise, rows[~chosen])
        result = np.empty(len(rows), dtype=np.result_type(first, second))
        result[chosen], result[~chosen] = first, second
        return result

    def compare(self, left: ast.expr, operator: ast.cmpop, right: ast.expr, rows: Ints) -> Flags:
        if isinstance(right, ast.Tuple | ast.List):
            found = np.zeros(len(rows), dtype=bool)
            for item in right.elts:
                found |= self.equal(left, item, rows)
            return found if isinstance(operator, ast.In) else ~found
        if isinstance(operator, ast.Eq | ast.NotEq):
            return self.equal(left, right, rows) == isinstance(operator, ast.Eq)
        return self.apply(type(operator), [left, right], rows)

    def equal(self, left: ast.expr, right: ast.expr, rows: Ints) -> Flags:
        """Compare text with text in any letter case, and anything else as numbers.

        Text with no number in it is never compared with a number: `SEX == 1` on a column of
        words is a mistake, not a row of falses.
        """
        first, second = self.value(left, rows), self.value(right, rows)
        if first.dtype == object and second.dtype == object:
            return folded(first) == folded(second)
        for node, values in ((left, first), (right, second)):
            if np.isnan(_as_numbers(values)).all():
                self.number(node, rows)
        return _as_numbers(first) == _as_numbers(second)
