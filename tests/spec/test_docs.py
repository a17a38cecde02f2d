"""The examples in the manual's pages on analysis files."""

import re
import tomllib
from pathlib import Path

import pytest

from nlmebma.spec.analysis import Analysis

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


WHOLE, *FRAGMENTS = (
    block for page in ("analysis-file.md", "priors.md", "own-structures.md") for block in blocks(page, "toml")
)


@pytest.mark.parametrize("fragment", FRAGMENTS, ids=lambda fragment: fragment.splitlines()[0])
def test_each_fragment_adds_candidates_to_the_whole_file(fragment):
    analysis = Analysis(tomllib.loads(WHOLE + fragment), base=ROOT / "examples")
    assert len(analysis.candidates) > 2
    assert [note for note in analysis.notes if "same model" not in note] == []


@pytest.mark.parametrize("code", blocks("analysis-file.md", "python"), ids=["python"])
def test_python_runs(code):
    scope = {}
    exec(code, scope)
    assert "[models.one]" in scope["analysis"].text


def test_stan_listings_are_the_shipped_files():
    shipped = {path.read_text() for path in (ROOT / "examples").glob("*/*.stan")}
    assert set(blocks("own-structures.md", "stan")) < shipped
