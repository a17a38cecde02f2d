"""A structure's equations as the Stan functions that stan_models/structures/states.stan calls."""

import ast
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from nlmebma.files import packaged
from nlmebma.spec.candidate import Structure
from nlmebma.spec.compartments import COMPARTMENTS
from nlmebma.spec.system import TIME, System
from nlmebma.toolchain.stan_expressions import StanWriter

#: In a longer series of linear states, equal rates would cost the closed form too many digits.
_LONGEST_CASCADE = 3


@dataclass(frozen=True)
class _Body:
    """The definitions that a function makes, and what it then computes."""

    given: list[tuple[str, str]]  # names, and where each is read from
    derived: list[tuple[str, str]]  # names, and the equation of each
    results: list[str]


@dataclass(frozen=True)
class _State:
    name: str
    index: int
    observed: bool  # some endpoint reads it
    holds_doses: bool  # it is an amount of the drug as given
    in_transit: bool


def closed_states(structure: Structure) -> list[str]:
    """Return the states that have a closed form, each after those that feed it."""
    system, block = structure.system, COMPARTMENTS[: structure.compartments]
    groups = [block] if block else []
    groups += [(state,) for state in structure.states if state not in block]
    groups = [group for group in groups if not (structure.transit and structure.dose_into[0] in group)]
    closed: list[str] = []
    for _ in range(_LONGEST_CASCADE):
        ready = [
            group
            for group in groups
            if system.is_linear((system.rates[state] for state in group), {*closed, *group})
        ]
        closed += [state for group in ready for state in group]
        groups = [group for group in groups if group not in ready]
    return closed


def _timing(system: System, rates: list[ast.expr]) -> tuple[list[ast.expr], list[ast.expr]]:
    """Linear functions of TIME: those at whose zero a rate jumps, and those with which it repeats."""
    trees = [*rates, *(tree for name, tree in system.values.items() if name in system.reads(*rates))]
    switches: list[ast.expr] = []
    cycles: list[ast.expr] = []
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.Compare(left, operators, others) if not isinstance(operators[0], ast.In | ast.NotIn):
                switches += [ast.BinOp(a, ast.Sub(), b) for a, b in pairwise([left, *others])]
            case ast.BinOp(left, ast.Mod() | ast.FloorDiv(), right):
                cycles.append(ast.BinOp(left, ast.Div(), right))
            case ast.Call(ast.Name(function), [argument]) if function.lower() in ("abs", "floor"):
                (switches if function.lower() == "abs" else cycles).append(argument)

    def timed(found: list[ast.expr]) -> list[ast.expr]:
        return [tree for tree in found if system.moving(tree) and system.is_linear([tree], [TIME])]

    return timed(switches), timed(cycles)


def _stan_names(names: Iterable[str]) -> dict[str, str]:
    """Distinct identifiers. The last underscore keeps them apart from Stan's words and from ours."""
    made: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:60]
        stem = stem if stem[:1].isalpha() else f"x{stem}"
        while f"{stem}_" in made.values():
            stem += "x"
        made[name] = f"{stem}_"
    return made


class _Translation:
    def __init__(self, structure: Structure) -> None:
        self.structure, self.system = structure, structure.system
        listed = (*structure.constants, *structure.parameters)
        self.names = _stan_names([TIME, *structure.states, *dict.fromkeys([*listed, *self.system.values])])
        self.in_k = {name: f"k[{place}]" for place, name in enumerate(listed, start=1)}

    def body(self, trees: list[ast.expr], given: Mapping[str, str], *, in_trials: bool = False) -> _Body:
        """Define what some trees read: from `given` if it is there, and otherwise by its equation."""
        writer, lines = StanWriter(self.names, self.structure.states if in_trials else ()), []
        needed = {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}
        for name, tree in reversed(self.system.values.items()):
            if name in needed and name not in given:
                needed |= {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
                lines.append((self.names[name], writer.number(tree)))
        read = [(self.names[name], source) for name, source in given.items() if name in needed]
        return _Body(read, lines[::-1], [writer.number(tree) for tree in trees])

    def context(self) -> dict[str, object]:
        """What the templates need."""
        structure, system, names = self.structure, self.system, self.names
        outputs: list[ast.expr] = [ast.Name(system.find(name)) for name in structure.outputs]
        block = COMPARTMENTS[: structure.compartments]
        states = {
            name: _State(
                names[name],
                place,
                observed=name in system.reads(*outputs),
                holds_doses=name in (*structure.dose_into, *block),
                in_transit=structure.transit and name == structure.dose_into[0],
            )
            for place, name in enumerate(structure.states, start=1)
        }
        closed = closed_states(structure)
        integrated = [name for name in states if name not in closed]
        rates = [system.rates[name] for name in integrated]
        switches, cycles = _timing(system, rates)
        per_epoch = {name: f"column[{place}, e]" for place, name in enumerate(structure.columns, start=1)}
        per_epoch |= {name: f"p[e, {place}]" for place, name in enumerate(structure.parameters, start=1)}
        in_y = {name: f"y[{state.index}]" for name, state in states.items()}
        driving = upstream = system.moving(*rates) & set(closed)
        for _ in closed:
            upstream = upstream | system.moving(*(system.rates[name] for name in upstream))
        timed = self.body(rates, {TIME: "begins + at"}).given
        coupled = [closed.index(name) + 1 for name in block if name in closed]
        return {
            "states": [state.name for state in states.values()],
            "settling": [float(name not in system.accumulators) for name in states],
            "constants": self.body([ast.Name(name) for name in structure.constants], per_epoch),
            "starts": self.body([system.starts.get(name, ast.Constant(0)) for name in states], self.in_k),
            "outputs": [self.body([output], self.in_k | in_y) for output in outputs],
            "closed": [states[name] for name in closed],
            "coupled": (coupled[0], coupled[-1]) if len(coupled) > 1 else None,
            "linear": self.body([system.rates[name] for name in closed], self.in_k),
            "integrated": [states[name] for name in integrated],
            "rates": self.body(rates, self.in_k, in_trials=True),
            "drivers": [(names[name], closed.index(name) + 1) for name in closed if name in driving],
            "modes": [place for place, name in enumerate(closed, start=1) if name in upstream],
            "timed": timed + [("arriving", "transit_arrivals(at, waiting)")] * structure.transit,
            "timing": self.body([*switches, *cycles], self.in_k),
            "n_switches": len(switches),
            "reads_time": TIME in system.moving(*rates),
            "has_transit": structure.transit,
        }


@cache
def stan_functions(structure: Structure) -> str:
    """Return the Stan code that is particular to a structure's equations."""
    import jinja2  # slow to import, and the linear program never needs it

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(packaged("stan_models") / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template("equations.stan.jinja").render(_Translation(structure).context())
