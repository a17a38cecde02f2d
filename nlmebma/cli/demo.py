"""`nlmebma demo`."""

from pathlib import Path

import typer

from nlmebma.cli.run import Jobs, Out, Seed


def demo(out: Out = Path("demo-results"), jobs: Jobs = None, seed: Seed = None) -> None:
    """Run a real study: phenobarbital in 59 newborns, a quarter of them held out and predicted."""
    from nlmebma.workflow.demo import run_demo

    study, editable = run_demo(out, jobs=jobs, seed=seed)
    typer.echo(f"{study}\n\nTo try changes, edit {editable} and give it to `nlmebma run`.")
