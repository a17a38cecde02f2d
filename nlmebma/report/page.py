"""report.html: one page that needs no network, no script and no other file."""

from base64 import b64encode
from dataclasses import dataclass

import jinja2
import pandas as pd

from nlmebma import __version__
from nlmebma.assessment.validate import Validation
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.records.place import counted
from nlmebma.records.records import Records
from nlmebma.report import tables, wording
from nlmebma.report.candidates import describe
from nlmebma.report.figures.canvas import ranked
from nlmebma.report.figures.checks import LEVEL_TITLES
from nlmebma.report.findings import Finding, findings
from nlmebma.report.gallery import pictures
from nlmebma.report.material import Material
from nlmebma.report.provenance import Provenance


@dataclass(frozen=True, eq=False)
class Report:
    """The page and what goes with it. Nothing has been written yet."""

    files: dict[str, bytes]  # report.html and plots/NAME.png
    tables: dict[str, pd.DataFrame]  # by the stem of their file
    findings: list[Finding]


def build_report(
    ensemble: Ensemble, external: Records | None, validation: Validation | None, provenance: Provenance
) -> Report:
    """Make the report of a fitted study. `validation` is of `external`, if that has observations."""
    material = Material(ensemble, external, validation, provenance)
    found, drawn = findings(material), pictures(material)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nlmebma.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda content: b64encode(content).decode(),
        "counted": counted,
        "fixed": wording.fixed,
    }
    structures = (candidate.structure for candidate in ensemble.candidates.values())
    page = environment.get_template("report.html").render(
        material=material,
        provenance=provenance,
        findings=found,
        pictures=drawn,
        tables=tables,
        candidates=[describe(material, name) for name in ranked(ensemble)],
        sources={structure.file: structure.source for structure in structures if structure.source},
        level_titles=LEVEL_TITLES,
        version=__version__,
    )
    images = {f"plots/{name}.png": picture.png for name, picture in drawn.items() if picture.png}
    checks = [
        table.drop(columns="stratum").assign(data=name, corrected=corrected)
        for name, both in material.vpcs.items()
        for corrected, table in both.items()
    ]
    statistics = {"vpc": pd.concat(checks, ignore_index=True)} if checks else {}
    return Report({"report.html": page.encode(), **images}, statistics, found)
