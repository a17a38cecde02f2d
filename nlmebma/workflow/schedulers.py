"""What differs between Slurm and Grid Engine: directives, commands and variables."""

import math
import re
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from nlmebma.errors import InputError, NlmebmaError
from nlmebma.spec.cluster_settings import ClusterSettings

_PATIENCE_SECONDS = 120
_SLURM_LOGS = {"fit": "fit-%A-%a.log", "collect": "collect-%j.log"}


@dataclass(frozen=True)
class Scheduler:
    """One scheduler's vocabulary."""

    prefix: str  # of a directive
    index: str  # the variable that numbers an array's tasks, from 1
    cores: str  # the variable with the cores that a job was given
    directives: Callable[
        [ClusterSettings, str, int], list[str]
    ]  # for a job's name and its array's size, or 0
    submit_command: Callable[[Path, Sequence[str]], list[str]]  # for a script, to start after these jobs
    query_command: Callable[
        [str], list[str]
    ]  # succeeds and prints something while a job is queued or running

    def submit(self, script: Path, after: Sequence[str] = ()) -> str:
        """Submit a script from its own folder, where its log then goes, and return the job's id."""
        command = self.submit_command(script, after)
        try:
            reply = _ask(command, script.parent)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise NlmebmaError(
                f"Cannot run {command[0]}: {error}. Submit from a machine of the cluster, check --scheduler, "
                "or use --dry-run to write the scripts only."
            ) from error
        job = re.search(r"^(\d+)(?:[;.]\S*)?\s*$", reply.stdout, re.MULTILINE)
        if reply.returncode or not job:
            raise NlmebmaError(
                f"{command[0]} did not accept {script}:\n{(reply.stderr + reply.stdout).strip()}\n"
                "Correct the [cluster] table or the options, and submit again."
            )
        return job[1]

    def is_live(self, job: str) -> bool | None:
        """Whether a job is queued or running; None where the scheduler cannot be asked."""
        try:
            reply = _ask(self.query_command(job))
        except (OSError, subprocess.TimeoutExpired):
            return None
        if reply.returncode:
            return False if re.search("Invalid job id|do not exist", reply.stderr + reply.stdout) else None
        return bool(reply.stdout.strip())


def _ask(command: list[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=_PATIENCE_SECONDS
    )


def _given(options: dict[str, object]) -> list[str]:
    return [template.format(value) for template, value in options.items() if value]


def _slurm_directives(settings: ClusterSettings, name: str, size: int) -> list[str]:
    throttle = f"%{settings.throttle}" if settings.throttle else ""
    return _given(
        {
            "--job-name=nlmebma-{}": name,
            "--array=1-{}": size and f"{size}{throttle}",
            "--output={}": _SLURM_LOGS[name],
            "--ntasks={}": 1,
            "--cpus-per-task={}": settings.cores,
            "--mem={}": settings.memory,
            "--time={}": settings.time,
            "--partition={}": settings.queue,
            "--account={}": settings.account,
        }
    )


def _sbatch(script: Path, after: Sequence[str]) -> list[str]:
    options = [f"--dependency=afterany:{':'.join(after)}"] if after else []
    # Slurm reads the whole path of a log as a pattern, the working directory included.
    folder = str(script.parent.resolve())
    if "\\" in folder:
        raise InputError(f"Slurm cannot write logs in {folder}. Choose an --out with no backslash.")
    if "%" in folder:
        options.append(f"--output={folder.replace('%', '%%')}/{_SLURM_LOGS[script.stem]}")
    return ["sbatch", "--parsable", *options, script.name]


def _grid_engine_directives(settings: ClusterSettings, name: str, size: int) -> list[str]:
    per_core = hours = None
    if settings.memory:  # Grid Engine counts memory per slot
        megabytes = int(settings.memory[:-1]) * (1024 if settings.memory.endswith("G") else 1)
        per_core = math.ceil(megabytes / settings.cores)
    if settings.time:  # and knows no days
        days, _, clock = settings.time.rpartition("-")
        hour, _, rest = clock.partition(":")
        hours = f"{24 * int(days or 0) + int(hour)}:{rest}"
    return _given(
        {
            "-N nlmebma-{}": name,
            "-t 1-{}": size,
            "-tc {}": size and settings.throttle,
            "-S {}": "/bin/bash",
            "-cwd": True,
            "-j {}": "y",
            "-o {}.log": f"{name}-$JOB_ID-$TASK_ID" if size else f"{name}-$JOB_ID",
            "-pe {}": settings.cores > 1 and f"{settings.parallel_environment} {settings.cores}",
            "-l h_vmem={}M": per_core,
            "-l h_rt={}": hours,
            "-q {}": settings.queue,
            "-A {}": settings.account,
        }
    )


# The collecting job waits for the array however it ends: after a failure it is what reports the cause.
SCHEDULERS = {
    "slurm": Scheduler(
        prefix="#SBATCH",
        index="SLURM_ARRAY_TASK_ID",
        cores="SLURM_CPUS_PER_TASK",
        directives=_slurm_directives,
        submit_command=_sbatch,
        query_command=lambda job: ["squeue", "--noheader", "--format=%i", "--jobs", job],
    ),
    "sge": Scheduler(
        prefix="#$",
        index="SGE_TASK_ID",
        cores="NSLOTS",
        directives=_grid_engine_directives,
        submit_command=lambda script, after: [
            "qsub",
            "-terse",
            *(["-hold_jid", ",".join(after)] if after else []),
            script.name,
        ],
        query_command=lambda job: ["qstat", "-j", job],
    ),
}
