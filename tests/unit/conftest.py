import pytest

from tests.fleets import LARGE
from tests.unit.mocks import deploy


@pytest.fixture(scope="session")
def hub():
    return deploy("hub")


@pytest.fixture(scope="session")
def alpha(hub):
    return deploy("alpha", hub=hub)


@pytest.fixture(scope="session")
def frontier():
    return deploy("frontier", LARGE)
