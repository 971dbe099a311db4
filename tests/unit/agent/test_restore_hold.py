"""An API host's boot, while the marker of a restore comes and goes."""

from types import SimpleNamespace

import pytest
from botocore.exceptions import EndpointConnectionError

from agent.api import restore_hold
from agent.boot.host import Host
from control_plane.specs import render_specs
from infra.plan.spec import References
from tests.fleets import plan_of

THERE, GONE, OUTAGE = {"label": "x"}, None, EndpointConnectionError(endpoint_url="s3")


@pytest.fixture
def boot(tmp_path, monkeypatch):
    spec = render_specs(plan_of("beta"), "012345678901")[0]["api"]
    references = References(region="us-east-1", bucket="b", spec="", spec_sha256="")
    host = Host(references=references, spec=spec, instance_id="i-1", address="", root=tmp_path)
    vars(host)["session"] = SimpleNamespace(client=lambda *_, **__: None)
    monkeypatch.setattr(restore_hold, "POLL_SECONDS", 0)

    def boot(*polls):
        """What it did before it let Kubernetes start. It must have used up every poll."""
        left, did = list(polls), []

        def read_marker(s3, bucket):
            if (seen := left.pop(0)) is OUTAGE:
                raise seen
            return seen

        monkeypatch.setattr(restore_hold, "read_marker", read_marker)
        monkeypatch.setattr(
            restore_hold, "start_services", lambda host: did.extend(host.spec.units)
        )
        monkeypatch.setattr(
            restore_hold, "install_shared_keys", lambda *_, **__: did.append("keys")
        )
        restore_hold.wait_out_restore(host)
        assert left == []
        return did

    return boot


def test_a_held_host_starts_its_healer_alone_and_an_outage_of_s3_does_not_free_it(boot):
    did = boot(THERE, OUTAGE, THERE, GONE)
    assert "kubespoke-healer" in did
    assert [unit for unit in did if unit.startswith("kube-")] == []
    assert did[-1] == "keys"
    assert boot(GONE) == []


def test_a_host_that_was_never_held_goes_straight_on(boot):
    assert boot(GONE) == []


def test_without_an_answer_a_new_host_starts_nothing_and_a_rebooted_one_goes_on(boot, tmp_path):
    with pytest.raises(EndpointConnectionError):
        boot(OUTAGE)
    (units := tmp_path / "etc/systemd/system").mkdir(parents=True)
    (units / "kube-apiserver.service").touch()
    assert boot(OUTAGE) == []
