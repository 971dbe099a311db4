"""What the real kubectl makes of the files that `kubespoke kubeconfig` has written to."""

import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from infra.aws.account import LiveAccount
from infra.errors import BadInputError, KubespokeError
from infra.keys.certificates import create_ca
from infra.release.downloads import unpack
from kubespoke.cli.kubeconfig import kubeconfig
from kubespoke.operations.clients.credentials import access
from kubespoke.operations.clients.credentials import kubeconfig as merging
from sandbox.toolchain.binaries import KUBECTL
from tests.component.people import run
from tests.fleets import DEMO

CA = create_ca("kubernetes")
THEIRS = """\
apiVersion: v1
kind: Config
clusters:
- name: home
  cluster: {server: "https://home", insecure-skip-tls-verify: yes}
contexts:
- name: NAME
  context: {cluster: home}
"""


@pytest.fixture(autouse=True)
def aws(monkeypatch):
    """Enough of an account for `--break-glass`. Its `nlb` is the cluster's address."""
    keyring = SimpleNamespace(ca=lambda _: CA, bundle=lambda _: CA.certificate)
    found = SimpleNamespace(id="111111111111", nlb="first", keyring=lambda _: keyring)
    monkeypatch.setattr(LiveAccount, "of", lambda _: found)
    monkeypatch.setattr(access, "balancer_name", lambda *_: found.nlb)
    monkeypatch.setattr(access, "operator_name", lambda _: "operator:ada")
    return found


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    a, b = tmp_path / "a", tmp_path / "b"
    a.write_text(THEIRS.replace("NAME", "home"))
    monkeypatch.setenv("KUBECONFIG", f"{a}{os.pathsep}{b}")
    return a, b


def write(*options):
    return run(kubeconfig, "alpha", "--break-glass", "-f", DEMO, *options)


def kubectl(*arguments):
    return subprocess.check_output([unpack(KUBECTL) / "bin/kubectl", "config", *arguments])


def seen(context):
    config = json.loads(kubectl("view", "--minify", "-o=json", f"--context={context}"))
    return config["clusters"][0]["cluster"]["server"], config["contexts"][0]["context"]


@pytest.mark.parametrize("explicit", [False, True])
def test_a_later_files_context_is_not_hidden(files, explicit):
    a, b = files
    b.write_text(THEIRS.replace("NAME", "alpha"))
    with pytest.raises(BadInputError, match=f"{b} already has a context alpha.*--context"):
        write(*(("-o", a) if explicit else ()))
    assert seen("alpha")[0] == "https://home"


def test_a_context_is_renewed_in_the_file_that_holds_it(files, aws):
    a, b = files
    write("-o", b)
    kubectl("set-context", "alpha", "--namespace=ml")
    before, aws.nlb = a.read_text(), "rebuilt"
    assert write() == f"Wrote the context alpha to {b}\n"
    server, context = seen("alpha")
    assert (server, context["namespace"], a.read_text()) == ("https://rebuilt", "ml", before)


def test_a_fleet_of_the_same_name_in_another_account_takes_over_no_context(aws):
    write()
    kubectl("use-context", "alpha")  # which writes the file in its own way
    aws.id, aws.nlb = "222222222222", "second"
    with pytest.raises(BadInputError, match="--context"):
        write()
    write("--context", "staging")
    write("--context", "staging")
    assert [seen(name)[0] for name in ("alpha", "staging")] == ["https://first", "https://second"]


@pytest.mark.parametrize("name", ["on", "no", "y", "null", "1_000", "0o17", "1e3"])
def test_a_name_that_yaml_takes_for_something_else_stays_a_name(name):
    write("--context", name)
    assert [seen(each)[0] for each in (name, "home")] == ["https://first", "https://home"]


def test_a_file_that_has_our_bare_name_is_mended(files):
    write("--context", "on")
    files[0].write_text(files[0].read_text().replace('"on"', "on"))
    write("--context", "on")
    assert seen("on")[0] == "https://first"


def test_a_file_in_json_stays_readable(files):
    files[0].write_bytes(kubectl("view", "-o=json"))
    write()
    assert [seen(each)[0] for each in ("alpha", "home")] == ["https://first", "https://home"]


def test_parallel_runs_keep_every_context_and_leave_kubectl_no_lock():
    names, together = ["one", "two", "three", "four"], threading.Barrier(4, timeout=60)

    def add(name):
        entries = merging.Access(context=name, entry=name, cluster={"server": name}, user={})
        together.wait()
        merging.merge(merging.default_path(), [entries])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, names))
    assert kubectl("get-contexts", "-o=name").decode().split() == sorted([*names, "home"])
    kubectl("use-context", "one")


def test_a_file_that_kubectl_is_writing_is_left_to_it(files, monkeypatch):
    monkeypatch.setattr(merging, "_LOCK_SECONDS", 0, raising=False)
    (lock := files[0].with_suffix(".lock")).touch(0)
    with pytest.raises(KubespokeError, match=f"delete {lock}"):
        write()
    assert "alpha" not in files[0].read_text()
