"""Compile a structure once, into a sampler for cmdstanpy and a library for BridgeStan."""

import logging
import os
import re
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from nlmebma.errors import InputError, NlmebmaError
from nlmebma.files import digest, new_folder, remove
from nlmebma.spec.candidate import Structure
from nlmebma.toolchain.cache import cache_folder, ensure
from nlmebma.toolchain.compiler import FLAGS, CommandError, Compiler
from nlmebma.toolchain.install import PLATFORM, find_cmdstan, install_cmdstan
from nlmebma.toolchain.sources import PROGRAMS, USER_FILE, in_users_terms, program_sources

log = logging.getLogger(__name__)

STANC_FLAGS: tuple[str, ...] = ()

_ADAPTER = Path(__file__).with_name("bridgestan_adapter.cpp")
_EXE = ".exe" if os.name == "nt" else ""
#: Stan functions that use the one autodiff tape even when no gradient is asked for.
_USES_TAPE = re.compile(
    r"bdf|adams|adjoint|dae|solve_|_solver|integrate_|laplace_|map_rect|reduce_sum|profile"
)


@dataclass(frozen=True)
class Program:
    """A compiled Stan program. Its library may be called from several threads at once."""

    executable: Path
    library: Path


def locate(structure: Structure) -> Program:
    """Return where a structure's program is, or will be once it is built."""
    return _locate(structure, os.environ.get("NLMEBMA_CACHE"), os.environ.get("CMDSTAN"))


def build(structure: Structure) -> Program:
    """Return a structure's program, installing CmdStan and compiling only if the cache lacks it."""
    program = locate(structure)
    ensure(program.library.parent, lambda folder: _compile(structure, folder))
    return program


@cache
def _locate(structure: Structure, *_environment: str | None) -> Program:
    name = PROGRAMS[structure.kind]
    key = digest(program_sources(structure), STANC_FLAGS, _adapter_key(structure))
    folder = cache_folder() / "programs" / f"{name}-{key}"
    return Program(folder / f"{name}{_EXE}", folder / f"{name}_model.so")


def _toolchain_key() -> str:
    cmdstan = find_cmdstan()
    local = cmdstan.folder / "make" / "local"
    site = None if cmdstan.private else (str(cmdstan.folder), local.is_file() and local.read_text("utf-8"))
    return digest(cmdstan.version, PLATFORM, site, FLAGS)


def _adapter_flags(structure: Structure) -> list[str]:
    major, minor, patch = version("bridgestan").split(".")[:3]
    serial = int(bool(_USES_TAPE.search(structure.source)))
    return [f"-DBS_MAJOR={major}", f"-DBS_MINOR={minor}", f"-DBS_PATCH={patch}", f"-DONE_AT_A_TIME={serial}"]


def _adapter_key(structure: Structure) -> str:
    return digest(_ADAPTER.read_text(encoding="utf-8"), _adapter_flags(structure), _toolchain_key())


def _compile(structure: Structure, folder: Path) -> None:
    compiler = Compiler(install_cmdstan())
    work = folder / "work"
    code = _translate(structure, compiler, work)
    log.info(
        "Compiling the Stan program for %s. This happens once, and takes a minute or two.",
        structure.file or "the built-in models",
    )
    # A user's own code keeps its index checks; ours is tested.
    unchecked = ["-DSTAN_NO_RANGE_CHECKS"] if structure.kind == "linear" else []
    model = work / "model.o"
    commands = [compiler.compile(code, model, *unchecked)]

    with ExitStack() as compiled:

        def shared_object(name: str, source: Path, *flags: str) -> Path:
            entry = cache_folder() / "objects" / name
            if not entry.is_dir():
                partial = compiled.enter_context(new_folder(entry))
                commands.append(compiler.compile(source, partial / "object.o", *flags))
            return entry / "object.o"

        adapter = shared_object(f"adapter-{_adapter_key(structure)}", _ADAPTER, *_adapter_flags(structure))
        main = compiler.cmdstan.folder / "src" / "cmdstan" / "main.o"
        if not main.is_file():  # a site that builds with threads has only main_threads.o
            main = shared_object(f"main-{_toolchain_key()}", main.with_suffix(".cpp"))
        compiler.run(*commands)

    program = locate(structure)
    try:
        compiler.run(
            compiler.link_executable([model, main], folder / program.executable.name),
            compiler.link_library([model, adapter], folder / program.library.name),
        )
    except CommandError as error:
        if "-fPIC" not in error.output:
            raise
        raise NlmebmaError(
            f"{structure.file} uses a solver that the CmdStan in {compiler.cmdstan.folder} cannot put in a "
            "library. Rebuild that CmdStan with `CXXFLAGS += -fPIC` in make/local, or unset CMDSTAN."
        ) from error
    remove(work)


def _translate(structure: Structure, compiler: Compiler, work: Path) -> Path:
    sources = program_sources(structure)
    for name, text in sources.items():
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text(text, encoding="utf-8")
    stanc = compiler.cmdstan.folder / "bin" / f"stanc{_EXE}"
    try:
        compiler.run(
            [stanc, *STANC_FLAGS, "--include-paths=.", "--o=model.hpp", next(iter(sources))], folder=work
        )
    except CommandError as error:
        if structure.kind == "linear" or not re.search(r"(Syntax|Semantic) error", error.output):
            raise
        advice = (
            "Correct it and run the command again."
            if f"{USER_FILE}'" in error.output
            else "The fault shows where nlmebma calls your code: check that the file holds only function "
            "definitions, with the required names and argument types, and that its braces balance."
        )
        raise InputError(
            f"{structure.file} does not compile.\n{in_users_terms(error.output, structure).strip()}\n{advice}"
        ) from error
    return work / "model.hpp"
