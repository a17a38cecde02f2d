"""Whole commands, killed, crashed and raced. benchmarks/interruptions.py kills at random moments."""

import os
import shlex
import signal
import subprocess

import pytest

import nlmebma
from tests.runs.stand_ins import (
    NLMEBMA,
    processes_using,
    stand_in_cmdstan,
    tables,
    wait_until,
    write_study,
)

pytestmark = [pytest.mark.stan, pytest.mark.slow]


def start(analysis, out, variables):
    return subprocess.Popen(
        [*NLMEBMA, "run", analysis, "--out", out, "--jobs", "1"],
        env=os.environ | variables,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    )


def finish(process):
    messages = process.communicate()[1]
    assert "Traceback" not in messages
    return process.returncode, messages


def test_kills_and_a_crash_leave_no_process_and_change_no_table(analysis, original, tmp_path):
    site, out = tmp_path / "cmdstan", tmp_path / "out"
    hang, hanging, crash = (tmp_path / name for name in ("hang", "hanging", "crash"))
    sampler = (
        f"cd {shlex.quote(str(tmp_path))}; [ ! -e hang ] || {{ touch hanging; sleep 600; }}\n"
        "if rm crash 2> /dev/null; then kill -9 $$; fi"
    )

    def interrupt(number, variables, reached):
        reached.unlink(missing_ok=True)
        process = start(analysis, out, variables)
        wait_until(reached.exists)
        states = nlmebma.status(out)["state"]
        process.send_signal(number)
        assert finish(process)[0] in (128 + number, -number)
        wait_until(lambda: not processes_using(variables["NLMEBMA_CACHE"]), patience=20)
        assert not (out / "weights.csv").exists()
        return states.to_dict()

    variables = stand_in_cmdstan(site, seconds=600)
    for number in (signal.SIGTERM, signal.SIGINT):
        assert set(interrupt(number, variables, site / "compiled").values()) == {"waiting"}

    variables = stand_in_cmdstan(site, seconds=0, sampler=sampler)
    hang.touch()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGKILL):
        assert interrupt(number, variables, hanging) == {"fitted": "running", "published": "waiting"}
        assert nlmebma.status(out).loc["fitted", "state"] == "failed"

    hang.rename(crash)
    status, messages = finish(start(analysis, out, variables))
    assert (status, "fitted: a Stan chain stopped" in messages) == (1, True)
    assert nlmebma.status(out)["state"].to_dict() == {"fitted": "failed", "published": "done"}

    status, messages = finish(start(analysis, out, variables))
    assert (status, "1 already fitted" in messages) == (0, True)
    assert tables(out) == tables(original)


def test_simultaneous_runs_on_an_empty_cache_match_serial_ones(analysis, original, tmp_path, no_plots):
    """Two have different data, and a third shares the first one's folder."""
    other = write_study(tmp_path / "other", seed=2)
    variables = stand_in_cmdstan(tmp_path / "cmdstan", seconds=1)
    runs = [(analysis, "first"), (other, "second"), (analysis, "first")]
    processes = [start(source, tmp_path / out, variables) for source, out in runs]
    outcomes = [finish(process) for process in processes]
    assert [status for status, _ in outcomes] == [0, 0, 0]
    assert sum("nothing to redo" in messages for _, messages in outcomes) == 1
    assert (tmp_path / "cmdstan/compiled").read_text().count("model.o") == 1
    assert tables(tmp_path / "first") == tables(original)
    serial = nlmebma.run(other, tmp_path / "serial").path
    assert tables(serial).items() <= tables(tmp_path / "second").items()
    assert tables(serial)["weights.csv"] != tables(original)["weights.csv"]
