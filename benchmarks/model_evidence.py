"""The evidence of model features and of users' structures, beside answers found another way.

python -m benchmarks.model_evidence [CASE ...]
"""

import tomllib
from pathlib import Path

from benchmarks.linear_mixed import SLEEPSTUDY, exact_log_evidence, ten_occasions
from benchmarks.model_fits import chosen, fit
from nlmebma.inference.fit import fit_candidate
from nlmebma.records.read import read_records
from nlmebma.spec.analysis import Analysis

HERE = Path(__file__).parent


def no_observations():
    analysis = Analysis.from_file(HERE / "every_feature.toml")
    candidate = analysis.candidates["everything"]
    evidence = fit_candidate(candidate, read_records(analysis.train, analysis.data), seed=1).evidence
    print(f"\n{len(candidate.estimated)} parameters and no observations: {evidence}")


def straight_lines():
    for analysis in (Analysis.from_file(SLEEPSTUDY / "analysis.toml"), ten_occasions()):
        for name, candidate in analysis.candidates.items():
            _, train = fit(analysis, name)
            coarse, fine = (exact_log_evidence(candidate, train, nodes) for nodes in (11, 15))
            print(f"  exact {fine:.3f} (with fewer nodes, {coarse:.3f})")


def restated():
    """Fit theophylline with the built-in one-compartment structure, and with the same as a user's."""
    transit = SLEEPSTUDY.parent / "transit"
    own = {"file": HERE / "one_compartment.stan", "kind": "amounts", "parameters": ["CL", "V", "KA"]}
    tables = tomllib.loads((transit / "analysis.toml").read_text())
    analysis = Analysis(
        tables,
        base=transit,
        structures={"own": own | {"compartments": 2, "dose_into": {"oral": 1, "iv": 2}}},
        parameters=tables["parameters"] | {"MTT": None},
        defaults=tables["defaults"] | {"random": ["CL", "V", "KA"]},
        models={"built_in": {"compartments": 1}, "restated": {"structure": "own"}},
    )
    for name in analysis.candidates:
        fit(analysis, name)


if __name__ == "__main__":
    for case in chosen(
        {case.__name__: case for case in (no_observations, straight_lines, restated)}
    ).values():
        case()
