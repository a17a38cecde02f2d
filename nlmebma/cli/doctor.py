"""`nlmebma doctor`."""

from pathlib import Path
from typing import Annotated

import typer


def doctor(
    analysis: Annotated[
        Path | None, typer.Argument(help="An analysis file whose own Stan structures are needed too.")
    ] = None,
    repair: Annotated[
        bool, typer.Option(help="Install, compile or replace whatever is not ready. Off, only look.")
    ] = True,
) -> None:
    """Show the state of the toolchain and compiled programs, and repair it."""
    from nlmebma.errors import NlmebmaError
    from nlmebma.processes import available_cores
    from nlmebma.spec.analysis import Analysis
    from nlmebma.toolchain import health

    candidates = Analysis.from_file(analysis).candidates.values() if analysis else ()
    structures = [health.BUILT_IN, *(candidate.structure for candidate in candidates)]
    parts = health.examine(structures)
    if repair and any(part.fault for part in parts):
        for part in parts:
            if part.fault:
                typer.echo(f"{part.name}: {part.fault}.", err=True)
        health.repair(structures, available_cores())
        parts = health.examine(structures)
    width = max(len(part.name) for part in parts)
    for part in parts:
        typer.echo(f"{part.name:<{width}}  {part.fault or 'ok'}: {part.detail}")
    typer.echo(f"{'Cores':<{width}}  {available_cores()}")
    if any(part.fault for part in parts):
        remedy = (
            "Try an empty NLMEBMA_CACHE, with CMDSTAN unset." if repair else "`nlmebma doctor` repairs it."
        )
        raise NlmebmaError(f"Not everything is ready. {remedy}")
    typer.echo("Everything is ready.")
