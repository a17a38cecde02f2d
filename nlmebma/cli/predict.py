"""`nlmebma predict`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nlmebma.cli import prediction_options as shared
from nlmebma.cli.run import Jobs
from nlmebma.errors import InputError

if TYPE_CHECKING:
    import xarray

    from nlmebma.prediction.what_if import WhatIf


@shared.asks_what_if
def predict(
    results: shared.Results,
    file: shared.File,
    out: shared.Out = None,
    level: Annotated[str, typer.Option(help="new, typical, mean, fitted, forecast or individual.")] = "new",
    residual: Annotated[bool, typer.Option(help="Include residual error.")] = True,
    weights: shared.Weights = "bma",
    draws: shared.Draws = 4000,
    above: Annotated[
        list[str] | None,
        typer.Option(metavar="X", help="Add the probability of exceeding X; may be repeated."),
    ] = None,
    as_of: shared.AsOf = None,
    covariates: shared.Covariates = None,
    times: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="Also predict at these times: 0:24:0.5, or 1,2,8."),
    ] = None,
    draws_out: Annotated[
        Path | None,
        typer.Option(metavar="NC|CSV", help="Also write draws from the average, as netCDF or CSV."),
    ] = None,
    parameters_out: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Also write each subject's parameters, per candidate.")
    ] = None,
    seed: shared.Seed = None,
    jobs: Jobs = None,
    what_if: "WhatIf | None" = None,
) -> None:
    """Give predictive distributions for a file's rows, with no refit."""
    shared.check_outputs(results, file, out, draws_out, parameters_out)
    if draws_out is not None and draws_out.suffix.lower() not in (".nc", ".csv"):
        raise InputError(f"--draws-out {draws_out}: name a file that ends in .nc or .csv.")
    grid = shared.numbers(times, "--times", "0:24:0.5") if times else None

    from nlmebma.csv_output import write_csv
    from nlmebma.prediction.job import Job
    from nlmebma.prediction.predict import Prediction
    from nlmebma.records.between_rows import under_rule
    from nlmebma.workflow.study import load

    study = load(results)
    job = Job(
        study.on_cores(jobs),
        under_rule(study.read(file), covariates),
        level=level,
        weights=weights,
        draws=draws,
        as_of=as_of,
        what_if=what_if,
        seed=seed,
    )
    prediction = Prediction(job, residual=residual, above=above or (), times=grid)
    mixed = None if draws_out is None else prediction.draws()
    parameters = None if parameters_out is None else prediction.subject_parameters()
    write_csv(prediction.pieces(), out or sys.stdout)
    if parameters is not None and parameters_out is not None:
        write_csv(parameters, parameters_out)
    if mixed is not None and draws_out is not None:
        _write_draws(mixed, draws_out)


def _write_draws(draws: "xarray.Dataset", path: Path) -> None:
    from nlmebma.csv_output import write_csv
    from nlmebma.files import new_file
    from nlmebma.prediction.subjects import draw_tables

    if path.suffix.lower() == ".csv":
        write_csv(draw_tables(draws), path)
        return
    with new_file(path) as partial:
        partial.write_bytes(draws.to_netcdf(engine="h5netcdf"))
