"""`nlmebma submit`."""

from typing import Annotated

import typer

from nlmebma.cli.run import AnalysisSource, Out, Seed


def submit(
    analysis: AnalysisSource,
    out: Out,
    scheduler: Annotated[str | None, typer.Option(metavar="slurm|sge", help="Slurm or Grid Engine.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Write the scripts and submit nothing.")] = False,
    cores: Annotated[int | None, typer.Option(help="Cores for each task; 1 by default.")] = None,
    memory: Annotated[str | None, typer.Option(help="Memory for each task, as in 8G.")] = None,
    time: Annotated[str | None, typer.Option(help="Time limit of each task, as in 4:00:00.")] = None,
    queue: Annotated[str | None, typer.Option(help="The queue, or Slurm's partition.")] = None,
    account: Annotated[str | None, typer.Option(help="The account to charge.")] = None,
    throttle: Annotated[int | None, typer.Option(help="The most tasks that run at once.")] = None,
    parallel_environment: Annotated[
        str | None, typer.Option(help="Grid Engine's name for several cores of one node; smp by default.")
    ] = None,
    setup: Annotated[list[str] | None, typer.Option(help="A shell line to run first. Repeatable.")] = None,
    directive: Annotated[
        list[str] | None, typer.Option(help="A further scheduler option. Repeatable.")
    ] = None,
    seed: Seed = None,
) -> None:
    """Do what `run` does, as a job array on a cluster. Again, it sends only what is missing.

    Options replace the keys of the analysis file's cluster table.
    """
    from nlmebma.workflow import submission

    options = {
        "scheduler": scheduler,
        "cores": cores,
        "memory": memory,
        "time": time,
        "queue": queue,
        "account": account,
        "throttle": throttle,
        "parallel_environment": parallel_environment,
        "setup": setup or None,
        "directives": directive or None,
    }
    given = {key: value for key, value in options.items() if value is not None}
    typer.echo(submission.submit(analysis, out, dry_run=dry_run, seed=seed, **given))
