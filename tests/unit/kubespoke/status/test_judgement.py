import json
from dataclasses import replace
from datetime import timedelta

import pytest

from infra.protocol.api_host import Verdict
from infra.protocol.capacity_blocks import Block
from infra.protocol.health import Fault, Remedy
from infra.protocol.repair import State
from infra.protocol.unit_failures import UnitFailure
from kubespoke.cli.status_text import render
from kubespoke.operations.clients.prometheus import Alert, Rejection
from kubespoke.operations.status.asking import SILENT, Unknown
from kubespoke.operations.status.judgement import judge
from kubespoke.operations.status.report import report
from kubespoke.operations.status.snapshot import Client, GroupHost, Refresh, UnjoinedInstance
from tests.fleets import ROOT
from tests.unit.kubespoke.status.snapshots import (
    CALM,
    NOW,
    SERVERS,
    WELL,
    cache,
    group,
    pools,
    server,
    signals,
    snapshot,
    stores,
)

LONG_AGO = NOW - timedelta(hours=1)
BAD_FLAG = UnitFailure(
    unit="kube-apiserver", state="activating", restarts=9, said="unknown flag: --x"
)
NO_PREFIX = UnitFailure(
    unit="kubespoke-boot", state="activating", restarts=3, said="it has no prefix"
)
FAILED = Refresh(status="Failed", reason="No progress.", percent=0, last_words="unknown flag: --x")
FLOOD = Client(user="system:serviceaccount:logs:agent", agent="bit/1", request="list pods", count=9)
LEVEL = Rejection(priority_level="workload-low", flow_schema="all", reason="queue-full", rate=3)
ALL_MEMBERS = ("etcd-0", "etcd-1", "etcd-2", "events-etcd-0")


def one_host(**changes):
    return dict.fromkeys(SERVERS, WELL) | {"i-a1": replace(WELL, **changes)}


def held(reason):
    return dict.fromkeys(SERVERS, replace(WELL, healer=Verdict("held", reason, "so it waits")))


def alert(severity):
    return Alert(name="Loud", severity=severity, summary="it is loud", labels={}, since=NOW)


def straggling(launched=LONG_AGO, **seen):
    return pools(unjoined=[UnjoinedInstance(id="i-s", pool="work", launched=launched, **seen)])


def with_fault(state):
    seen, fault = pools(100), Fault(reason="Xid48", message="bad", remedy=Remedy.REBOOT)
    first = replace(seen.nodes["i-n0"], state=state, fault=fault)
    return replace(seen, nodes=seen.nodes | {"i-n0": first})


def in_block(hours_left, state="active"):
    end = NOW.timestamp() + 3600 * hours_left
    block = Block(id="cr-1", state=state, instances=2, start=60, end=end, reclaim=end - 1800)
    return pools(groups={"work": replace(pools().groups["work"], block=block)})


def rates(**changes):
    return signals(rates=replace(CALM, **changes))


