"""`nlmebma data`: print a file's records as they were understood."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

log = logging.getLogger(__name__)


def data(
    file: Annotated[Path, typer.Argument(help="A text, Excel or SAS transport data file.")],
    analysis: Annotated[
        Path | None,
        typer.Option(help="Read FILE as this analysis file's data table says; the rest may be unfinished."),
    ] = None,
    rows: Annotated[bool, typer.Option("--rows", help="Start each line with its row in FILE.")] = False,
) -> None:
    """Print a data file's records as they were understood, as CSV."""
    from nlmebma.csv_output import write_csv
    from nlmebma.records.read import read_records
    from nlmebma.spec.data_settings import DataSettings

    settings = DataSettings()
    if analysis is not None:
        from nlmebma.spec.analysis import read_data_settings

        settings = read_data_settings(analysis)
    training = settings.train is not None and settings.train.resolve() == file.resolve()
    if settings.keep is not None and not training:
        log.info("keep is not applied, because this is not the analysis's train file.")
    records = read_records(file, settings, training=training)
    table = records.as_table()
    whole = [
        name
        for name, column in table.items()
        if column.dtype == float and (column.dropna() % 1 == 0).all() and not (column.abs() > 2**53).any()
    ]
    table = table.astype(dict.fromkeys(whole, "Int64"))
    if rows:
        table.insert(0, "row", records.events["row"], allow_duplicates=True)
    write_csv(table, sys.stdout)
    for message in (*records.notes, f"{records.source}: {records.summary}."):
        log.info(message)
