"""`kubespoke logs` and the real channel, on a member whose etcd never started.

Loopback has no systemd, so two scripts print what its tools do and record their arguments.
"""

import json
import os
import socket
from dataclasses import replace
from datetime import timedelta
from unittest.mock import Mock

import pytest
from botocore.exceptions import ClientError

from agent.etcd.bootstrap import applied_spec
from infra.aws.account import LiveAccount
from infra.errors import BadInputError, KubespokeError
from infra.fleet import load_fleet
from infra.keys.certificates import issue
from infra.protocol.channel import LogQuery
from kubespoke.cli.logs import logs
from kubespoke.operations import logs as reading
from kubespoke.operations.clients import hosts, https
from kubespoke.operations.clients.agent import channel_to
from kubespoke.operations.clients.hosts import FleetHost, NoSuchHostError, find_host
from tests.component.loopback import request
from tests.component.people import run
from tests.fleets import DEMO

CHANNEL = "kubespoke-channel"
SYSTEMCTL = r"""
shift 3
for unit; do
  case $unit in
    kubespoke-*) printf 'NRestarts=2\nId=%s.service\nLoadState=loaded\nActiveState=active\nSubState=running\n' $unit;;
    *) printf 'NRestarts=0\nId=%s.service\nLoadState=not-found\nActiveState=inactive\nSubState=dead\n' $unit;;
  esac
  printf 'StateChangeTimestamp=\n\n'
done
"""  # noqa: E501
JOURNAL = [
    {"SYSLOG_IDENTIFIER": "python3", "MESSAGE": "etcd stays stopped: [b]{0}\u2028"},
    {"_COMM": "sh", "MESSAGE": list(b"\x1b[2J\xff")},
]


@pytest.fixture(scope="module")
def cluster(new_cluster):
    return new_cluster(programs=False)


@pytest.fixture(scope="module")
def member(cluster):
    machine = cluster.machine("etcd-0")
    machine.install()
    entries = (entry | {"__REALTIME_TIMESTAMP": "1500000"} for entry in JOURNAL)
    lines = "\n".join(json.dumps(entry, ensure_ascii=False) for entry in entries)
    journalctl = f"printf '%s\\n' \"$@\" > \"$0.arguments\"\ncat <<'END'\n{lines}\nEND\n"
    for name, script in (("systemctl", SYSTEMCTL), ("journalctl", journalctl)):
        machine.host.write(f"/bin/{name}", f"#!/bin/sh\n{script}", 0o755)
    machine.start_daemon(CHANNEL, PATH=f"{machine.host.path('bin')}:{os.defpath}")
    return machine


@pytest.fixture
def host(cluster, member):
    address, names = member.host.address, cluster.plan.names
    return FleetHost(id="i-1", address=address, name="the-member", role="etcd", names=names)


@pytest.fixture
def show(cluster, host, monkeypatch):
    # The emulator gives no instance a loopback address.
    monkeypatch.setattr(hosts, "running_hosts", lambda account, fleet: [host])
    return lambda *options: run(logs, "the-member", "-f", cluster.fleet_file, *options)


def test_an_operator_sees_units_and_journal_and_is_recorded(show, member):
    report = json.loads(show("--json"))
    assert [(unit["name"], unit["state"], unit["restarts"]) for unit in report["units"]] == [
        ("kubespoke-boot", "active", 2),
        (CHANNEL, "active", 2),
        ("etcd", "absent", 0),
        ("kubespoke-backups", "active", 2),
        ("kubespoke-logs", "active", 2),
    ]
    assert report["journal"][0] == {
        "time": "1970-01-01T00:00:01.500+00:00",
        "source": "python3",
        "message": JOURNAL[0]["MESSAGE"],
    }
    assert '"operator": "operator:sandbox-operator"' in member.journal(CHANNEL)


def test_a_log_line_stays_text_on_the_terminal(show, member):
    shown = show("--unit", "etcd", "--lines", "7")
    assert "python3: etcd stays stopped: [b]{0}" in shown
    assert "sh: \\x1b[2J\ufffd" in shown
    passed = member.host.path("bin/journalctl.arguments").read_text().split()
    assert passed[-2:] == ["--lines=7", "--unit=etcd"]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"lines": "1", "unit": "--root=/"}, "no unit's name"),
        ({"lines": "1", "unit": "etcd; id"}, "no unit's name"),
        ({"lines": "1", "unit": "e*"}, "no unit's name"),
        ({"lines": "1", "unit": "etdc"}, "no unit etdc; try kubespoke-boot"),
        ({"lines": "5001"}, "0 to 5000"),
        ({"lines": "all"}, "0 to 5000"),
    ],
)
def test_the_host_itself_bounds_its_arguments(account, host, parameters, message):
    with pytest.raises(BadInputError, match=message):
        channel_to(account, host).ask("/v1/logs", parameters)


