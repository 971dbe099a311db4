import os
import platform
from unittest import mock

import pytest

from benchmarks.loadtest.account import emulated_account
from infra.aws.account import LiveAccount
from tests.component.loopback import Cluster


@pytest.fixture(scope="session", autouse=True)
def _linux_only():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("the packaged etcd and Kubernetes are built for Linux on x86-64")


@pytest.fixture(scope="session")
def emulator():
    with emulated_account() as environment:
        yield environment


@pytest.fixture(scope="module")
def account(emulator):
    with mock.patch.dict(os.environ, emulator):
        yield LiveAccount.connect("us-east-1")


@pytest.fixture(scope="module")
def new_cluster(account, tmp_path_factory):
    """Prepares a cluster from the demo's `alpha` with these edits. Its hosts are yet to boot."""
    clusters = []

    def prepare(*, programs=True, uploading=False, **edits):
        directory = tmp_path_factory.mktemp("cluster")
        clusters.append(Cluster(account, directory, edits, programs=programs, uploading=uploading))
        return clusters[-1]

    yield prepare
    for cluster in clusters:
        cluster.close()
