"""The README's example and the tutorial, run as they are written; and the manual's links."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from nlmebma.cli import app

ROOT = Path(__file__).parents[1]


def follow(page):
    """Save each file that a page lists and run each of its commands, in order."""
    listings = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    for language, text in listings:
        if name := {"toml": "analysis.toml", "csv": "patient.csv"}.get(language):
            Path(name).write_text(text, "utf-8")
        for command in re.findall(r"^\$ nlmebma (.*)", text, re.MULTILINE):
            result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
            assert result.exit_code == 0, result.output


@pytest.mark.stan
@pytest.mark.slow
def test_the_readme_shows_its_examples_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "data", "data")
    follow(ROOT / "README.md")
    page = (ROOT / "README.md").read_text("utf-8")
    for row in pd.read_csv("results/weights.csv").itertuples():
        (shown,) = re.findall(rf"^{row.model} .* (-\d+\.\d+)", page, re.MULTILINE)
        assert row.log_evidence == pytest.approx(float(shown), abs=0.1)
    peaks = pd.read_csv("ratios.csv", index_col="model").query("metric == 'cmax'")
    for model, row in peaks[["q50", "q2.5", "q97.5", "p_within"]].iterrows():
        (line,) = re.findall(rf"^\| `{model}` .*", page, re.MULTILINE)
        assert row.tolist() == pytest.approx(list(map(float, re.findall(r"\d\.\d+", line))), abs=0.04)


@pytest.mark.stan
@pytest.mark.slow
def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "data" / "theophylline.csv", "study.csv")
    follow(ROOT / "docs" / "tutorial.md")
    assert Path("results/report.html").stat().st_size
    assert pd.read_csv("level.csv").query("model == 'average'")["samples_used"].tolist() == [1, 1]


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/**/*.md")]:
        for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text("utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            headings = (
                re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                if anchor and target.is_file()
                else []
            )
            anchors = ["", *(re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings)]
            if not target.exists() or anchor not in anchors:
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []
