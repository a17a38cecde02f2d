"""`run`: the whole job on this machine."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, TypeAlias, overload

from nlmebma.averaging.relevance import in_doubt
from nlmebma.errors import NlmebmaError, UntrustworthyError
from nlmebma.files import describe_os_error
from nlmebma.inference.fit import import_estimators
from nlmebma.inference.screen import Screen
from nlmebma.messages import messages_shown
from nlmebma.processes import cores_for
from nlmebma.spec.analysis import Analysis
from nlmebma.toolchain.build import build_all
from nlmebma.workflow.attempts import record_attempt
from nlmebma.workflow.check import warn_as_check_does
from nlmebma.workflow.efforts import assign_efforts, stored_screens
from nlmebma.workflow.folder import ResultsFolder
from nlmebma.workflow.manifest import Manifest, Task, distinct
from nlmebma.workflow.plan import Plan, plan_for
from nlmebma.workflow.pool import Failure, run_tasks, unfinished_error
from nlmebma.workflow.preview import Preview
from nlmebma.workflow.study import Study
from nlmebma.workflow.worker import stored_inputs

log = logging.getLogger(__name__)

Source: TypeAlias = Analysis | str | Path


@overload
def run(
    analysis: Source,
    out: str | Path,
    *,
    jobs: int | None = ...,
    seed: int | None = ...,
    quick: Literal[False] = ...,
) -> Study: ...
@overload
def run(
    analysis: Source, out: str | Path, *, jobs: int | None = ..., seed: int | None = ..., quick: bool
) -> Study | Preview: ...
def run(
    analysis: Source,
    out: str | Path,
    *,
    jobs: int | None = None,
    seed: int | None = None,
    quick: bool = False,
) -> Study | Preview:
    """Fit and weigh the candidates, predict and validate any external data, and write the report.

    Run again, it redoes only what has changed or is missing.

    Parameters
    ----------
    analysis
        An analysis file, an `Analysis`, or a results folder whose analysis is to be repeated.
    out
        The results folder.
    jobs
        The cores to use; by default all that this process was given. It never changes a result.
    seed
        Replaces the analysis's seed.
    quick
        Stop at approximate weights and estimates, unless the final ones are there or cost nothing.
    """
    cores = cores_for(jobs)
    folder = ResultsFolder(out)
    with messages_shown():
        plan = plan_for(folder, analysis, seed)
        try:
            return _bring_up_to_date(folder, plan, cores, quick)
        except OSError as error:
            raise NlmebmaError(describe_os_error(error)) from error


def prepare(folder: ResultsFolder, plan: Plan, cores: int) -> None:
    """Put the inputs in place, compile and check."""
    folder.begin(plan.manifest, plan.copies)
    build_all([candidate.structure for candidate in plan.analysis.candidates.values()], cores)
    warn_as_check_does(stored_inputs(folder)[0])


def unfinished(folder: ResultsFolder) -> dict[str, Task]:
    """Record the efforts that are now called for, and return the tasks that are not done, longest first."""
    tasks = assign_efforts(folder, folder.manifest().tasks, *stored_inputs(folder))
    folder.assign(tasks)
    return {model: task for model, task in distinct(tasks).items() if not folder.has_fit(task)}


def _bring_up_to_date(folder: ResultsFolder, plan: Plan, cores: int, quick: bool) -> Study | Preview:
    with ExitStack() as held:
        if not (current := folder.is_current(plan.manifest)):  # before locking: it may be read-only
            held.enter_context(folder.lock())
            current = folder.is_current(plan.manifest)  # another run may have done it while we waited
        if current:
            log.info("%s is up to date: nothing to redo.", folder.name)
            return Study(folder)
        prepare(folder, plan, cores)
        failures, screens = _screen(folder, plan.manifest, cores)
        if screens and not failures:
            preview = Preview.of(plan.analysis, screens)
            if quick:
                return preview
            if len(screens) > 1:
                log.info("%s", preview.weights_text())
        elif failures and quick:
            raise unfinished_error(folder, failures)
        return finish(folder, fit_all(folder, cores, failures), cores)


def _screen(
    folder: ResultsFolder, manifest: Manifest, cores: int
) -> tuple[dict[str, Failure], dict[str, Screen]]:
    if not manifest.train_hash:
        return {}, {}
    done = stored_screens(folder, manifest.tasks)
    waiting = {
        model: task.at("screen") for model, task in manifest.distinct_tasks.items() if model not in done
    }
    return run_tasks(folder, waiting, cores), stored_screens(folder, manifest.tasks)


def fit_all(folder: ResultsFolder, cores: int, failures: dict[str, Failure]) -> dict[str, Failure]:
    """Fit what is called for until nothing more is. Return these failures and any new ones."""
    total, first = len(folder.manifest().distinct_tasks), True
    while tasks := {model: task for model, task in unfinished(folder).items() if model not in failures}:
        if first:
            done = total - len(tasks) - len(failures)
            reused = f"; {done} already fitted" if done else ""
            log.info("Candidates to fit: %d%s. Cores: %d.", len(tasks), reused, cores)
        else:
            why = "may carry weight under averaging, stacking or a changed prior"
            log.info("Refining %s, which %s.", ", ".join(tasks), why)
        import_estimators()
        failures, first = failures | run_tasks(folder, tasks, cores), False
    return failures


def finish(folder: ResultsFolder, failures: Mapping[str, Failure], cores: int = 1) -> Study:
    """Write the results; or, after failures, only the finished candidates' draws, and then raise them."""
    from nlmebma.workflow.outputs import publish_posteriors, publish_results  # slow, and often not needed

    try:
        publish_posteriors(folder)
    finally:
        if failures:
            raise unfinished_error(folder, failures)
    study = Study(folder)
    _refuse_doubtful_weights(folder, study)
    publish_results(folder, study.analysis, study.on_cores(cores), study.external)
    study.manifest = folder.manifest()
    return study


def _refuse_doubtful_weights(folder: ResultsFolder, study: Study) -> None:
    doubtful, failures = in_doubt(study.ensemble), {}
    for model, task in study.manifest.tasks.items():
        if model in doubtful:
            low, high = study.ensemble.weights.loc[model, ["weight_low", "weight_high"]]
            why = study.ensemble.fits[model].notes[-1]
            cause = f"Its weight may be anywhere from {low:.2f} to {high:.2f}. {why}"
            failures[model] = Failure(task, cause, UntrustworthyError.exit_status)
        else:
            folder.attempt_path(task.key).unlink(missing_ok=True)
    for task, cause, exit_status in failures.values():
        record_attempt(folder.attempt_path(task.key), failure=cause, exit_status=exit_status)
    if failures:
        raise unfinished_error(folder, failures)
