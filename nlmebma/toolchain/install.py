"""Find a site's CmdStan, or install a private one with its compiler from conda-forge."""

import logging
import os
import platform
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from nlmebma.errors import NlmebmaError
from nlmebma.files import scratch
from nlmebma.toolchain.cache import cache_folder, new_entry

log = logging.getLogger(__name__)

PRIVATE_VERSION = "2.39.0"
OLDEST_VERSION = (2, 37)
PLATFORM = f"{platform.system()}-{platform.machine()}".lower()

_CMDSTAN_IN_PREFIX = Path("Library/bin/cmdstan" if os.name == "nt" else "bin/cmdstan")


@dataclass(frozen=True)
class CmdStan:
    """A CmdStan installation, which may not be there yet if it is the private one."""

    folder: Path
    version: str
    private: bool

    @property
    def conda_prefix(self) -> Path | None:
        """The conda environment that it is part of, if any."""
        prefix = Path(*self.folder.parts[: -len(_CMDSTAN_IN_PREFIX.parts)])
        return prefix if self.private or (prefix / "conda-meta").is_dir() else None

    @property
    def installed(self) -> bool:
        """Whether it looks complete."""
        return (self.folder / "makefile").is_file() and any(self.folder.glob("bin/stanc*"))


def find_cmdstan() -> CmdStan:
    """Return the CmdStan that `CMDSTAN` names, or else the private one. Installs nothing."""
    if not os.environ.get("CMDSTAN"):
        return CmdStan(private_prefix() / _CMDSTAN_IN_PREFIX, PRIVATE_VERSION, private=True)
    folder = Path(os.environ["CMDSTAN"]).expanduser().resolve()
    makefile = folder / "makefile"
    text = makefile.read_text(encoding="utf-8") if makefile.is_file() else ""
    found = re.search(r"^CMDSTAN_VERSION := ((\d+)\.(\d+)\S*)", text, re.MULTILINE)
    if not found or (int(found[2]), int(found[3])) < OLDEST_VERSION:
        holds = f"CmdStan {found[1]}" if found else "no CmdStan"
        raise NlmebmaError(
            f"CMDSTAN names {folder}, which holds {holds}. Point it at CmdStan "
            f"{OLDEST_VERSION[0]}.{OLDEST_VERSION[1]} or later, or unset it to have one installed privately."
        )
    return CmdStan(folder, found[1], private=False)


def private_prefix() -> Path:
    """Return where the private CmdStan and its compiler live."""
    return cache_folder() / f"cmdstan-{PRIVATE_VERSION}-{PLATFORM}"


def install_cmdstan() -> CmdStan:
    """Return a CmdStan that can compile, installing the private one on first use."""
    cmdstan = find_cmdstan()
    if cmdstan.private and not private_prefix().is_dir():
        with new_entry(private_prefix()) as prefix:
            if prefix:
                _download(prefix)
    if not cmdstan.installed:
        remedy = "Run `nlmebma doctor`" if cmdstan.private else "Run `make build` there"
        raise NlmebmaError(f"The CmdStan in {cmdstan.folder} is incomplete. {remedy}.")
    return cmdstan


def use_cmdstan() -> None:
    """Let cmdstanpy run our executables. Only Windows needs help, to find their shared libraries."""
    if os.name == "nt":
        folder = find_cmdstan().folder
        libraries = os.pathsep.join([str(folder.parent), str(folder / "stan/lib/stan_math/lib/tbb")])
        if libraries not in os.environ["PATH"]:
            os.environ["PATH"] = libraries + os.pathsep + os.environ["PATH"]


def _download(prefix: Path) -> None:
    log.info(
        "Installing CmdStan %s and its compiler into %s (a 210 MB download). This happens once.",
        PRIVATE_VERSION,
        cache_folder(),
    )
    channel = os.environ.get("NLMEBMA_CONDA_FORGE") or "conda-forge"
    with scratch(prefix.parent) as downloads:
        arguments = [channel, f"cmdstan =={PRIVATE_VERSION}", str(prefix), str(downloads)]
        download = subprocess.run(
            [sys.executable, "-P", Path(__file__).with_name("download.py"), *arguments],
            capture_output=True,
            text=True,
            errors="replace",
        )
    if download.returncode:
        raise NlmebmaError(
            f"Could not install CmdStan from conda-forge into {cache_folder()}: {download.stderr.strip()}\n"
            "Check the network and the free space (3 GB), then run the command again. With no network, "
            "copy a cache prepared by `nlmebma doctor`, or set CMDSTAN to your site's CmdStan."
        )