# What is seen, the findings that it gives (a problem's code in capitals), and some of their words.
CASES = [
    ({"group": Unknown("denied")}, "UNKNOWN", "group of API servers is unknown: denied"),
    ({"hosts": (), "group": Unknown("none")}, "NOT-DEPLOYED", "pulumi up -s alpha"),
    ({"unheard_topic": "arn:t"}, "no-subscriber", "aws sns subscribe --topic-arn arn:t"),
    ({"hosts": SILENT}, "UNKNOWN", "EC2 lists no hosts"),
    ({"behind": SILENT}, "UNKNOWN", "could not be compared"),
    ({"refresh": SILENT}, "UNKNOWN", "refresh of API servers is unknown"),
    (cache(), "", "CACHE REPLICA"),
    (
        cache(target="unhealthy"),
        "TOO-FEW-SERVERS SERVER-UNREADY",
        "0 of 1 cache replicas are ready",
    ),
    (
        cache(failures=(replace(BAD_FLAG, unit="kubespoke-cache"),)),
        "UNIT-DOWN",
        "i-c0: kubespoke-cache",
    ),
    ({"api_hosts": one_host(failures=SILENT)}, "HOST-SILENT", "i-a1 cannot be asked: no answer"),
    ({"api_hosts": one_host(failures=(BAD_FLAG,))}, "UNIT-DOWN", "restarted 9 times: unknown flag"),
    ({"api_hosts": one_host(failures=(replace(BAD_FLAG, state="active"),))}, "", "is healthy"),
    (
        {"group": replace(group(), servers=(server("i-a0"), server("i-a1", target="unhealthy")))},
        "TOO-FEW-SERVERS SERVER-UNREADY",
        "1 of 3 API servers are ready",
    ),
    (
        {"group": group(server("i-new", lifecycle="Pending:Wait", target="unused"))}
        | {"api_hosts": one_host() | {"i-new": GroupHost(failures=(BAD_FLAG,), healer=None)}},
        "server-starting",
        "i-new is starting: kube-apiserver has restarted 9 times: unknown flag: --x",
    ),
    ({"group": group(server("i-old", lifecycle="Terminating"))}, "server-leaving", "Terminating"),
    (
        {"group": group(current=False), "refresh": FAILED, "api_hosts": held("template-unproven")},
        "REFRESH-FAILED healing-held",
        "of API servers failed. No progress. unknown flag: --x",
    ),
    ({"refresh": FAILED}, "", "is healthy"),
    ({"refresh": replace(FAILED, status="InProgress")}, "REFRESH-FAILING", "unknown flag"),
    ({"refresh": Refresh(status="InProgress", reason="", percent=33)}, "refreshing", "at 33%"),
    ({"group": group(current=False)}, "outdated-template", "start-instance-refresh"),
    ({"api_hosts": held("aws-error")}, "HEALING-HELD", "healing is held (aws-error): so it waits"),
    ({"behind": frozenset({"i-a0"})}, "behind-spec", "-> pulumi up -s alpha"),
    ({"behind": frozenset({"i-etcd-1"})}, "behind-spec", "-> kubespoke etcd roll alpha"),
    ({"stores": stores(["etcd-1"])}, "MEMBER-DOWN", "etcd-1 is down: its host does not answer"),
    ({"stores": stores(["events-etcd-0"])}, "NO-QUORUM MEMBER-DOWN", "reset-events alpha"),
    ({"stores": stores(alarms=("NOSPACE",))}, "ETCD-ALARM ETCD-ALARM", "defrag alpha --events"),
    ({"stores": stores(size_bytes=7 << 30)}, "quota-filling quota-filling", "88% of its quota"),
    ({"restoring": True}, "RESTORING", "a restore is under way"),
    ({"pools": pools(nodes=SILENT)}, "API-DOWN", "through its NLB: no answer"),
    ({"signals": SILENT}, "MONITOR-DOWN", "rates and alerts are unknown"),
    ({"signals": signals(heartbeat=False)}, "NO-HEARTBEAT", "alerts may reach nobody"),
    ({"signals": signals(rates=None)}, "NO-DATA", "no API server's figures"),
    ({"signals": rates(failed=0.02)}, "FAILING", "2.0% of requests, and the threshold is 1%"),
    ({"signals": rates(failed=0.009, throttled=0.049)}, "", "429s 4.9%, 5xx 0.9%"),
    ({"signals": rates(failed=1, requests=0.1)}, "", "is healthy"),
    (
        {"signals": signals(by_server={"i-a2": replace(CALM, failed=0.5)})},
        "FAILING",
        "50.0% of requests to i-a2",
    ),
    (
        {"signals": replace(rates(throttled=0.3), rejections=(LEVEL,)), "throttled": (FLOOD,)},
        "THROTTLING",
        "most go to system:serviceaccount:logs:agent (list pods) at priority level workload-low",
    ),
    ({"signals": signals(alerts=(alert("critical"),) * 3)}, "ALERT", "it is loud (and 2 more)"),
    ({"signals": signals(alerts=(alert("warning"),))}, "alert", "Loud (warning) since"),
    ({"pools": pools(unready=1)}, "NODES-UNREADY", "i-n0: Kubelet stopped posting"),
    ({"pools": pools(100, unready=10)}, "nodes-unready", "i-n0, i-n1, i-n2 and 7 more"),
    ({"pools": with_fault(State.REBOOTING)}, "nodes-faulty", "i-n0 is rebooting, for Xid48: bad"),
    ({"pools": with_fault(State.FAULTY)}, "NODES-FAULTY", "kubespoke node list alpha"),
    ({"pools": pools(current=False)}, "nodes-outdated", "kubespoke scale alpha work --refresh"),
    ({"pools": pools(groups={"work": None})}, "pool-missing", "only in the fleet file"),
    ({"pools": pools(launch_failures={"work": "no capacity"})}, "LAUNCH-FAILING", "no capacity"),
    ({"pools": in_block(48)}, "", "1970-01-01 00:01  2026-01-03 12:00"),
    ({"pools": in_block(3)}, "block-ending", "AWS takes its nodes from 2026-01-01 14:30 UTC"),
    ({"pools": in_block(0, "expired")}, "block-ended", "cr-1 of pool work is over"),
    ({"pools": in_block(48, "payment-failed")}, "BLOCK-FAILED", "is payment-failed"),
    ({"pools": straggling(NOW)}, "joining", "it is booting"),
    ({"pools": straggling()}, "NOT-JOINED", "get-console-output --latest --instance-id i-s"),
    ({"pools": straggling(refusal=("other-role", "no"))}, "NOT-JOINED", "issuer refused it: no"),
    (
        {"pools": straggling(failures=(replace(BAD_FLAG, state="active"), NO_PREFIX))},
        "NOT-JOINED",
        "3 times: it has no prefix",
    ),
    ({"pools": straggling(granted=True, failures=SILENT)}, "NOT-JOINED", "got its certificates"),
    (
        {"api_hosts": dict.fromkeys(SERVERS, GroupHost(failures=SILENT, healer=None))}
        | {"stores": stores(ALL_MEMBERS), "signals": SILENT, "pools": pools(nodes=SILENT)},
        "UNREACHABLE",
        "connect the VPN",
    ),
]


