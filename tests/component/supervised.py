"""Loopback machines that take an operator's orders. Two scripts stand in for systemd."""

import json
import os
import threading
from dataclasses import asdict
from unittest import mock

from typer.testing import CliRunner

from agent.boot import renewal
from agent.boot.certificates import write_keys
from agent.boot.host import Host
from agent.boot.services import UNIT_DIRECTORY
from infra.keys.certificates import issue
from infra.plan.spec import CHANNEL, REFERENCES_FILE, SPEC_FILE, certificate_file, key_file
from kubespoke.cli.certs import app

_SYSTEMD_RUN = '#!/bin/sh\nwhile [ "${1#--}" != "$1" ]; do shift; done\nexec "$@"\n'
_SYSTEMCTL = """\
#!/bin/sh
cd "$(dirname "$0")"
[ "$1" = try-restart ] || exit 3
shift
echo "$@" > asked
read -r outcome < answered
[ "$outcome" = done ]
"""


class Supervised:
    """`start(unit)` starts a unit again, and returns when it serves."""

    def __init__(self, machine, units, start, **variables):
        self.machine, self.host, self._start = machine, machine.host, start
        self.restarts, self.broken = [], False
        host = self.host
        host.write(SPEC_FILE, host.spec.encode().decode().replace("127.0.0.1", host.address))
        host.write(REFERENCES_FILE, json.dumps({"format": 1, **asdict(host.references)}))
        host.write("/bin/systemd-run", _SYSTEMD_RUN, 0o755)
        host.write("/bin/systemctl", _SYSTEMCTL, 0o755)
        for unit in (CHANNEL, *units):
            host.write(f"{UNIT_DIRECTORY}/{unit}.service", "")
        for pipe in ("asked", "answered"):
            os.mkfifo(host.path(f"/bin/{pipe}"))
        threading.Thread(target=self._serve, daemon=True).start()
        self.search_path = f"{host.root}/bin:{os.defpath}"
        machine.start_daemon(CHANNEL, f"--root={host.root}", PATH=self.search_path, **variables)

    def _serve(self):
        while True:
            units, outcome = self.host.path("/bin/asked").read_text().split(), "failed"
            try:
                if not self.broken:
                    for unit in units:
                        self.machine.processes[unit].kill()
                        self.machine.processes[unit].wait()
                    for unit in units:
                        self._start(unit)
                    self.restarts += units
                    outcome = "done"
            finally:
                self.host.path("/bin/answered").write_text(f"{outcome}\n")


def certs(cluster, *arguments, exit_code=0):
    """`kubespoke certs ARGUMENTS`, for a cluster whose members have moved to loopback."""
    argv = [*arguments, "-f", str(cluster.fleet_file)]
    with mock.patch("infra.plan.cluster.plan_cluster", return_value=cluster.plan):
        result = CliRunner().invoke(app, argv, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.stdout


def rotate(cluster, key, *stages):
    return [certs(cluster, "rotate", "alpha", key, stage, "--yes") for stage in stages][-1]


def keyring(cluster):
    """Afresh, since one remembers what it has read."""
    cluster.keyring = cluster.account.keyring(cluster.plan.names.secret_prefix)
    return cluster.keyring


def age(cluster, host, name, left):
    """Replaces a certificate with one that has only that long left."""
    authority = keyring(cluster).ca(host.spec.certificates[name].authority)
    leaf = issue(authority, "aged", lifetime=left, client=True, serves=[host.address])
    write_keys(host, {key_file(name): leaf.key, certificate_file(name): leaf.certificate})


def renew(supervised, monkeypatch):
    """What the host's timer runs."""
    with monkeypatch.context() as patch:
        patch.setenv("PATH", supervised.search_path)
        host = supervised.host
        renewal.renew(Host.on_disk(host.root, host.address, host.instance_id))
