"""Checked expressions as Stan's. Only numbers and operators of our own choosing reach the program."""

import ast
from collections.abc import Collection, Mapping
from functools import reduce
from itertools import pairwise

#: Each operator's sign, and how tightly it binds.
_ARITHMETIC = {ast.Add: ("+", 1), ast.Sub: ("-", 1), ast.Mult: ("*", 2), ast.Div: ("/", 2)}
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_TIGHTEST = 3


class StanWriter:
    """Writes trees whose names are keys of `names`.

    `trials` are the states that a solver tries out. They may be a little below zero.
    """

    def __init__(self, names: Mapping[str, str], trials: Collection[str] = ()) -> None:
        self._names, self._trials = names, trials

    def number(self, node: ast.expr, binding: int = 0) -> str:
        """Return a real expression, fit to be the operand of an operator that binds so tightly."""
        match node:
            case ast.Name(id=name):
                return self._names[name]
            case ast.Constant(value=int() | float() as value):
                return repr(float(value))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.number(operand, binding)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                text = f"-{self.number(operand, _TIGHTEST)}"
                return f"({text})" if binding == _TIGHTEST else text
            case ast.BinOp(ast.Name(state), ast.Div(), ast.Name(divisor)) if state in self._trials:
                # Each stage waits for the one before, and a constant's inverse is found only once.
                return f"({self._names[state]} * inv({self._names[divisor]}))"
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _ARITHMETIC:
                sign, own = _ARITHMETIC[type(operator)]
                text = f"{self.number(left, own)} {sign} {self.number(right, own + 1)}"
                return f"({text})" if own < binding else text
            case ast.BinOp(left=left, op=ast.FloorDiv(), right=right):
                return f"floor({self.number(ast.BinOp(left, ast.Div(), right))})"
            case ast.BinOp(left=left, op=ast.Pow(), right=ast.Constant(value=2)):
                return f"square({self.number(left)})"
            case ast.BinOp(left=left, op=operator, right=right):
                power = "trial_power" if self._trials else "pow"
                function = power if isinstance(operator, ast.Pow) else "remainder_of"
                return f"{function}({self.number(left)}, {self.number(right)})"
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return f"({self._condition(test)} ? {self.number(body)} : {self.number(otherwise)})"
            case ast.Call(func=ast.Name(id=function), args=arguments):
                return self._call(function.lower(), arguments)
        return f"({self._condition(node)} ? 1.0 : 0.0)"

    def _call(self, function: str, arguments: list[ast.expr]) -> str:
        if function == "ifelse":
            return self.number(ast.IfExp(arguments[0], arguments[1], arguments[2]))
        written = [self.number(argument) for argument in arguments]
        if function in ("min", "max"):
            return reduce(lambda a, b: f"f{function}({a}, {b})", written)
        if function == "sqrt" and self._trials:
            return f"trial_power({written[0]}, 0.5)"
        return f"{function}({written[0]})"

    def _condition(self, node: ast.expr) -> str:
        match node:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return f"!({self._condition(operand)})"
            case ast.BoolOp(op=operator, values=operands):
                joint = " && " if isinstance(operator, ast.And) else " || "
                return f"({joint.join(map(self._condition, operands))})"
            case ast.Compare(left, [operator], [ast.Tuple(elts=items) | ast.List(elts=items)]):
                found = " || ".join(f"{self.number(left)} == {self.number(item)}" for item in items)
                return f"{'!' * isinstance(operator, ast.NotIn)}({found or 0})"
            case ast.Compare(left=left, ops=operators, comparators=others):
                links = zip(pairwise(map(self.number, [left, *others])), operators, strict=True)
                return " && ".join(f"{a} {_COMPARISONS[type(operator)]} {b}" for (a, b), operator in links)
        return f"{self.number(node)} != 0"
