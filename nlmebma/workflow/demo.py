"""The demonstration analysis that ships with the package."""

from pathlib import Path

from nlmebma.files import new_file, packaged
from nlmebma.workflow.running import run
from nlmebma.workflow.study import Study

_ANALYSIS, _DATA = "demo.toml", "phenobarbital.csv"


def run_demo(out: Path, *, jobs: int | None = None, seed: int | None = None) -> tuple[Study, Path]:
    """Run the demo. Return it with a copy of its analysis file, which is the user's to edit."""
    study = run(packaged("data") / _ANALYSIS, out, jobs=jobs, seed=seed)
    for name in (_ANALYSIS, _DATA):
        if not (study.path / name).exists():
            with new_file(study.path / name) as partial:
                partial.write_bytes((packaged("data") / name).read_bytes())
    return study, out / _ANALYSIS