def text(seen):
    return render("alpha", json.loads(json.dumps(report(judge(seen)))))


@pytest.mark.parametrize(("seen", "codes", "words"), CASES, ids=[case[2] for case in CASES])
def test_each_fault_has_its_finding_and_only_a_problem_is_unhealthy(seen, codes, words):
    health = judge(snapshot(**seen))
    found = [f.code.upper() if f.severity == "problem" else f.code for f in health.findings]
    assert found == codes.split()
    assert health.healthy == (codes == codes.lower())
    assert words in text(snapshot(**seen))
    page = (ROOT / "docs/status.md").read_text()
    assert [each.code for each in health.findings if f"`{each.code}`" not in page] == []


def test_a_healthy_cluster_reads_as_the_docs_show_it():
    assert text(snapshot()) in (ROOT / "docs/status.md").read_text()


@pytest.mark.parametrize(
    ("seen", "settled"),
    [
        ({}, True),
        ({"pools": pools(unready=2, current=False)}, True),
        ({"pools": straggling()}, True),
        ({"behind": frozenset({"i-etcd-1"})}, False),
        ({"group": group(current=False)}, False),
        ({"refresh": Refresh(status="Pending", reason="", percent=0)}, False),
        ({"signals": signals(rates=None)}, False),
        ({"signals": SILENT}, False),
    ],
)
def test_a_gate_waits_for_the_control_plane_and_for_data_but_not_for_nodes(seen, settled):
    assert judge(snapshot(**seen)).settled == settled


def test_thousands_of_ailing_nodes_fit_on_a_screen_and_json_names_them_all():
    refused = [
        UnjoinedInstance(
            id=f"i-s{n}", pool="work", launched=LONG_AGO, refusal=("other-role", f"not {n}")
        )
        for n in range(2500)
    ]
    seen = snapshot(
        pools=pools(5000, unready=3000, current=False, unjoined=refused),
        signals=signals(alerts=(alert("warning"),) * 3000),
    )
    lines = text(seen).splitlines()
    assert len(lines) < 25
    assert max(map(len, lines)) < 160
    work = report(judge(seen))["pools"]["work"]
    assert (work["ready"], len(work["not_ready"]), len(work["not_joined"])) == (2000, 3000, 2500)


def test_a_clients_own_words_cannot_steer_the_terminal():
    printed = text(snapshot(throttled=(replace(FLOOD, agent="\x1b[2J\n{0}"),)))
    assert r"\x1b[2J\n{0}" in printed
