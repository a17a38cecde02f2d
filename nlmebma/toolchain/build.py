"""Compile a structure once: a library for BridgeStan and, if it has gradients, a sampler for cmdstanpy."""

import logging
import os
import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

from nlmebma.errors import InputError
from nlmebma.files import digest, new_folder, remove, write_files
from nlmebma.spec.candidate import Structure
from nlmebma.toolchain.cache import cache_folder, new_entry
from nlmebma.toolchain.compiler import FLAGS, Command, CommandError, Compiler
from nlmebma.toolchain.install import PLATFORM, find_cmdstan, install_cmdstan
from nlmebma.toolchain.shortcuts import quicker_code, quicker_flags
from nlmebma.toolchain.sources import USER_FILE, in_users_terms, program_name, program_sources

log = logging.getLogger(__name__)

STANC_FLAGS: tuple[str, ...] = ()

_ADAPTER = Path(__file__).with_name("bridgestan_adapter.cpp")
_MOST_AT_ONCE = 3  # each compiler takes about 3 GB
_EXE = ".exe" if os.name == "nt" else ""
_USES_SUNDIALS = re.compile(r"bdf|adams|adjoint|dae|newton")
#: Stan functions that use the one autodiff tape even when no gradient is asked for.
_USES_TAPE = re.compile(
    r"bdf|adams|adjoint|dae|solve_|_solver|integrate_|laplace_|map_rect|reduce_sum|profile"
)


@dataclass(frozen=True)
class Program:
    """A compiled Stan program. Its library may be called from several threads at once."""

    executable: Path | None
    library: Path

    @property
    def folder(self) -> Path:
        """Its entry in the cache."""
        return self.library.parent

    @property
    def built(self) -> bool:
        """Whether its files are there."""
        return all(path.is_file() for path in (self.executable, self.library) if path)


def locate(structure: Structure) -> Program:
    """Return where a structure's program is, or will be once it is built."""
    return _locate(structure, os.environ.get("NLMEBMA_CACHE"), os.environ.get("CMDSTAN"))


def build(structure: Structure) -> Program:
    """Return a structure's program, installing CmdStan and compiling only if the cache lacks it."""
    program = locate(structure)
    if not program.built:
        build_all([structure], cores=1)
    return program


def build_all(structures: Iterable[Structure], cores: int) -> None:
    """Compile, side by side, those of the structures' programs that the cache lacks."""
    by_folder = {locate(structure).folder: structure for structure in structures}
    for folder, structure in by_folder.items():
        if folder.is_dir() and not locate(structure).built:  # clusters purge old files from scratch space
            remove(folder)
    missing = [by_folder[folder] for folder in sorted(by_folder) if not folder.is_dir()]  # one locking order
    if not missing:
        return
    compiler = Compiler(install_cmdstan())
    at_once = min(cores, _MOST_AT_ONCE)
    for first in range(0, len(missing), at_once):
        with ExitStack() as entries:
            batch = missing[first : first + at_once]
            partials = {each: entries.enter_context(new_entry(locate(each).folder)) for each in batch}
            _compile(compiler, {structure: folder for structure, folder in partials.items() if folder})


def program_title(structure: Structure) -> str:
    """Return what to call a structure's program in a message."""
    return "the built-in models" if structure.has_gradients else structure.label


@cache
def _locate(structure: Structure, *_environment: str | None) -> Program:
    name = program_name(structure)
    key = digest(program_sources(structure), STANC_FLAGS, _adapter_key(structure))
    folder = cache_folder() / "programs" / f"{name}-{key}"
    return Program(folder / f"{name}{_EXE}" if structure.has_gradients else None, folder / f"{name}_model.so")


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


def _compile(compiler: Compiler, folders: dict[Structure, Path]) -> None:
    commands: dict[Path, Command] = {}  # by the object file that each makes
    for structure, folder in folders.items():
        code = _translate(structure, compiler, folder / "work")
        # A user's own code keeps its index checks; ours is tested.
        flags = [] if structure.source else ["-DSTAN_NO_RANGE_CHECKS"]
        if structure.has_gradients:
            # So large a program uses up GCC's allowance for inlining. More makes it a tenth quicker.
            flags += ["--param=inline-unit-growth=200"]
        elif not structure.source:  # a user's file may call anything
            code.write_text(quicker_code(code.read_text("utf-8"), compiler.cmdstan), "utf-8")
            flags += quicker_flags(compiler.cmdstan)
        commands[code.with_suffix(".o")] = compiler.compile(code, code.with_suffix(".o"), flags)
    for structure in folders:
        log.info(
            "Compiling the Stan program for %s. This happens once, and takes %s.",
            program_title(structure),
            "a minute or two" if structure.has_gradients else "under half a minute",
        )

    with ExitStack() as entries:

        def shared_object(name: str, command: Callable[[Path], Command]) -> Path:
            target = cache_folder() / "objects" / name / "object.o"
            if not target.is_file() and target not in commands:
                commands[target] = command(entries.enter_context(new_folder(target.parent)) / target.name)
            return target

        for_library = {}
        for each in folders:
            adapter = partial(compiler.compile, _ADAPTER, flags=_adapter_flags(each))
            for_library[each] = [shared_object(f"adapter-{_adapter_key(each)}", adapter)]
            if _USES_SUNDIALS.search(each.source):
                for_library[each].append(
                    shared_object(f"solvers-{_toolchain_key()}", compiler.compile_solvers)
                )
        main = compiler.cmdstan.folder / "src" / "cmdstan" / "main.o"
        # A site that builds with threads has only main_threads.o.
        if not main.is_file() and any(each.has_gradients for each in folders):
            main = shared_object(
                f"main-{_toolchain_key()}", partial(compiler.compile, main.with_suffix(".cpp"))
            )
        compiler.run(*commands.values())

    for structure, folder in folders.items():
        program, model = locate(structure), folder / "work" / "model.o"
        links = [compiler.link_library([model, *for_library[structure]], folder / program.library.name)]
        if program.executable:
            links.append(compiler.link_executable([model, main], folder / program.executable.name))
        compiler.run(*links)
        remove(folder / "work")


def _translate(structure: Structure, compiler: Compiler, work: Path) -> Path:
    sources = program_sources(structure)
    write_files(work, {name: text.encode() for name, text in sources.items()})
    try:
        compiler.run(
            [compiler.stanc, *STANC_FLAGS, "--include-paths=.", "--o=model.hpp", next(iter(sources))],
            folder=work,
        )
    except CommandError as error:
        if not structure.source or not re.search(r"(Syntax|Semantic) error", error.output):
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
