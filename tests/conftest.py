from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """Idle BLAS threads spin, which starves the other test processes."""
    with threadpool_limits(1):
        yield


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
