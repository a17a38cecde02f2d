import os
import subprocess
import sys

import pytest

from tests.runs.stand_ins import ANALYSIS, NLMEBMA, simulated_csv


def command(*arguments, **variables):
    return subprocess.run([*NLMEBMA, *arguments], env=os.environ | variables, capture_output=True, text=True)


def test_help_imports_nothing_heavy():
    code = "import sys, nlmebma.cli; print({'numpy', 'pandas', 'pydantic', 'scipy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("analysis.toml", ANALYSIS.replace("random", "randon"), "random"),
        ("analysis.toml", ANALYSIS.replace("train.csv", "absent.csv"), "absent.csv"),
        ("train.csv", simulated_csv().replace("2,0,100", "2,0,lots"), "row 6"),
    ],
    ids=["misspelt key", "missing file", "text for a number"],
)
def test_bad_input_exits_2_before_anything_is_installed_or_written(analysis, tmp_path, name, text, message):
    analysis.with_name(name).write_text(text)
    done = command("run", analysis, "--out", tmp_path / "out", NLMEBMA_CACHE=str(tmp_path / "cache"))
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["study"]


@pytest.mark.stan
@pytest.mark.slow
def test_results_go_to_standard_output_and_messages_to_standard_error(analysis, results):
    done = command("run", analysis, "--out", results)
    assert done.stdout.startswith("Model")
    assert all(text in done.stdout for text in ("published", "A weight is", "report.html"))
    assert "nothing to redo" in done.stderr
    assert "2 done. The results are complete" in command("status", results).stdout


def test_status_refuses_another_folder(tmp_path):
    done = command("status", tmp_path)
    assert (done.returncode, "no readable manifest.json" in done.stderr) == (2, True)


def test_doctor_can_look_without_installing(tmp_path):
    done = command("doctor", "--no-repair", NLMEBMA_CACHE=str(tmp_path / "cache"), CMDSTAN="")
    assert (done.returncode, "not installed" in done.stdout, "not compiled" in done.stdout) == (1, True, True)
    assert not (tmp_path / "cache").exists()
