"""What the add-ons' own stack does not ask of the plugin."""

from unittest import mock

import pytest
from pulumi.runtime.proto import provider_pb2 as pb

from infra.errors import KubespokeError
from sandbox.plugins.kubernetes import readiness
from sandbox.plugins.kubernetes.changes import as_live
from sandbox.plugins.kubernetes.provider import KubernetesProvider
from sandbox.plugins.kubernetes.readiness import is_ready, wait_until_gone, wait_until_ready
from sandbox.plugins.properties import decode, encode, secret_keys

URN = "urn:pulumi:s::p::kubernetes:core/v1:Secret::keys"


def provider(**settings):
    plugin = KubernetesProvider()
    plugin.Configure(pb.ConfigureRequest(args=encode(settings)), None)
    return plugin


@pytest.mark.parametrize(
    ("kind", "old", "new", "settings", "replaces"),
    [
        ("Deployment", {"spec": {"replicas": 1}}, {"spec": {"replicas": 2}}, {}, []),
        ("Service", {"spec": {"clusterIP": "a"}}, {"spec": {"clusterIP": "b"}}, {}, ["spec"]),
        ("RoleBinding", {"roleRef": {"name": "a"}}, {"roleRef": {"name": "b"}}, {}, ["roleRef"]),
        ("ConfigMap", {"data": {"a": "1"}}, {"data": {"a": "2"}}, {}, ["data"]),
        ("ConfigMap", {}, {"data": {"a": "2"}}, {"enableConfigMapMutable": "true"}, []),
    ],
)
def test_a_field_that_cannot_change_replaces_its_object(kind, old, new, settings, replaces):
    same = {"kind": kind, "metadata": {"name": "x"}}
    request = pb.DiffRequest(old_inputs=encode(same | old), news=encode(same | new))
    diff = provider(**settings).Diff(request, None)
    assert diff.changes == pb.DiffResponse.DIFF_SOME
    assert (list(diff.replaces), diff.deleteBeforeReplace) == (replaces, bool(replaces))


@pytest.mark.parametrize(
    ("settings", "replaced"), [({}, True), ({"clusterIdentifier": "a"}, False)]
)
def test_a_new_kubeconfig_replaces_only_a_provider_with_no_identifier(settings, replaced):
    old, new = (encode(settings | {"kubeconfig": text}) for text in ("old", "new"))
    diff = KubernetesProvider().DiffConfig(pb.DiffRequest(olds=old, news=new), None)
    assert bool(diff.replaces) == replaced


def test_a_secret_with_no_name_gets_one_for_good_and_stays_secret():
    news = encode({"kind": "Secret", "stringData": {"key": "value"}})
    first = provider().Check(pb.CheckRequest(urn=URN, news=news, randomSeed=b"1234"), None).inputs
    again = pb.CheckRequest(urn=URN, olds=first, news=news, randomSeed=b"5678")
    assert decode(provider().Check(again, None).inputs)["metadata"] == {"name": "keys-31323334"}
    assert secret_keys(first) == {"stringData"}


def test_drift_is_what_differs_in_the_given_fields():
    given = {"changed": 1, "removed": 1, "empty": False, "ports": [{"port": 53}]}
    live = {"changed": 2, "added": 1, "ports": [{"port": 53, "protocol": "TCP"}]}
    assert as_live(given, live) == {"changed": 2, "empty": False, "ports": [{"port": 53}]}


@pytest.mark.parametrize(("seen", "ready", "done"), [(2, 3, True), (1, 3, False), (2, 2, False)])
def test_a_workload_is_ready_when_its_latest_pods_all_are(seen, ready, done):
    status = {"observedGeneration": seen, "updatedReplicas": 3, "readyReplicas": ready}
    live = {"kind": "StatefulSet", "metadata": {"generation": 2}, "spec": {"replicas": 3}}
    assert is_ready(live | {"status": status}) == done


def pod(phase, **annotations):
    notes = {f"pulumi.com/{name}": value for name, value in annotations.items()}
    metadata = {"name": "a", "annotations": notes}
    return {"kind": "Pod", "metadata": metadata, "status": {"phase": phase}}


def showing(*objects):
    """A cluster that fails if it is asked more often than it has answers."""
    return mock.Mock(get=mock.Mock(side_effect=objects))


def test_a_step_waits_until_its_object_is_ready_unless_told_not_to():
    done, skipped = pod("Succeeded"), pod("Pending", skipAwait="true")
    assert wait_until_ready(showing(None, done), pod("Pending")) == done
    assert wait_until_ready(showing(), done) == done
    assert wait_until_ready(showing(), skipped) == skipped
    with pytest.raises(KubespokeError, match=r"Pod a did not become ready: .*Failed"):
        wait_until_ready(showing(pod("Failed")), pod("Pending", timeoutSeconds="0"))


def test_a_deletion_waits_until_its_object_is_gone(monkeypatch):
    running = pod("Running")
    wait_until_gone(cluster := showing(running, None), running)
    assert cluster.get.call_count == 2
    monkeypatch.setattr(readiness, "_SECONDS", 0)
    with pytest.raises(KubespokeError, match="Pod a is still there"):
        wait_until_gone(showing(running), running)
