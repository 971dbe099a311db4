import pytest

from kubespoke.operations.certs import health, uptake


@pytest.fixture(autouse=True)
def unready(monkeypatch):
    """What the balancer holds against API hosts. On loopback there is none."""
    said = {}
    monkeypatch.setattr(health, "unready_servers", lambda account, names: dict(said))
    monkeypatch.setattr(uptake, "RETRY_SECONDS", 0.1)
    return said
