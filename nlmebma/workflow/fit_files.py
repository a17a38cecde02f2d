"""A fit, or one of its stages, as an .npz archive.

These are nested records, not labelled arrays, and every prediction reads them: netCDF through xarray takes
six times as long for each. What other programs read is posterior.nc.
"""

import dataclasses
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nlmebma.files import new_file
from nlmebma.inference.climbing import Peak
from nlmebma.inference.fitting import Estimate
from nlmebma.inference.likelihood import Guide
from nlmebma.inference.results import Evidence, Fit, Posterior
from nlmebma.inference.screen import Screen
from nlmebma.inference.search import Regions
from nlmebma.inference.subsets.chooser import Chooser
from nlmebma.inference.subsets.given_subset import Line
from nlmebma.inference.subsets.patches import Learnt, Patch
from nlmebma.inference.subsets.quadratic import Quadratic
from nlmebma.inference.subsets.redrawing import Redrawn
from nlmebma.inference.subsets.sampling import FamilyDraws
from nlmebma.inference.subsets.sharing import Shared
from nlmebma.inference.weighted import Sample
from nlmebma.stats.proposals import StudentMixture
from nlmebma.subjects.integral import Allotment

#: What reading a damaged archive raises.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, NotImplementedError)

_IN_STAGES = (Screen, Regions, Peak, Estimate, Guide, Allotment, Sample, StudentMixture)
_IN_FAMILIES = (Shared, Learnt, Patch, Quadratic, Line, Chooser, FamilyDraws, Redrawn)
_TYPES = {kind.__name__: kind for kind in (Fit, Posterior, Evidence, *_IN_STAGES, *_IN_FAMILIES)}
_OUTLINE = "outline"


def write_fit(fit: Any, path: Path) -> None:
    """Write the fit's arrays, with a JSON outline that says where each belongs. Nothing is pickled."""
    arrays: dict[str, Any] = {}

    def outline(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = f"array{len(arrays)}"
            arrays[name] = value
            return {"array": name}
        if isinstance(value, pd.DataFrame):
            columns = {name: _column(column) for name, column in value.items()}
            return {"frame": outline((columns, _column(value.index), value.index.name))}
        if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return {type(value).__name__: outline(fields)}
        if isinstance(value, dict):
            return {"dict": {name: outline(item) for name, item in value.items()}}
        if isinstance(value, tuple | list):
            return [outline(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    arrays[_OUTLINE] = np.frombuffer(json.dumps(outline(fit)).encode(), dtype=np.uint8)
    with path.open("wb") as file:
        np.savez(file, **arrays)


def read_fit(path: Path) -> Any:
    """Read what `write_fit` wrote."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:

        def restore(node: Any) -> Any:
            if isinstance(node, list):
                return tuple(restore(item) for item in node)
            if not isinstance(node, dict):
                return node
            ((kind, content),) = node.items()
            if kind == "array":
                return arrays[content]
            if kind == "dict":
                return {name: restore(item) for name, item in content.items()}
            if kind == "frame":
                columns, index, index_name = restore(content)
                return pd.DataFrame(columns, index=pd.Index(index, name=index_name))
            return _TYPES[kind](**restore(content))

        return restore(json.loads(arrays[_OUTLINE].tobytes()))


def is_intact(path: Path) -> bool:
    """Whether an archive is there, whole, and matches its checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, *DAMAGE):
        return False


class StageFiles:
    """A task's finished stages. One that is damaged counts as not finished."""

    def __init__(self, folder: Path, key: str) -> None:
        self._folder, self._key = folder, key

    def get(self, name: str) -> Any:
        try:
            return read_fit(self._path(name))
        except (FileNotFoundError, *DAMAGE):
            return None

    def __setitem__(self, name: str, value: Any) -> None:
        with new_file(self._path(name)) as partial:
            write_fit(value, partial)

    def discard(self, effort: str) -> None:
        """Remove the stages that only a fit of this effort needed."""
        for path in self._folder.glob(self._path(f"{effort}-*").name):
            path.unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self._folder / f"{self._key}.{name}.npz"


def _column(values: pd.Series | pd.Index) -> np.ndarray:
    return values.to_numpy(dtype=None if pd.api.types.is_numeric_dtype(values) else str)
