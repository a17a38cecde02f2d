"""Imports run one way, in the order that the architecture page gives."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = re.findall(
    r"^\| `([a-z]+)` \|", (ROOT / "docs" / "architecture.md").read_text("utf-8"), re.MULTILINE
)


def test_the_page_lists_every_package():
    assert sorted(LAYERS) == sorted(path.parent.name for path in ROOT.glob("nlmebma/*/__init__.py"))


def test_no_package_imports_from_a_later_one():
    backwards = [
        f"{path.relative_to(ROOT)} imports {node.module}"
        for place, layer in enumerate(LAYERS)
        for path in (ROOT / "nlmebma" / layer).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("nlmebma.")
        if node.module.split(".")[1] in LAYERS[place + 1 :]
    ]
    assert backwards == []
