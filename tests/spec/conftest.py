import pytest

from nlmebma.spec.analysis import Analysis

WIDE = {"prior": "lognormal", "median": 1, "log_sd": 1}
HALF = {"prior": "halfnormal", "scale": 0.5}
PARAMETERS = {
    **dict.fromkeys(["CL", "V", "Q", "VP", "Q2", "VP2", "KA"], WIDE),
    **dict.fromkeys(["omega", "kappa", "sigma_add", "sigma_prop", "sigma_log"], HALF),
    "correlation": {"prior": "lkj", "eta": 2},
}


@pytest.fixture
def analyse():
    """Build a plain oral analysis, with the given tables laid over it; None removes a key."""

    def build(**tables):
        plain = {
            "data": {"train": "study.csv", "route": "oral", "occasion": "OCC"},
            "parameters": PARAMETERS,
            "defaults": {"compartments": 1, "random": ["CL"], "error": "combined"},
            "models": {} if tables.keys() & {"models", "grid"} else {"one": {}},
        }
        return Analysis(**tables | {name: table | tables.get(name, {}) for name, table in plain.items()})

    return build


@pytest.fixture
def one(analyse):
    """Resolve one candidate from its own keys, and from `tables` laid over the plain analysis."""
    return lambda tables=None, **keys: analyse(**(tables or {}), models={"one": keys}).candidates["one"]
