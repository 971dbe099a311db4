"""A real monitor that watches our scheduler."""

import pytest

from kubespoke.operations.clients.prometheus import metrics_of
from tests.built import NEWEST
from tests.component.gangs import gang_plane
from tests.component.instances import as_instance, start_issuer
from tests.component.monitor import certify, new_monitor, start_monitor
from tests.waiting import eventually


@pytest.mark.slow
@pytest.mark.parametrize("kubernetes", [NEWEST, "1.36.8"])
def test_a_partly_bound_gang_and_a_lost_leader_fire_their_alerts(account, tmp_path, kubernetes):
    def firing():
        alerts = metrics.firing()
        return {each.name: each.summary for each in alerts if each.name[:4] in ("Gang", "Sche")}

    with gang_plane(account, tmp_path, kubernetes=kubernetes) as plane:
        cluster = plane.cluster
        start_issuer(cluster, machine=as_instance(cluster, plane.api, "api"))
        monitor = new_monitor(cluster)
        certify(monitor, plane.api)
        start_monitor(monitor)
        metrics = metrics_of(account, cluster.plan.names)
        plane.nodes(3)
        with plane.scheduler():
            plane.gang("big", 3)
            eventually(lambda: metrics.query("kubespoke_gang_bound_pods == 3") and not firing())
            plane.pod("no-room", "big")
            summary = "default/big holds nodes for 3 pods, while its others wait"
            eventually(lambda: firing() == {"GangPartlyBound": summary})
        eventually(lambda: "SchedulerNoLeader" in firing())
