"""`nlmebma status`."""

from pathlib import Path
from typing import Annotated

import typer


def status(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")]) -> None:
    """Show each candidate's task: done, running, waiting, or failed with the cause and its log."""
    from nlmebma.workflow.status import status_text

    typer.echo(status_text(folder))
