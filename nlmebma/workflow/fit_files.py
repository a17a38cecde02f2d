"""A fit on disk: whole, as an .npz archive, and its draws alone, as netCDF for ArviZ."""

import dataclasses
import json
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nlmebma import __version__
from nlmebma.inference.results import Evidence, Fit, Posterior

if TYPE_CHECKING:
    import xarray as xr

#: What reading a damaged archive raises.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, NotImplementedError)

_TYPES = {kind.__name__: kind for kind in (Fit, Posterior, Evidence)}
_OUTLINE = "outline"


def write_fit(fit: Fit, path: Path) -> None:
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


def read_fit(path: Path) -> Fit:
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


def posterior_netcdf(fit: Fit) -> bytes:
    """Return the bytes of posterior.nc. HDF5 is kept away from the disk, since it crashes on a full one."""
    return bytes(posterior_tree(fit).to_netcdf(engine="h5netcdf"))


def posterior_tree(fit: Fit) -> "xr.DataTree":
    """Return the population parameters by chain and draw, named as in the analysis file."""
    import xarray as xr

    draws = fit.posterior.draws
    posterior = xr.Dataset({name: (("chain", "draw"), values) for name, values in draws.items()})
    posterior = posterior.assign_coords({name: np.arange(size) for name, size in posterior.sizes.items()})
    posterior.attrs = {
        "inference_library": "nlmebma",
        "inference_library_version": __version__,
        "route": fit.posterior.route,
        "log_evidence": fit.evidence.log_evidence,
        "log_evidence_se": fit.evidence.se,
    }
    return xr.DataTree.from_dict({"posterior": posterior})


def _column(values: pd.Series | pd.Index) -> np.ndarray:
    return values.to_numpy(dtype=None if pd.api.types.is_numeric_dtype(values) else str)
