"""The operator lock, in the emulator's S3."""

import subprocess
import sys
from dataclasses import replace

import pytest

from infra.errors import KubespokeError
from infra.plan.names import ClusterNames
from kubespoke.operations.clients import lock
from kubespoke.operations.clients.lock import Lock, LockedError, operator_lock
from tests.fleets import ROOT

HOLD = """
import sys
from infra.aws.account import LiveAccount
from infra.plan.names import ClusterNames
from kubespoke.operations.clients.lock import operator_lock
with operator_lock(LiveAccount.connect("us-east-1"), ClusterNames(*sys.argv[1:]), "etcd roll"):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def names(account, request):
    names = ClusterNames("locks", request.node.name.replace("_", "-"), "us-east-1")
    account.session.client("s3").create_bucket(Bucket=names.bucket(account.id))
    return names


def test_a_second_operator_is_told_who_holds_it_until_the_holder_is_killed(account, names):
    command = [sys.executable, "-c", HOLD, names.fleet, names.cluster, names.region]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        assert first.stdout.readline() == b"held\n"
        holder = rf"{account.caller} \(on .*, process {first.pid}\).*`etcd roll`"
        with pytest.raises(LockedError, match=holder), operator_lock(account, names, "other"):
            pass
        first.kill()
    with operator_lock(account, names, "etcd roll") as second:
        second.check()


def test_a_failure_frees_it(account, names):
    with pytest.raises(InterruptedError), operator_lock(account, names, "first"):
        raise InterruptedError
    with operator_lock(account, names, "second") as second:
        second.check()


def test_a_lock_that_ran_out_is_taken_and_its_holder_stops(account, names, monkeypatch):
    with operator_lock(account, names, "asleep") as first:
        monkeypatch.setattr(lock, "LEASE_SECONDS", -5)
        second = Lock(account, names, "awake")
        second.take()
        with pytest.raises(LockedError, match=r"was taken by .*`awake`"):
            first.check()
    second.check()


def test_of_two_who_saw_it_free_one_gets_it(account, names, monkeypatch):
    first, second = Lock(account, names, "first"), Lock(account, names, "second")
    write = first._write

    def overtaken(*arguments):
        second.take()
        return write(*arguments)

    monkeypatch.setattr(first, "_write", overtaken)
    with pytest.raises(LockedError, match="`second`"):
        first.take()


def test_a_cluster_that_is_not_deployed_says_so(account, names):
    with pytest.raises(KubespokeError, match="run `pulumi up -s other`"):
        Lock(account, replace(names, cluster="other"), "anything").take()
