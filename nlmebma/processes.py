"""The cores that this process may use, and ending the processes that it started."""

import os
import signal
import sys
from contextlib import suppress

import psutil


def available_cores() -> int:
    """Return the cores that we were given, by the affinity mask or a scheduler, rather than the host's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    granted = [os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS")]
    return max(1, min([cores, *(int(count) for count in granted if count.isdecimal())]))


def end_tree(pid: int) -> None:
    """Kill a process and its descendants."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        if pid != os.getpid():
            root.suspend()  # so that it starts nothing more
        for member in [*root.children(recursive=True), root]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def end_group(leader: int) -> None:
    """Kill a process that leads its own group, and all that it started, even if it has died already."""
    if sys.platform == "win32":
        end_tree(leader)
    else:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the latter for a dead group
            os.killpg(leader, signal.SIGKILL)
