from pathlib import Path

import pytest

from infra.errors import KubespokeError
from infra.plan.spec import HostSpec

STORED = Path(__file__).parents[2] / "golden/etcd-spec-format-1.json"


def test_a_spec_that_a_data_volume_holds_still_opens():
    spec = HostSpec.decode(STORED.read_bytes())
    assert spec.membership.peers["etcd-0"] == spec.units["etcd"].flags["listen-peer-urls"]
    assert spec.certificates["member"].authority == "etcd-ca"
    assert HostSpec.decode(spec.encode()) == spec


def test_a_later_format_is_refused_plainly():
    with pytest.raises(KubespokeError, match="has format 3, and this kubespoke reads format 2"):
        HostSpec.decode(b'{"format": 3}')
