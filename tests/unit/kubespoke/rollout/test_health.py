from dataclasses import replace

import pytest

from kubespoke.operations.clients.prometheus import Alert
from kubespoke.operations.rollout.health import health_for_gates
from kubespoke.operations.status.asking import SILENT
from kubespoke.operations.status.judgement import judge
from kubespoke.operations.status.snapshot import Refresh
from tests.unit.kubespoke.status import snapshots as well
from tests.unit.kubespoke.status.snapshots import CALM, NOW, signals, snapshot


def alert(severity, **labels):
    return Alert(name="Any", severity=severity, summary="s", labels=labels, since=NOW)


def health(**changes):
    return health_for_gates(judge(snapshot(**changes)))


@pytest.mark.parametrize(
    ("changes", "gates"),
    [
        ({}, set()),
        ({"pools": well.pools(unready=2)}, set()),
        ({"signals": signals(alerts=(alert("warning"),))}, set()),
        ({"signals": signals(alerts=(alert("critical"),))}, {"alerts"}),
        ({"signals": signals(rates=replace(CALM, failed=0.5))}, {"5xx"}),
        ({"signals": signals(rates=replace(CALM, throttled=0.5))}, {"429"}),
        ({"signals": signals(rates=None)}, {"data"}),
        ({"signals": signals(by_server={"i-gone": CALM})}, {"data"}),
        ({"signals": SILENT}, {"data"}),
        ({"stores": well.stores(down=["etcd-1"])}, {"etcd"}),
        ({"behind": frozenset({"i-etcd-1"})}, {"etcd"}),
        ({"behind": frozenset({"i-a0"})}, {"servers"}),
        # Not `servers`: a new cache needs the add-ons, which wait for that gate.
        (well.cache(target="initial"), {"cache"}),
        (well.cache(refresh=Refresh(status="InProgress", reason="", percent=0)), {"cache"}),
        ({"group": well.group(current=False)}, {"servers"}),
        (
            {"refresh": Refresh(status="InProgress", reason="", percent=0, last_words="no flag")},
            {"refresh"},
        ),
    ],
)
def test_each_finding_of_status_shuts_its_gate_and_nodes_shut_none(changes, gates):
    assert {fault.gate for fault in health(**changes).faults(())} == gates


def test_an_alert_is_new_if_it_fires_for_something_else():
    before = health(signals=signals(alerts=(alert("critical", member="a"),)))
    after = health(signals=signals(alerts=(alert("critical", member="b"),)))
    assert (before.faults(before.alerts), len(after.faults(before.alerts))) == ([], 1)
    assert before.etcd_version == "3.5.16"
