"""Most drills share one demo fleet, and leave it as they found it. The rest get their own."""

import pytest

import sandbox
from tests.drills.driver import Driver

# Apart from the user's own sandbox, and always the same, so that a crashed run is cleared.
STATE = sandbox.state_directory().with_name("drills")


def pytest_collection_modifyitems(items):
    """One sandbox runs at a time, so the drills that share one go first."""
    items.sort(key=lambda item: "empty" in item.fixturenames)


def pytest_sessionstart(session):
    if reason := sandbox.why_hosts_cannot_boot():
        pytest.exit(f"The drills boot hosts: {reason}", returncode=1)


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    driver = Driver(STATE, tmp_path_factory.mktemp("fleet"))
    driver.down()
    yield driver
    driver.down()


@pytest.fixture(scope="session")
def demo(shared):
    shared.tour = shared.run("demo", "-f", shared.fleet)
    return shared


@pytest.fixture
def empty(shared, tmp_path):
    """A driver with no sandbox running."""
    shared.down()
    driver = Driver(STATE, tmp_path)
    yield driver
    driver.down()
