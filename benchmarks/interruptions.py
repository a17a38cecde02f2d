"""Kill `nlmebma run` at random moments, run it again, and compare with an uninterrupted run.

    python -m benchmarks.interruptions [--kills 20] [--seed 1]

Every trial starts from an empty cache and an empty folder. A stand-in compiler keeps that quick.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.runs.stand_ins import (
    ANALYSIS,
    NLMEBMA,
    processes_using,
    stand_in_cmdstan,
    tables,
    write_study,
)

SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def prepare(folder: Path, analysis: Path) -> tuple[list[str], dict[str, str]]:
    environment = os.environ | stand_in_cmdstan(folder / "cmdstan", seconds=2)
    return [*NLMEBMA, "run", str(analysis), "--out", str(folder / "out")], environment


def trial(folder: Path, analysis: Path, number: signal.Signals, delay: float) -> tuple[str, int] | None:
    """Return the last message before the kill and the processes left, or None if the run ended first."""
    command, environment = prepare(folder, analysis)
    with (folder / "messages").open("w+") as messages:
        process = subprocess.Popen(
            command,
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=messages,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        time.sleep(delay)
        if process.poll() is not None:
            return None
        said = (folder / "messages").read_text().splitlines()
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)  # Ctrl-C reaches the group
        process.wait()
    time.sleep(0.5)
    left = len(processes_using(environment["NLMEBMA_CACHE"]))
    subprocess.run(command, env=environment, capture_output=True, check=True)
    return said[-1][:44] if said else "(starting)", left


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng, faults, kills = random.Random(options.seed), 0, 0
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        analysis = write_study(root, ANALYSIS.replace("[data]", "[data]\nholdout = 0.2"))
        command, environment = prepare(root / "whole", analysis)
        started = time.monotonic()
        subprocess.run(command, env=environment, capture_output=True, check=True)
        duration, expected = time.monotonic() - started, tables(root / "whole/out")
        print(f"An uninterrupted run takes {duration:.1f} s.")
        while kills < options.kills:
            number, delay = SIGNALS[kills % len(SIGNALS)], rng.uniform(0, duration)
            folder = Path(tempfile.mkdtemp(dir=root))
            if outcome := trial(folder, analysis, number, delay):
                last, left = outcome
                same = tables(folder / "out") == expected
                kills += 1
                faults += not same or (left > 0 and number != signal.SIGKILL)
                print(
                    f"{number.name:8}{delay:5.1f} s  same tables: {same}  left: {left}  after: {last}",
                    flush=True,
                )
    print(f"{faults} faults in {kills} kills.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
