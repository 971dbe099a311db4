import json

import pytest

from tests.waiting import eventually

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.33.4", "1.32.3"])
def test_an_earlier_minor_runs_from_its_spec(new_cluster, version):
    cluster = new_cluster(etcd_members=1, kubernetes=version)
    cluster.boot_etcd("etcd-0", "events-etcd-0")
    server = cluster.machine("api")
    server.boot_api("kube-controller-manager", "kube-scheduler")
    assert json.loads(cluster.api(server, "/version")[1])["gitVersion"].startswith(f"v{version}")
    for name in ("kube-controller-manager", "kube-scheduler"):
        eventually(lambda name=name: cluster.api(server, f"{LEASES}/{name}")[0] == 200)
    cluster.close()
