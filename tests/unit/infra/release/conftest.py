import pytest

from infra.release import transfer
from tests.mirror import serving


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """With an empty cache, and no pause between tries."""
    monkeypatch.setenv("KUBESPOKE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(transfer, "sleep", lambda seconds: None)
    with serving() as mirror:
        yield mirror
