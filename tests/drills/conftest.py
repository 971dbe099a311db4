"""Most drills share one demo fleet, and leave it as they found it. The rest get their own."""

import os

import pytest

import sandbox
from tests.drills.driver import Driver

# Apart from the user's own sandbox, and always the same, so that a crashed run is cleared.
STATE = sandbox.state_directory().with_name("drills")
KEEP = bool(os.environ.get("KEEP_SANDBOX"))
"""Leaves the demo running, and uses the one that an earlier run left."""


def pytest_collection_modifyitems(items):
    """One sandbox runs at a time: first none, then the shared one, then those of single drills."""
    items.sort(key=lambda item: ("shared" in item.fixturenames, "empty" in item.fixturenames))


def pytest_sessionstart(session):
    if reason := sandbox.why_hosts_cannot_boot():
        pytest.exit(f"The drills boot hosts: {reason}", returncode=1)


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    directory = STATE.with_name("drills-fleet") if KEEP else tmp_path_factory.mktemp("fleet")
    directory.mkdir(parents=True, exist_ok=True)
    driver = Driver(STATE, directory)
    if not KEEP:
        driver.down()
    yield driver
    if not KEEP:
        driver.down()


@pytest.fixture(scope="session")
def demo(shared):
    if not (tour := STATE / "tour.txt").exists():
        tour.write_text(shared.run("demo", "-f", shared.fleet))
    shared.tour = tour.read_text()
    return shared


@pytest.fixture
def empty(shared, tmp_path):
    """A driver with no sandbox running."""
    shared.down()
    driver = Driver(STATE, tmp_path)
    yield driver
    driver.down()
