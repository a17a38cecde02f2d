"""Run tasks in worker processes on this machine. A cluster job does the same with a single task."""

import json
import logging
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from nlmebma.errors import InputError, NlmebmaError, UntrustworthyError
from nlmebma.files import remove
from nlmebma.processes import end_group
from nlmebma.workflow.attempts import HEARTBEAT_SECONDS, record_attempt
from nlmebma.workflow.folder import ResultsFolder
from nlmebma.workflow.manifest import Task
from nlmebma.workflow.progress import Bars

log = logging.getLogger(__name__)

WORKER = (sys.executable, "-P", "-m", "nlmebma.workflow.worker")

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_ERRORS = {kind.exit_status: kind for kind in (NlmebmaError, InputError, UntrustworthyError)}

_News = queue.SimpleQueue[tuple["_Worker", dict[str, Any]]]


class _Worker:
    """A worker process, in a process group of its own so that its Stan processes end with it."""

    def __init__(self, folder: ResultsFolder, news: _News) -> None:
        self.model = self.stage = ""
        self.cores = 0
        self.started = 0.0
        self._temporary = Path(tempfile.mkdtemp(prefix="nlmebma-"))
        environment = {
            **os.environ,
            **dict.fromkeys(_THREAD_LIMITS, "1"),
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            "TMPDIR": str(self._temporary),
        }
        self._process = subprocess.Popen(
            [*WORKER, folder.path, self._temporary],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
        threading.Thread(target=self._relay, args=(news,), daemon=True).start()

    def start(self, model: str, task: Task, cores: int) -> None:
        self.model, self.cores, self.stage, self.started = model, cores, "starting", time.monotonic()
        order = json.dumps({"model": model, "key": task.key, "cores": cores})
        assert self._process.stdin
        with suppress(BrokenPipeError):  # its death is on its way through the news
            os.write(self._process.stdin.fileno(), f"{order}\n".encode())

    def stop(self) -> None:
        end_group(self._process.pid)
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()
        remove(self._temporary)

    def _relay(self, news: _News) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                with suppress(ValueError):  # a line cut short by the worker's death
                    news.put((self, json.loads(line)))
        status = self._process.wait()
        how = f"was killed ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
        news.put((self, {"failure": f"Its process {how}. Check the memory available.", "exit_status": 1}))


def run_tasks(folder: ResultsFolder, tasks: Mapping[str, Task], cores: int) -> None:
    """Run the tasks in the order given. If any fails, finish the rest and then raise."""
    waiting = list(tasks)
    news: _News = queue.SimpleQueue()
    workers: list[_Worker] = []
    failures: dict[str, tuple[str, int]] = {}
    last_heartbeat = 0.0

    def attempt(worker: _Worker) -> Path:
        return folder.attempt_path(tasks[worker.model].key)

    try:
        with Bars(len(tasks)) as bars:
            while waiting or any(worker.cores for worker in workers):
                while waiting and (free := cores - sum(worker.cores for worker in workers)):
                    if all(worker.cores for worker in workers):
                        workers.append(_Worker(folder, news))
                    worker = next(worker for worker in workers if not worker.cores)
                    share = share_of_cores([tasks[model].cost for model in waiting], free)
                    model = waiting.pop(0)
                    worker.start(model, tasks[model], share)
                    record_attempt(attempt(worker), stage=worker.stage)
                    bars.show(model, worker.stage, 0)
                if time.monotonic() - last_heartbeat > HEARTBEAT_SECONDS:
                    last_heartbeat = time.monotonic()
                    for worker in workers:
                        if worker.cores:
                            record_attempt(attempt(worker), stage=worker.stage)
                try:
                    worker, message = news.get(timeout=HEARTBEAT_SECONDS)
                except queue.Empty:
                    continue
                if worker not in workers:
                    continue
                if "stage" in message:
                    worker.stage = message["stage"]
                    bars.show(worker.model, worker.stage, message["share"])
                    continue
                if "failure" in message:
                    worker.stop()
                    workers.remove(worker)
                if worker.cores and "failure" in message:
                    record_attempt(attempt(worker), **message)
                    failures[worker.model] = message["failure"], message["exit_status"]
                    bars.finish(worker.model, "failed")
                elif worker.cores:
                    attempt(worker).unlink(missing_ok=True)
                    bars.finish(worker.model, f"done in {time.monotonic() - worker.started:.0f} s")
                worker.cores = 0
    finally:
        for worker in workers:
            worker.stop()
        for worker in workers:
            if worker.cores:
                record_attempt(attempt(worker), failure="It was interrupted, or stopped at a time limit.")
    if failures:
        raise unfinished_error(folder, {model: (tasks[model], *failures[model]) for model in failures})


def share_of_cores(costs: list[float], free: int) -> int:
    """Return the cores for the first of the waiting tasks: its share of their cost, and at least one."""
    return max(1, int(free * costs[0] / sum(costs) + 1e-9))


def unfinished_error(folder: ResultsFolder, failures: Mapping[str, tuple[Task, str, int]]) -> NlmebmaError:
    """Return the error for tasks with these causes and exit statuses: status 3 only if all have it."""
    causes = [
        f"{model}: {cause.removeprefix(f'{model}: ')}\n  Log: {folder.log_path(task.key)}"
        for model, (task, cause, _) in failures.items()
    ]
    return _ERRORS[min(status for _, _, status in failures.values())](
        "\n".join(causes) + "\nNo weights or predictions were written, because they need every candidate. "
        "Finished fits are kept, and the next run redoes only the rest."
    )
