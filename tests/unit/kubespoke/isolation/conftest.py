import pytest

from infra.fleet import load_fleet
from tests.fleets import DEMO
from tests.unit.kubespoke.isolation.built import snapshot_of
from tests.unit.kubespoke.isolation.tampering import Account
from tests.unit.mocks import deploy


@pytest.fixture(scope="session")
def demo(hub, alpha):
    return snapshot_of(hub.all + alpha.all + deploy("beta", hub=hub).all), load_fleet(DEMO)


@pytest.fixture
def account(demo):
    return Account(*demo)
