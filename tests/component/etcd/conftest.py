import pytest

from tests.component.etcd.yard import Yard


@pytest.fixture(scope="module")
def yard(new_cluster):
    """Three members and an events store. Each test leaves them healthy."""
    with pytest.MonkeyPatch.context() as patch:
        yard = Yard(new_cluster(etcd_quota_mib=16), patch)
        yard.launch("etcd-0", "etcd-1", "etcd-2", "events-etcd-0")
        yard.well()
        yard.well("events-etcd")
        yield yard
        yard.close()
