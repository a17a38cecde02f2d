"""A compiled program's generated quantities as a function of arrays, through BridgeStan."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import bridgestan
import numpy as np

from nlmebma.arrays import Floats

OUTPUTS = ("likelihood", "residuals", "rows", "parameters", "law", "exposure", "draw")

_PILOT = ("pilot_centre", "pilot_root", "stretch", "bent_pair", "additive_share", "curvature", "pull")
_NO_PILOT: dict[str, Any] = dict.fromkeys((*_PILOT, "pull_slope", "sharpness_slope"), ())
# A call has about 10 µs of overhead. Blocks of this many numbers hide it, and still fit the CPU's cache.
_BLOCK_NUMBERS = 20_000


def json_members(data: Mapping[str, Any]) -> str:
    """The inside of a JSON object, so that a large part that never changes is written only once."""
    return json.dumps(data, default=lambda array: array.tolist())[1:-1]


def request(outputs: Sequence[str] = (), sets: int = 0, points: int = 0, threshold: float = 0.0) -> str:
    """The members that say what to evaluate. With no sets, the program samples instead."""
    wanted = {f"want_{name}": int(name in outputs) for name in OUTPUTS}
    pilot = _NO_PILOT if sets else {}
    return json_members({"n_sets": sets, "n_points": points, "threshold": threshold} | wanted | pilot)


class Loaded:
    """A program with its data."""

    def __init__(self, library: Path, *members: str) -> None:
        self.stan = bridgestan.StanModel(
            library, "{" + ",".join(members) + "}", capture_stan_prints=False, warn=False
        )
        self._rng = self.stan.new_rng(0)  # required, and never drawn from: all noise is passed in
        self._n_given = self.stan.param_unc_num()
        self._n_written = self.stan.param_num(include_gq=True)

    def generate(self, given: Floats) -> Floats:
        """The generated quantities at one vector of parameters."""
        out = np.empty(self._n_written)
        self.stan.param_constrain(
            np.asarray(given, dtype=np.float64), include_gq=True, out=out, rng=self._rng
        )
        return out[self._n_given :]


class Evaluator:
    """Evaluates any number of parameter tables, in blocks of the sizes that Stan was told."""

    def __init__(self, library: Path, members: str) -> None:
        self._library = library
        self._members = members
        self._loaded: dict[tuple[Any, ...], Loaded] = {}

    def __call__(
        self,
        outputs: tuple[str, ...],
        given: Sequence[Floats],
        widths: Sequence[int],
        points: int,
        threshold: float = 0.0,
    ) -> list[Floats]:
        """Return an array (tables, points, width) per width, in the order of the generated quantities.

        Each of `given` has one entry per table. Raises RuntimeError if Stan does.
        """
        total = len(given[0])
        results: list[Floats] = [np.empty((total, points, width)) for width in widths]
        per_table = sum(part[:1].size for part in given) + points * sum(widths)
        done = 0
        while done < total:
            sets = 1
            while 8 * sets <= min(total - done, 4 * _BLOCK_NUMBERS // per_table):
                sets *= 8
            key = (outputs, sets, points, threshold)
            if key not in self._loaded:
                self._loaded[key] = Loaded(self._library, self._members, request(*key))
            block = slice(done, done + sets)
            out = self._loaded[key].generate(np.concatenate([part[block] for part in given], axis=None))
            for result in results:
                target = result[block].reshape(-1)
                target[:], out = out[: target.size], out[target.size :]
            done += sets
        return results
