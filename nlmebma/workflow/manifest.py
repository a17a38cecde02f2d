"""manifest.json: what a results folder was made from, and which of its files are ours."""

import json
import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from nlmebma import __version__
from nlmebma.errors import InputError
from nlmebma.files import digest, file_digest, packaged
from nlmebma.permissions import Readers
from nlmebma.spec.copies import COPY_NAME
from nlmebma.toolchain.install import PLATFORM, find_cmdstan

FORMAT_VERSION = 2

_LIBRARIES = ("cmdstanpy", "bridgestan", "arviz-stats", "numpy", "scipy", "pandas")


def _stays_inside(name: str) -> str:
    if any(path.anchor or ".." in path.parts for path in (PurePosixPath(name), PureWindowsPath(name))):
        raise ValueError("a path must stay inside the results folder")
    return name


Effort = Literal["screen", "light", "full"]
Key = Annotated[str, Field(pattern=r"^[0-9a-f]+$")]
Hashes = dict[Annotated[str, AfterValidator(_stays_inside)], str]


class Task(BaseModel):
    """One candidate's fit and evidence. Tasks with the same key and effort have the same result."""

    model_config = ConfigDict(frozen=True)

    key: Key
    seed: int
    fingerprint: str  # of the candidate's content
    cost: float  # a rough, relative guess, only used to start long tasks first
    effort: Effort = "full"

    @property
    def work(self) -> float:
        """The cost at its effort. A light fit makes a quarter of the effective draws."""
        return self.cost / (4 if self.effort == "light" else 1)

    def at(self, effort: Effort) -> "Task":
        """The same task with another effort."""
        return self.model_copy(update={"effort": effort})


class Source(BaseModel):
    """One of the user's files, as it was when it was read."""

    model_config = ConfigDict(frozen=True)

    name: str  # with no folder
    sha256: str


class Manifest(BaseModel):
    """The record of one analysis of one set of inputs."""

    model_config = ConfigDict(frozen=True)

    format_version: int
    complete: bool = False  # the folder has weights, and every other result
    name: str  # of the analysis file
    seed: int
    versions: dict[str, str]
    train_hash: str  # of the training records as they were understood; empty when there are none
    tasks: dict[str, Task]  # by candidate
    sources: tuple[Source, ...]
    readers: Readers = "all"  # who could read every source
    inputs: Hashes  # SHA-256 of each copy
    files: Hashes = {}  # SHA-256 of each result

    @property
    def distinct_tasks(self) -> dict[str, Task]:
        """Its tasks as they are run."""
        return distinct(self.tasks)

    def same_analysis(self, other: "Manifest") -> bool:
        """Whether both describe the same work, however far each has got."""
        progress: dict[str, Any] = {"complete": True, "files": True, "tasks": {"__all__": {"effort"}}}
        return self.model_dump(exclude=progress) == other.model_dump(exclude=progress)


def distinct(tasks: Mapping[str, Task]) -> dict[str, Task]:
    """Return tasks longest first. Of candidates that differ only in name, the first stands for all."""
    first = {task.key: model for model, task in reversed([*tasks.items()])}
    ordered = sorted(tasks.items(), key=lambda item: -item[1].work)
    return {model: task for model, task in ordered if first[task.key] == model}


def read_manifest(path: Path, folder: str) -> Manifest | None:
    """Return a manifest of any released format, or None if the file is not one."""
    try:
        content = json.loads(path.read_bytes())
        found, writer = content["format_version"], content["versions"]["nlmebma"]
        if found in (1, FORMAT_VERSION):
            return Manifest.model_validate(_from_format_1(content) if found == 1 else content)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, KeyError, TypeError):
        return None
    raise InputError(
        f"{folder} has format version {found}, written by nlmebma {writer}, and this nlmebma reads "
        f"versions up to {FORMAT_VERSION}. Upgrade nlmebma, or use another folder."
    )


def _from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Format 1 holds whole copies of its sources, so their names and hashes are those of its inputs."""
    names = {path: PurePosixPath(path).name for path in content["inputs"]}
    sources = [
        Source(name=content["name"] if name == COPY_NAME else name, sha256=content["inputs"][path])
        for path, name in names.items()
    ]
    return content | {"sources": sources}


@cache
def code_digest(without: tuple[str, ...] = ()) -> str:
    """Hash this program's source, but for some packages. A version number can miss a change; this cannot."""
    package = Path(__file__).parents[1]
    found = [path for pattern in ("*.py", "*.cpp", "*.html", "*.css") for path in package.rglob(pattern)]
    found = [path for path in found if path.relative_to(package).parts[0] not in without]
    found += [path for end in ("stan", "jinja") for path in packaged("stan_models").rglob(f"*.{end}")]
    return digest(sorted(map(file_digest, found)))


def current_versions() -> dict[str, str]:
    """Return the versions of everything that a number can depend on."""
    return {
        "nlmebma": __version__,
        "code": code_digest(),
        "cmdstan": find_cmdstan().version,
        "python": platform.python_version(),
        **{library: version(library) for library in _LIBRARIES},
        "platform": PLATFORM,
    }