@pytest.mark.parametrize(
    ("signer", "name", "groups", "minutes"),
    [
        (None, "", [], 0),
        ("kubernetes-ca", "system:node:i-1", ["system:nodes"], 9),
        ("kubernetes-ca", "aws:123456789012:Researcher/ada", ["researchers"], 9),
        ("kubernetes-ca", "operator:ada", ["system:masters"], 9),
        ("etcd-ca", "etcd-1", [], 9),
        ("events-etcd-ca", "events-etcd-0", [], 9),
        ("front-proxy-ca", "front-proxy-client", [], 9),
        ("operator-ca", "operator:ada", [], -1),
    ],
)
def test_only_an_operators_current_certificate_commands_an_agent(
    cluster, member, tmp_path, signer, name, groups, minutes
):
    url, tls = f"https://{member.host.address}:9440/v1/logs?lines=1", cluster.tls("etcd-ca", None)
    assert request(url, tls=cluster.tls("etcd-ca", "operator-ca"))[0] == 200
    if signer:
        authority, lifetime = cluster.keyring.ca(signer), timedelta(minutes=minutes)
        leaf = issue(authority, name, groups=groups, lifetime=lifetime, client=True)
        (tmp_path / "pair.pem").write_text(leaf.certificate + leaf.key)
        tls.load_cert_chain(tmp_path / "pair.pem")
    before = member.journal(CHANNEL)
    with pytest.raises(OSError, match=r"(?i)alert|reset|eof|broken pipe|closed"):
        request(url, tls=tls)
    assert member.journal(CHANNEL) == before


def test_a_host_must_hold_its_own_roles_certificate_for_its_own_address(cluster, account, host):
    with pytest.raises(KubespokeError, match="is not who it should be"):
        channel_to(account, replace(host, role="api")).ask("/v1/logs", {})
    elsewhere = f"{host.address.rpartition('.')[0]}.251"
    impostor = cluster.machine("etcd-1")
    impostor.install()
    impostor.host = replace(impostor.host, address=elsewhere)
    impostor.start_daemon(CHANNEL)
    with pytest.raises(KubespokeError, match="IP address mismatch"):
        channel_to(account, replace(host, address=elsewhere)).ask("/v1/logs", {})


def test_a_host_that_never_answers_is_an_unreachable_hub(account, host, monkeypatch):
    monkeypatch.setattr(https, "CONNECT_SECONDS", 0.1)
    silent = replace(host, address=f"{host.address.rpartition('.')[0]}.250")
    with socket.create_server((silent.address, 9440)), pytest.raises(https.HubUnreachableError):
        channel_to(account, silent).ask("/v1/logs", {})


def test_the_channel_is_the_instances_and_never_the_volumes(member):
    applied, own = applied_spec(member.host), member.host.spec.channel()
    assert CHANNEL not in applied.encode().decode()
    assert list(applied.units) == ["etcd", "kubespoke-backups"]
    assert (list(own.units), own.programs) == (["kubespoke-logs", CHANNEL], {})


def test_a_host_is_found_by_id_address_or_name_in_its_own_fleet_alone(cluster, account):
    def launch(names, name, count=1):
        tags = [{"Key": key, "Value": value} for key, value in names.tags(name, "api").items()]
        return account.session.client("ec2").run_instances(
            ImageId="ami-0123456789abcdef0",
            MinCount=count,
            MaxCount=count,
            TagSpecifications=[{"ResourceType": "instance", "Tags": tags}],
        )["Instances"][0]

    names = cluster.plan.names
    one, twin = launch(names, "one"), launch(names, "api", 2)
    foreign = launch(replace(names, fleet="foreign"), "one")
    for wanted in (one["InstanceId"], one["PrivateIpAddress"], f"{names.fleet}-alpha-one"):
        found = find_host(account, names.fleet, wanted)
        assert (found.id, found.role, found.names) == (one["InstanceId"], "api", names)
    with pytest.raises(BadInputError, match=rf"(?s)2 hosts are .*{twin['InstanceId']}"):
        find_host(account, names.fleet, f"{names.fleet}-alpha-api")
    for wanted in (foreign["InstanceId"], "*-one"):
        with pytest.raises(BadInputError, match="has no running host"):
            find_host(account, names.fleet, wanted)


def test_a_mistyped_host_gets_the_list_without_the_right_to_read_old_logs(account, monkeypatch):
    def refuse(*_):
        raise ClientError({"Error": {"Code": "AccessDenied", "Message": "no"}}, "ListObjectsV2")

    monkeypatch.setattr(reading, "archived_hosts", refuse)
    monkeypatch.setattr(LiveAccount, "of", lambda _: account)
    monkeypatch.setattr(reading, "find_host", Mock(side_effect=NoSuchHostError("give one of: i-1")))
    with pytest.raises(NoSuchHostError, match=r"(?s)give one of: i-1.*If it is gone"):
        reading.host_logs(load_fleet(DEMO), "i-2", LogQuery(lines=1), archived=False)
