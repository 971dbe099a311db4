"""Kills and locks, with a script in place of `pulumi`."""

import os
import socket
import subprocess
import sys

import pytest

from infra.errors import KubespokeError
from kubespoke.operations.clients.pulumi import Engine
from tests.waiting import eventually

PULUMI = """#!/bin/sh
[ "$1" = version ] && exec echo v3.125.0
echo "$2" >> calls
case "$2" in
refresh) if [ -e lock ]; then cat lock >&2; exit 255; fi ;;
cancel) rm lock ;;
stack) echo '{"version": 3, "deployment": {}}' ;;
up) for _ in $(seq 600); do [ -e go-on ] && break; sleep 0.1; done; echo done && touch finished ;;
esac
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "pulumi").write_text(PULUMI)
    (tmp_path / "pulumi").chmod(0o755)
    (tmp_path / "Pulumi.yaml").touch()
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def lock(project, host, pid):
    (project / "lock").write_text(
        "error: the stack is currently locked by 1 lock(s).\n"
        f"  file:///state/1.json: created by ada@{host} (pid {pid}) at 2026-01-01T12:00:00Z"
    )


def test_a_lock_is_lifted_only_once_its_process_has_gone(project):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as holder:
        lock(project, socket.gethostname(), holder.pid)
        Engine(project / "fleet.yaml", "beta").recover(lambda _: holder.communicate())
    assert (project / "calls").read_text().split()[:4] == [
        "refresh",
        "refresh",
        "cancel",
        "refresh",
    ]


def test_another_machines_lock_is_left_to_a_person(project):
    lock(project, "elsewhere.invalid", 1)
    with pytest.raises(KubespokeError, match="pulumi cancel -s beta"):
        Engine(project / "fleet.yaml", "beta").recover(pytest.fail)
    assert (project / "lock").exists()


def test_an_update_outlives_the_kill_of_its_rollout(project):
    update = (
        "import pathlib; from kubespoke.operations.clients.pulumi import Engine; "
        "Engine(pathlib.Path(), 'b').up(id)"
    )
    environment = os.environ | {"TMPDIR": str(project)}
    with subprocess.Popen([sys.executable, "-c", update], env=environment) as rollout:
        eventually((project / "calls").exists, seconds=120)
        rollout.kill()
    (project / "go-on").touch()
    eventually((project / "finished").exists)
