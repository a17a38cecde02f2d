"""`nlmebma report`."""

import typer

from nlmebma.cli import prediction_options as shared


def report(results: shared.Results) -> None:
    """Rebuild report.html and the plots, with no refit."""
    from nlmebma.workflow.study import load

    typer.echo(load(results).report())
