"""The commands that job scripts call. They are left out of `--help`."""

from pathlib import Path
from typing import Annotated

import typer


def task(folder: Path, key: str, cores: Annotated[int, typer.Option(min=1)] = 1) -> None:
    """Fit one task of a submitted analysis."""
    from nlmebma.workflow.folder import ResultsFolder
    from nlmebma.workflow.jobs import run_task

    run_task(ResultsFolder(folder), key, cores)


def collect(folder: Path) -> None:
    """Write the results of a submitted analysis whose tasks have ended."""
    from nlmebma.workflow import jobs
    from nlmebma.workflow.folder import ResultsFolder
    from nlmebma.workflow.study import load

    jobs.collect(ResultsFolder(folder))
    typer.echo(load(folder))
