"""A real API server with its issuer and its log shipper, and what outlives that host.

Loopback has no systemd, so a script stands in for journalctl.
"""

import json
import os
import re
import ssl

import pytest

from infra.client_tls import present
from infra.errors import BadInputError, KubespokeError
from infra.keys.certificates import KeyPair
from infra.plan.company import CompanyRules
from kubespoke.cli.audit import audit
from kubespoke.cli.logs import logs
from kubespoke.operations.clients.credentials.credential import Source
from kubespoke.operations.clients.credentials.exchange import Exchange
from sandbox.cloud.clients import ACCOUNT_ID
from tests.component.instances import ISSUER, as_instance
from tests.component.loopback import request
from tests.component.people import assume, run, sign_in
from tests.waiting import eventually

SHIPPER = "kubespoke-logs"
ROLE = f"arn:aws:iam::{ACCOUNT_ID}:role/teams/Researcher"
JOURNALCTL = """#!/bin/sh
shipped=0
for argument; do case $argument in --after-cursor=*) shipped=${argument#*=};; esac; done
tail -n +$((shipped + 1)) "$0.lines"
"""


@pytest.fixture(scope="module")
def cluster(new_cluster):
    cluster = new_cluster(etcd_members=1, access={ROLE: ["ml", "vision"]})
    cluster.boot_etcd("etcd-0", "events-etcd-0")
    return cluster


@pytest.fixture(scope="module")
def server(cluster):
    machine = as_instance(cluster, cluster.machine("api"), "api")
    machine.boot_api()
    machine.start_daemon(ISSUER, "--access-interval=0.2")
    machine.host.write("/bin/journalctl", JOURNALCTL, 0o755)
    machine.host.write("/bin/journalctl.lines", "")
    return machine


def journal(server, unit, message):
    file = server.host.path("bin/journalctl.lines")
    number = len(file.read_text().splitlines()) + 1
    entry = {"__CURSOR": number, "__REALTIME_TIMESTAMP": number * 1000, "MESSAGE": message}
    file.write_text(file.read_text() + json.dumps(entry | {"_SYSTEMD_UNIT": unit}) + "\n")


def test_an_edit_of_access_reaches_a_running_server_and_the_certificates_in_use(
    cluster, server, tmp_path
):
    keys, bundle = (
        assume(cluster.account, "Researcher", "ada"),
        cluster.keyring.bundle("kubernetes-ca"),
    )
    paths = iter(range(1000))  # the server remembers its answer to each

    def signed_in():
        source = Source(cluster=cluster.id, host=server.host.address, port=8443, bundle=bundle)
        with pytest.MonkeyPatch.context() as patch:
            sign_in(patch, tmp_path, keys)
            credential = Exchange(source).fetch()
        tls = ssl.create_default_context(cadata=bundle)
        present(tls, KeyPair(certificate=credential.certificate, key=credential.key))
        return tls

    def ask(tls):
        return cluster.api(server, f"/apis/group-{next(paths)}", tls=tls)

    before = signed_in()
    assert ask(before)[0] == 404
    cluster.update(etcd_members=1, access={ROLE: ["ml", "speech"]})
    eventually(lambda: ask(before)[0] == 403, interval=0.2)
    assert "Researcher has left vision; run `kubespoke kubeconfig` again" in ask(before)[1]
    after = signed_in()
    assert ask(after)[0] == 404

    cluster.update(etcd_members=1, access={})
    eventually(lambda: "has left ml, speech" in ask(after)[1], interval=0.2)
    with pytest.raises(KubespokeError, match="is not mapped to any group"):
        signed_in()
    server.processes.pop(ISSUER).kill()
    assert ask(after)[0] == 404, "a failed issuer locks nobody out"


def test_a_hosts_last_requests_and_lines_are_read_after_it_has_gone(cluster, server):
    def metrics():
        return request(f"http://{server.host.address}:9443/metrics")[1]

    def shipped():
        return float(re.search(r"(?m)^kubespoke_logs_shipped\S+ (\S+)", metrics())[1])

    def show(command, *arguments):
        return run(command, *arguments, "-f", cluster.fleet_file)

    journal(server, "kubespoke-boot.service", "booted")
    journal(server, "cron.service", "ticked")
    path = f"{server.host.path('bin')}:{os.defpath}"
    server.start_daemon(SHIPPER, "--interval=3600", PATH=path)
    eventually(lambda: "not-shipped" in server.journal(SHIPPER))
    assert shipped() == 0, "there is no bucket yet"
    cluster.account.prepare_logs(cluster.plan.names, 400, CompanyRules())
    eventually(shipped)

    assert cluster.api(server, "/api/v1/namespaces/default/secrets/last")[0] == 404
    journal(server, "kube-apiserver.service", "stopped\x1b[2J")
    eventually(
        lambda: "secrets/last" in server.host.path("var/log/kubernetes/audit.log").read_text()
    )
    server.processes[SHIPPER].terminate()
    assert server.processes[SHIPPER].wait(60) == 0
    server.stop()
    instance = server.host.instance_id
    cluster.account.session.client("ec2").terminate_instances(InstanceIds=[instance])

    [line] = show(audit, "alpha", "--user", "test").splitlines()
    assert line.endswith("  tester  404  get /api/v1/namespaces/default/secrets/last")
    events = list(map(json.loads, show(audit, "alpha", "--json", "--since", "2d").splitlines()))
    assert {"system:apiserver", "tester"} <= {event["user"]["username"] for event in events}
    assert {event["host"] for event in events} == {instance}
    assert show(audit, "alpha", "--user", "nobody") == ""

    assert show(logs, instance).endswith("stopped\\x1b[2J\n")
    for options, messages in (
        (("-n", 9), ["booted", "ticked", "stopped\x1b[2J"]),
        (("-n", 2), ["ticked", "stopped\x1b[2J"]),
        (("-u", "kubespoke-boot.service"), ["booted"]),
    ):
        report = json.loads(show(logs, f"{cluster.plan.fleet}-alpha-api", "--json", *options))
        assert [entry["message"] for entry in report["journal"]] == messages
    with pytest.raises(BadInputError, match="no lines of etcd; try kube-apiserver, kubespoke-boot"):
        show(logs, instance, "-u", "etcd")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["alpah"], "has no logs of a cluster alpah"), (["alpha", "--since=2w"], "write 1s to 3650d")],
)
def test_bad_arguments_are_named(cluster, arguments, message):
    with pytest.raises(BadInputError, match=message):
        run(audit, *arguments, "-f", cluster.fleet_file)
