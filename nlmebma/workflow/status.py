"""The state of each task in a results folder, and the record of the jobs that were submitted for them."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, Field, TypeAdapter

from nlmebma.errors import UntrustworthyError
from nlmebma.files import new_file
from nlmebma.spec.cluster_settings import Scheduler
from nlmebma.workflow.attempts import read_attempt
from nlmebma.workflow.efforts import stored_screens
from nlmebma.workflow.folder import ResultsFolder
from nlmebma.workflow.manifest import Task
from nlmebma.workflow.preview import Preview
from nlmebma.workflow.schedulers import SCHEDULERS, JobId


class Job(BaseModel):
    """A task's place in the array in which it was last submitted."""

    scheduler: Scheduler
    id: str = Field(pattern=r"^\d+$")
    cluster: str = ""
    index: int

    @property
    def array(self) -> JobId:
        """The array, as its scheduler knows it."""
        return JobId(self.id, self.cluster)


_JOBS = TypeAdapter(dict[str, Job])


def read_jobs(folder: ResultsFolder) -> dict[str, Job]:
    """Return the submitted tasks' jobs, by key."""
    with suppress(FileNotFoundError, ValueError):
        return _JOBS.validate_json(folder.jobs_path.read_bytes())
    return {}


def write_jobs(folder: ResultsFolder, jobs: dict[str, Job]) -> None:
    """Replace the record of submitted tasks."""
    with new_file(folder.jobs_path) as partial:
        partial.write_bytes(_JOBS.dump_json(jobs, indent=2))


def status(folder: str | Path) -> pd.DataFrame:
    """Return each candidate's `state` (done, running, failed or waiting), `detail` and `log`, by model.

    `job` is the scheduler's id of the array that is running the task or is about to, or else empty. A job
    counts as queued until the scheduler says otherwise.
    """
    results = ResultsFolder(folder)
    jobs = read_jobs(results)
    query = cache(lambda scheduler, array: SCHEDULERS[scheduler].query(array))
    rows = {}
    for model, task in results.manifest().tasks.items():
        job = None if results.has_any_fit(task) else jobs.get(task.key)
        # The scheduler is asked before the files: a job that ends meanwhile has left its result.
        live = _is_live(job, query(job.scheduler, job.array)) if job else False
        state, detail, log = _state(results, task, job, live)
        in_hand = job.id if job and live is not False and state in ("running", "waiting") else ""
        rows[model] = state, detail, str(log) if log.is_file() else "", in_hand
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["state", "detail", "log", "job"])
    return table.rename_axis("model")


def _is_live(job: Job, reply: str | None) -> bool | None:
    """Whether a task is queued or running; None if the scheduler did not answer."""
    return None if reply is None else SCHEDULERS[job.scheduler].lists_task(reply, job.id, job.index)


def _state(folder: ResultsFolder, task: Task, job: Job | None, live: bool | None) -> tuple[str, str, Path]:
    attempt, log = read_attempt(folder.attempt_path(task.key)), folder.log_path(task.key)
    refused = attempt is not None and attempt.exit_status == UntrustworthyError.exit_status
    if not refused and (folder.has_fit(task) or (attempt is None and folder.has_any_fit(task))):
        return "done", "" if folder.has_fit(task.at("full")) else "light: it has next to no weight", log
    unknown = " (the scheduler did not answer, so it may have ended)" if live is None else ""
    if attempt and attempt.stopped and job and live is not False:
        return "waiting", f"stopped, and may start again in job {job.id}{unknown}", log
    if attempt and attempt.failure:
        return "failed", attempt.failure, log
    if attempt:
        return "running", f"{attempt.stage}, on {attempt.host}", log
    if job is None:
        return "waiting", "screened" if folder.stages(task).get("screen") else "not started", log
    if live is False:
        cause = f"Job {job.id} ended before the fit began: it was cancelled, or its set-up failed."
        return "failed", cause, folder.cluster / f"fit-{job.id}-{job.index}.log"
    return "waiting", f"submitted in job {job.id}{unknown}", log


def status_text(folder: str | Path) -> str:
    """Return the states, one task a line, then what to do next."""
    table = status(folder)
    width = max(map(len, table.index))
    lines = []
    for model, row in table.iterrows():
        lines.append(f"{model:<{width}}  {row.state:<7}  {row.detail}".rstrip())
        if row.state == "failed" and row.log:
            lines.append(f"{'':<{width}}  log: {row.log}")
    counts = ", ".join(f"{count} {state}" for state, count in table["state"].value_counts(sort=False).items())
    results = ResultsFolder(folder)
    if results.is_current(results.manifest()):
        advice = f"The results are complete, in {folder}."
    elif (table["state"] == "done").all():
        advice = (
            "The results are not complete. If no run or collecting job is still at work, run or submit "
            "again: nothing will be refitted."
        )
    elif (table["state"] == "failed").any() or not (
        (table["state"] == "running") | (table["job"] != "")
    ).any():
        advice = "There are no final weights yet. Run or submit again to do only what is missing."
    else:
        advice = "The final weights follow when all are done."
    return "\n".join([*lines, *_approximate_weights(results), "", f"{counts}. {advice}"])


def _approximate_weights(folder: ResultsFolder) -> list[str]:
    manifest = folder.manifest()
    screens = {} if manifest.complete else stored_screens(folder, manifest.tasks)
    if len(screens) < max(len(manifest.tasks), 2):
        return []
    return ["", Preview.of(folder.analysis(), screens).weights_text()]
