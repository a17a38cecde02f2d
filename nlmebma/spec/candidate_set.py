"""The whole set of candidates: [models] and [grid] over [defaults], with their prior probabilities."""

from dataclasses import dataclass, replace
from typing import Any

from nlmebma.errors import InputError
from nlmebma.spec.assembly import inherit
from nlmebma.spec.candidate import Candidate
from nlmebma.spec.choices import Choices, read_choices
from nlmebma.spec.entries import Entry
from nlmebma.spec.grid import MAX_CANDIDATES, Grid
from nlmebma.spec.names import SWITCHES, check_model_names
from nlmebma.spec.resolve import Declarations
from nlmebma.spec.suggestions import suggest
from nlmebma.spec.tables import key_path, located

#: A rough fit of their family costs about what it saves this many subsets.
_FEWEST_TO_SHARE = 8


@dataclass(frozen=True)
class CandidateSet:
    """Candidates by name, the entries that they use, and notes on what they ignore."""

    candidates: dict[str, Candidate]
    used: tuple[Entry, ...]
    notes: tuple[str, ...]


def build_candidates(
    declared: Declarations, defaults: dict[str, Any], models: dict[str, Any], grid: Grid
) -> CandidateSet:
    """Resolve every candidate, and check what can only be seen across all of them."""
    if not 0 < len(models) + len(grid.cells) <= MAX_CANDIDATES:
        raise InputError(
            f"an analysis needs 1 to {MAX_CANDIDATES} candidates, as [models.NAME] tables or a [grid]."
        )
    with located("models"):
        check_model_names([*models, *(cell.name for cell in grid.cells)])
    builder = _Builder(declared, read_choices(defaults, "defaults"))
    own = {name: read_choices(table, "models", name) for name, table in models.items()}
    shares, grid_share = _shares({name: own[name].over(builder.defaults) for name in own}, grid)
    candidates = {name: builder.add_model(name, own[name], shares[name]) for name in own}
    candidates |= builder.add_grid(grid, grid_share)
    builder.check_use(candidates)
    used = tuple(entry for entry in builder.offered if entry in builder.taken)
    return CandidateSet(candidates, used, tuple(builder.notes))


def _shares(models: dict[str, Choices], grid: Grid) -> tuple[dict[str, float], float]:
    """Return the normalised prior probabilities of the named candidates and of the whole grid."""
    given = {key_path("models", name): choices.prior_probability for name, choices in models.items()}
    sizes = [1.0] * len(models)
    if grid.cells:
        given["grid"] = grid.prior_probability
        sizes.append(len(grid.cells))
    weights = [weight for weight in given.values() if weight is not None]
    if 0 < len(weights) < len(given):
        lacking = ", ".join(place for place, weight in given.items() if weight is None)
        raise InputError(f"{lacking}: no `prior_probability`. Give one to every candidate, or to none.")
    weights = weights or sizes
    weights = [weight / max(weights) for weight in weights]
    shares = [weight / sum(weights) for weight in weights]
    return dict(zip(models, shares, strict=False)), shares[-1]


def _as_family(all_in: Candidate, grid: Grid) -> Candidate | None:
    """None if its structure has no parameter for any of the optional effects."""
    family = replace(all_in, optional=grid.optional)
    return family if family.optional_effects else None


