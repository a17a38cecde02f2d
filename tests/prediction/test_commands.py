"""The commands, through the examples in the manual."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import xarray
from typer.testing import CliRunner

from nlmebma.cli import app
from nlmebma.errors import InputError

pytestmark = [pytest.mark.stan, pytest.mark.slow]

ROOT = Path(__file__).parents[2]
PATIENT = "examples/vancomycin/patient.csv"
REGIMENS = "--dose 250:1000:250 --every 12 --infusion 2"


def blocks(page, language):
    return re.findall(f"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"))


def invoke(line):
    return CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples" / "vancomycin", path / "examples" / "vancomycin")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path)
        assert invoke("nlmebma run examples/vancomycin/analysis.toml --out results --jobs 1").exit_code == 0
        yield path


@pytest.mark.parametrize("page", ["predictions.md", "dosing.md"])
def test_the_manuals_examples_run(page):
    results = [invoke(line) for block in blocks(page, "sh") for line in block.splitlines()]
    assert {result.exit_code for result in results} == {0}
    for shown in blocks(page, "text"):  # the digits depend on the platform's arithmetic
        assert any(re.sub(r"[\d\s]", "", shown) == re.sub(r"[\d\s]", "", r.stdout) for r in results)
        assert any(shown.splitlines()[-1][:50] in result.stdout for result in results)
    exec("\n".join(blocks(page, "python")), {})


def test_the_command_writes_what_python_returns():
    import nlmebma

    invoke(f"nlmebma predict results {PATIENT} --level forecast --above 20.0 --draws 500 --out table.csv")
    expected = nlmebma.load("results").predict(PATIENT, level="forecast", above=["20.0"], draws=500).summary()
    pd.testing.assert_frame_equal(pd.read_csv("table.csv", dtype={"ID": str}), expected, check_dtype=False)


def test_both_formats_hold_the_same_draws():
    for name in ("draws.nc", "draws.csv"):
        invoke(f"nlmebma predict results {PATIENT} --draws 50 --times 5 --shift CL=-0.3 --draws-out {name}")
    table = pd.read_csv("draws.csv")
    with xarray.open_dataset("draws.nc", engine="h5netcdf") as draws:
        assert table["value"].to_numpy() == pytest.approx(draws["value"].values.ravel())
        assert table["model"][::5].tolist() == draws["model"].values.ravel().tolist()
        assert table["CL"][::5].to_numpy() == pytest.approx(
            draws["parameters"].sel(parameter="CL").values.ravel()
        )
    assert set(table["what_if"]) == {"shift CL=-0.3"}


def test_creatinine_in_the_wrong_unit_gets_no_best_regimen():
    pd.read_csv(PATIENT).assign(SCR=11.0).iloc[:1].to_csv("per_litre.csv", index=False)
    output = invoke(f"nlmebma dose results per_litre.csv {REGIMENS} --auc24 1:").stdout
    assert "No best regimen: a covariate lies outside" in output
    assert "<- best" not in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"predict --out {PATIENT}", "replace the data file"),
        ("predict --times 0:24", "FIRST:LAST:STEP"),
        ("predict --times 0:1e9:1", "steps"),
        ("predict --shift CL", "expected a number"),
        ("predict --for 1", "changes nothing"),
        ("predict --draws-out draws.txt", ".nc or .csv"),
        ("predict --level forecast --draws-out draws.nc", "not whole subjects"),
        ("exposure --from 0 --to 24 --level forecast", "individual"),
        (f"dose {REGIMENS} --trough 10-20", "LOW:HIGH"),
        (f"dose {REGIMENS} --trough 10:20 --to 72", "--next-dose"),
        (f"dose {REGIMENS} --trough 10:20 --id 7", "no ID 7"),
    ],
)
def test_bad_usage_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        invoke(f"nlmebma {arguments} results {PATIENT}")
