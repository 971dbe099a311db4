import pytest

from tests.drills.etcd.stores import SMALL


@pytest.fixture
def small(empty):
    """A fleet of its own, for what cannot be undone."""
    with empty.editing(SMALL):
        empty.run("up", "-f", empty.fleet)
        yield empty
