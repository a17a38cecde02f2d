"""The demo, and the manual's examples, which start from its results."""

import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

import nlmebma
from nlmebma.cli import app
from nlmebma.spec.cluster_settings import ClusterSettings
from nlmebma.workflow.demo import run_demo
from tests.spec.test_docs import blocks

DOCS = Path(__file__).parents[2] / "docs"
COMMANDS = {name: each for name, each in typer.main.get_command(app).commands.items() if not each.hidden}


def text_of(*pages):
    return "".join((DOCS / page).read_text(encoding="utf-8") for page in pages)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return run_demo(tmp_path_factory.mktemp("demo") / "demo-results", jobs=2)[0]


@pytest.fixture
def in_demo(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo.path, tmp_path / "demo-results"))


@pytest.mark.stan
@pytest.mark.slow
class TestWithTheDemo:
    def test_candidates_share_the_weight_and_held_out_subjects_are_predicted(self, demo):
        assert (demo.weights["weight"] > 0.03).sum() >= 4
        predicted = set(pd.read_csv(demo.path / "predictions.csv", dtype={"ID": str})["ID"])
        assert predicted == set(demo.external.ids)
        assert len(predicted | set(demo.train.ids)) == len(predicted) + demo.train.n_subjects == 59

    def test_the_first_session_runs(self, in_demo):
        (session,) = blocks("commands.md", "console")
        for line in session.splitlines()[1:]:
            result = CliRunner().invoke(app, shlex.split(line)[2:], catch_exceptions=False)
            assert result.exit_code == 0, result.output
        assert set(pd.read_csv("first-day.csv")["metric"]) == {"auc", "cmax", "cmin"}

    def test_the_python_examples_run(self, in_demo):
        scope = {}
        for code in blocks("python.md", "python"):
            exec(code, scope)
        assert scope["average"]["samples_used"].tolist() == [0, 1]
        assert scope["choice"].best["A"]

    def test_the_questions_examples_run_and_the_command_gives_the_same_ratios(self, in_demo):
        scope = {}
        exec("\n".join(blocks("questions.md", "python")), scope)
        assert 0.05 < scope["p_success"] < 0.95
        scope["babies"].to_csv("babies.csv", index=False)
        line = "compare . babies.csv --by STATE --reference well --from 0 --to 48 --out ratios.csv"
        assert CliRunner().invoke(app, line.split(), catch_exceptions=False).exit_code == 0
        pd.testing.assert_frame_equal(pd.read_csv("ratios.csv"), scope["ratios"].table, check_dtype=False)
        assert pd.read_csv("derived.csv")["q50"].tolist() == pytest.approx(
            scope["study"].derived["q50"].tolist()
        )

    def test_every_file_and_main_column_is_described(self, demo):
        page = text_of("outputs.md", "predictions.md", "validation.md")
        names = {Path(name).parts[0] for name in demo.manifest.files}
        names |= json.loads((demo.path / "manifest.json").read_text()).keys()
        for table in ("weights", "parameters", "predictions", "validation"):
            columns = pd.read_csv(demo.path / f"{table}.csv").columns
            names |= {re.sub("_(low|high)$|(?<=^mcse_).*", "", column) for column in columns}
        assert [name for name in names if not re.search(f"`{re.escape(name)}[`/]", page)] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_described(name):
    page = text_of("commands.md")
    (line,) = re.findall(rf"^\| [^|]*`{name}[ `].*", page, re.MULTILINE)
    linked = text_of(*re.findall(r"\]\(([\w-]+\.md)", line))
    shared = page[page.index("| Option |") :] + text_of("predictions.md").partition("## What if")[2]
    described = {"--out", *re.findall(r"--[\w-]+", line + linked + shared)}
    described |= {f"--{key.replace('_', '-')}" for key in ClusterSettings.model_fields if name == "submit"}
    options = [{*each.opts, *each.secondary_opts} for each in COMMANDS[name].params if "--" in each.opts[0]]
    assert [spellings for spellings in options if not spellings & described] == []


def test_the_cluster_table_is_valid_and_every_key_is_described():
    (table,) = blocks("clusters.md", "toml")
    assert ClusterSettings(**tomllib.loads(table)["cluster"]).cores == 4
    page = text_of("clusters.md")
    assert [key for key in ClusterSettings.model_fields if f"`{key}`" not in page] == []


@pytest.mark.parametrize("name", nlmebma.__all__)
def test_every_public_name_loads_and_is_described(name):
    assert getattr(nlmebma, name).__doc__
    assert name in text_of("python.md")
