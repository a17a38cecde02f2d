from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def _shared(name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"../shared/{name} is absent")
    return SHARED / name


@pytest.fixture(scope="session")
def reference():
    """Other people's data, with answers from other software."""
    return _shared("reference")


@pytest.fixture(scope="session")
def cases():
    """Complete analyses with known evidences and posteriors."""
    return _shared("cases")
