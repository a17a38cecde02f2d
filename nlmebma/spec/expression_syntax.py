"""The grammar of column expressions. Text is parsed and checked, and never executed."""

import ast
import re
import sys
import warnings
from dataclasses import dataclass
from functools import lru_cache
from keyword import iskeyword

from nlmebma.errors import InputError
from nlmebma.spec.suggestions import suggest

MAX_LENGTH = 2000
MAX_DEPTH = 50

#: Each function's least and greatest number of arguments.
FUNCTIONS = {
    "abs": (1, 1),
    "exp": (1, 1),
    "floor": (1, 1),
    "ifelse": (3, 3),
    "log": (1, 1),
    "log10": (1, 1),
    "max": (2, MAX_LENGTH),
    "min": (2, MAX_LENGTH),
    "missing": (1, 1),
    "sqrt": (1, 1),
}

_OPERATORS = (
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.UAdd, ast.USub),
    *(ast.And, ast.Or, ast.Not, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn),
)
#: R's and NONMEM's spellings. Replacing them before parsing gives them their usual precedence.
_SPELLINGS = {
    **{"^": "**", "&": " and ", "&&": " and ", "|": " or ", "||": " or ", "!": " not ", "%in%": " in "},
    **{".eq.": "==", ".ne.": "!=", ".lt.": "<", ".le.": "<=", ".gt.": ">", ".ge.": ">="},
    **{".and.": " and ", ".or.": " or ", ".not.": " not "},
}
_WORDS = ("and", "or", "not", "if", "else", "in")
_TOKEN = re.compile(
    r"""(?P<text>'[^']*'|"[^"]*") | `(?P<quoted>[^`]+)` | (?P<word>(?<!\w)[^\W\d]\w*)
    | \.(?:eq|ne|lt|le|gt|ge|and|or|not)\. | %in% | &&? | \|\|? | \^ | !(?!=) | (?P<comment>\#)""",
    re.VERBOSE | re.IGNORECASE,
)
_GRAMMAR = (
    "An expression holds columns, numbers, 'text', + - * / ^, comparisons (== for equality), and, or, "
    f"not, in, and the functions {', '.join(FUNCTIONS)}. Put an unusual column name in `backticks`."
)


@dataclass(frozen=True)
class Syntax:
    """A checked tree, whose Name nodes hold column names."""

    tree: ast.expr
    columns: tuple[str, ...]


@lru_cache(maxsize=1024)
def parse(expression: str) -> Syntax:
    """Parse an expression, raising `InputError` for anything outside the grammar."""
    if len(expression) > MAX_LENGTH:
        raise InputError(
            f"An expression may have {MAX_LENGTH:,} characters at most. Compute parts of it with `derive`."
        )
    quoted: dict[str, str] = {}

    def respell(token: re.Match[str]) -> str:
        word = token["word"]
        if word and word.lower() in _WORDS:
            return word.lower()
        if token["quoted"] or (word and (not word.isascii() or iskeyword(word))):
            placeholder = f"_quoted_{len(quoted)}_"  # for names that Python would refuse or normalise
            quoted[placeholder] = token["quoted"] or word
            return f" {placeholder} "
        if token["text"]:
            return repr(token["text"][1:-1])
        return "?" if token["comment"] else _SPELLINGS.get(token[0].lower(), token[0])

    source = " ".join(_TOKEN.sub(respell, expression).splitlines()).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f'Cannot read the expression "{expression}". {_GRAMMAR}') from None
    names: list[ast.Name] = []
    _check(tree, expression, names, depth=0)
    for name in names:
        name.id = quoted.get(name.id, name.id)
    return Syntax(tree, tuple(dict.fromkeys(name.id for name in names)))


def _check(node: ast.AST, expression: str, names: list[ast.Name], depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(
            f"An expression may nest {MAX_DEPTH} operations at most. Compute parts of it with `derive`."
        )
    children: list[ast.AST] = []
    match node:
        case ast.Name():
            names.append(node)
        case ast.Constant(value=str()):
            pass
        case ast.Constant(value=int() | float() as number) if number <= sys.float_info.max:
            pass
        case ast.Call(func=ast.Name(id=function), args=arguments, keywords=[]):
            _check_call(function, len(arguments), expression)
            children = list(arguments)
        case ast.Compare(left, [ast.In() | ast.NotIn()], [ast.Tuple(elts=items) | ast.List(elts=items)]):
            children = [left, *items]
        case ast.Compare(ops=operators) if any(isinstance(op, ast.In | ast.NotIn) for op in operators):
            raise InputError(f'In "{expression}", `in` needs a list, as in SITE in [1, 2].')
        case ast.BinOp() | ast.UnaryOp() | ast.BoolOp() | ast.Compare() | ast.IfExp():
            children = [child for child in ast.iter_child_nodes(node) if not isinstance(child, _OPERATORS)]
        case _:
            raise InputError(f'The expression "{expression}" holds something not allowed. {_GRAMMAR}')
    for child in children:
        _check(child, expression, names, depth + 1)


def _check_call(function: str, count: int, expression: str) -> None:
    if function.lower() not in FUNCTIONS:
        raise InputError(
            f"In \"{expression}\", '{function}' is not a function. {suggest(function, FUNCTIONS)}"
        )
    least, most = FUNCTIONS[function.lower()]
    if not least <= count <= most:
        wanted = f"{least}" if least == most else f"{least} or more"
        raise InputError(f'In "{expression}", {function}() takes {wanted} argument(s), not {count}.')