class _Builder:
    """Resolves candidates one by one, remembering what was written and what was used."""

    def __init__(self, declared: Declarations, defaults: Choices) -> None:
        self.declared, self.defaults = declared, defaults
        self.default_entries = declared.read(defaults, "defaults")
        self.offered = [
            *declared.entries.values(),
            *declared.coefficients.values(),
            *self.default_entries.values(),
        ]
        self.taken: set[Entry] = set()
        self.choices: list[Choices] = []
        self.notes: list[str] = []

    def _resolve(
        self, name: str, own: Choices, place: tuple[str, ...], extra: tuple[str, ...] = ()
    ) -> Candidate:
        entries = self.declared.read(own, *place)
        choices = inherit(own, self.defaults, self.declared.structures, self.declared.data.endpoints)
        choices = choices.model_copy(update={"add_effects": [*choices.add_effects, *extra]})
        with located(key_path(*place) if place[0] == "models" else f"grid, candidate {name}"):
            resolved = self.declared.resolve(name, choices, self.default_entries | entries)
        self.offered += entries.values()
        self.taken |= resolved.taken
        self.choices.append(choices)
        return resolved.candidate

    def add_model(self, name: str, own: Choices, probability: float) -> Candidate:
        """Resolve a named candidate. What its own table asks for is never dropped in silence."""
        candidate = self._resolve(name, own, ("models", name))
        place, present = key_path("models", name), candidate.structure.parameters
        random = own.over(self.defaults).random
        for member in (member for block in own.correlated for member in block):
            if member in present and member not in random:
                raise InputError(f"{place}.correlated: {member} has no random effect. Add it to `random`.")
        switched = [key for key in ("absorption", *SWITCHES.values()) if getattr(own, key)]
        if switched and not candidate.structure.takes_doses:
            raise InputError(f"{place}: its structure has no doses. Remove `{switched[0]}`.")
        if own.elimination != "linear" and not candidate.structure.compartments:
            raise InputError(f"{place}: `elimination` is for the built-in compartments. Remove it.")
        acting = {effect.name for effect in candidate.effects}
        ignored = [parameter for parameter in (*own.random, *own.iov) if parameter not in present]
        ignored += [effect for effect in own.add_effects if effect not in acting]
        if ignored:
            self.notes.append(f"{name} ignores {', '.join(ignored)}: its structure lacks the parameter.")
        return replace(candidate, prior_probability=probability)

    def add_grid(self, grid: Grid, probability: float) -> dict[str, Candidate]:
        """Resolve the grid's cells. Those that come to the same model are fitted once."""
        distinct: dict[tuple[object, ...], Candidate] = {}
        families: dict[str, Candidate | None] = {}
        for name in grid.optional.names if grid.optional else ():
            if name not in self.declared.effects:
                advice = suggest(name, self.declared.effects)
                raise InputError(f"grid.optional_effects: [effects] has no {name}. {advice}")
        for cell in grid.cells:
            inherited = cell.choices.over(self.defaults)
            if always := {*inherited.effects, *inherited.add_effects} & set(cell.optional_effects):
                raise InputError(
                    f"grid.optional_effects: {min(always)} is always on. Remove it from `effects`."
                )
            candidate = self._resolve(cell.name, cell.choices, ("grid",), cell.optional_effects)
            if grid.families:
                candidate = _as_family(candidate, grid) or candidate
            elif grid.optional and grid.optional.count >= _FEWEST_TO_SHARE and candidate.estimated:
                if (others := repr(cell.choices)) not in families:
                    all_in = self._resolve(cell.name, cell.choices, ("grid",), grid.optional.names)
                    families[others] = _as_family(all_in, grid)
                candidate = replace(candidate, family=families[others])
            key = (candidate.fingerprint, candidate.valid)
            first = distinct.get(key, replace(candidate, prior_probability=0.0))
            distinct[key] = replace(
                first, prior_probability=first.prior_probability + probability * cell.share
            )
        if repeats := len(grid.cells) - len(distinct):
            self.notes.append(
                f"{repeats} of the grid's {len(grid.cells)} combinations repeat another, which takes their "
                "prior probability."
            )
        return {candidate.name: candidate for candidate in distinct.values()}

    def check_use(self, candidates: dict[str, Candidate]) -> None:
        """Refuse entries whose neglect is surely a mistake, and note the rest."""
        taken = {entry.place for entry in self.taken}
        unused = {entry.place: entry.key for entry in self.offered if entry.place not in taken}
        present = {name for candidate in candidates.values() for name in candidate.structure.parameters}
        present |= {entry.key for entry in self.taken}
        for place, key in unused.items():
            if key in SWITCHES and key not in present:
                raise InputError(
                    f"{place}: no candidate has {key}. Write {SWITCHES[key]} = true in one, or remove it."
                )
            if key.startswith("omega") and not any("random" in c.model_fields_set for c in self.choices):
                raise InputError(
                    f'{place}: no candidate says which parameters vary. Add random = ["CL", "V"] or the '
                    "like, or random = [] for none."
                )
        random = {name for choices in self.choices for name in choices.random}
        for member in (
            member for choices in self.choices for block in choices.correlated for member in block
        ):
            if member not in random:
                raise InputError(f"correlated: {member} has no random effect. Add it to `random`.")
        if unused:
            self.notes.append(f"No candidate uses {', '.join(unused)}.")
        first: dict[str, str] = {}
        for name, candidate in candidates.items():
            if (twin := first.setdefault(candidate.fingerprint, name)) != name:
                self.notes.append(f"{name} is the same model as {twin}, so that model counts twice.")
