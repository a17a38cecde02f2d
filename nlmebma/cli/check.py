"""`nlmebma check`."""

from pathlib import Path
from typing import Annotated

import typer


def check(
    analysis: Annotated[Path, typer.Argument(help="The analysis file.")],
    simulate: Annotated[
        bool,
        typer.Option(help="Compare the priors' predictions with the data. The first time, this compiles."),
    ] = True,
) -> None:
    """Validate an analysis and its data without fitting, and compare its priors with the data."""
    from nlmebma.spec.analysis import Analysis
    from nlmebma.workflow.check import findings

    for line in findings(Analysis.from_file(analysis), simulate=simulate):
        typer.echo(line)
