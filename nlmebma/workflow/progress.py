"""Progress of the running tasks: bars on a terminal, and a line for each task that ends."""

import logging
import sys
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

log = logging.getLogger(__name__)


class Bars:
    """One bar for each running task, under one for them all."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._ended = 0
        self._bars: dict[str, TaskID] = {}
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[stage]}", markup=False),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO)),
        )
        self._all = self._progress.add_task("All candidates", total=total, stage="")

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_error: object) -> None:
        if not self._progress.disable:  # stopping a disabled display prints a blank line
            self._progress.stop()

    def show(self, model: str, stage: str, share: float) -> None:
        """Show how far a task has got."""
        if model not in self._bars:
            self._bars[model] = self._progress.add_task(model, total=1, stage=stage)
        self._progress.update(self._bars[model], completed=min(share, 0.99), stage=stage)

    def finish(self, model: str, outcome: str) -> None:
        """Replace a task's bar with a line that says how it ended."""
        self._ended += 1
        self._progress.remove_task(self._bars.pop(model))
        self._progress.advance(self._all)
        log.info("[%d/%d] %s: %s", self._ended, self._total, model, outcome)
