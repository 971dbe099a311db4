"""`shell`, `logs --follow` and `bundle`, on the demo's hosts."""

import json
import os
import select
import subprocess
import tarfile
import termios

import psutil
import pytest

from tests.waiting import eventually

ETCD = "demo-beta-etcd-0"


def shell(demo, host, *command, **options):
    return demo.operator("kubespoke", "shell", host, "--", *command, **options)


@pytest.mark.parametrize("role", ["api", "etcd", "monitor", "node"])
def test_every_kind_of_host_has_a_root_shell(demo, role):
    [host] = demo.hosts(cluster="beta", role=role)
    printed = shell(demo, host["id"], "sh", "-c", "id -u; hostname; touch /etc && echo writes")
    assert printed.split() == ["0", f"ip-{host['address'].replace('.', '-')}", "writes"]


def test_a_command_gets_its_words_and_input_and_gives_its_status(demo):
    words = ["$HOME", "%h ${x}", "two\nlines", "'; reboot", ""]
    script = 'printf "<%s>" "$@"; wc -c; echo aside >&2; exit 7'
    printed = shell(demo, ETCD, "sh", "-c", script, "sh", *words, stdin="x" * 10**6, succeeds=None)
    assert (printed, demo.exit_code) == ("".join(f"<{w}>" for w in words) + "1000000\n", 7)
    assert "not found" in shell(demo, ETCD, "no-such-program", succeeds=False)
    assert demo.exit_code == 127
    trail = demo.operator("kubespoke", "audit", "beta", "--user=sandbox-operator")
    assert f"shell /hosts/{demo.hosts(name=ETCD)[0]['id']}?command=no-such-program" in trail
    journal = demo.operator("kubespoke", "logs", ETCD, "--unit=kubespoke-channel", "--since=5m")
    assert '"command": ["no-such-program"]' in journal


def read_until(descriptor, wanted):
    seen = bytearray()

    def arrived():
        while select.select([descriptor], [], [], 0.1)[0] and wanted not in seen:
            seen.extend(os.read(descriptor, 4096))
        assert wanted in seen, seen
        return True

    eventually(arrived)


def test_a_terminal_has_job_control_and_ends_with_its_connection(demo):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (31, 97))
    session = demo.start("exec", "--", "kubespoke", "shell", ETCD, stdin=theirs, stdout=theirs)
    try:
        read_until(ours, b"# ")
        os.write(ours, b"stty size; sleep 600\n")
        read_until(ours, b"31 97")
        eventually(lambda: demo.on(ETCD, "pgrep", "-xf", "sleep 600"))
        os.write(ours, b"\x03")
        read_until(ours, b"# ")
        os.write(ours, b"sleep 601\n")
        eventually(lambda: demo.on(ETCD, "pgrep", "-xf", "sleep 601"))
        for process in psutil.Process(session.pid).children(recursive=True):
            process.kill()
        session.kill()
        eventually(lambda: not demo.on(ETCD, "pgrep", "-xf", "sleep 601", succeeds=None))
    finally:
        session.kill()
        session.wait()


def test_logs_are_followed(demo):
    arguments = ("kubespoke", "logs", ETCD, "--follow", "--lines=1")
    following = demo.start("exec", "--", *arguments, stdout=subprocess.PIPE)
    try:
        read_until(following.stdout.fileno(), b"\n")
        demo.on(ETCD, "logger", "something new")
        read_until(following.stdout.fileno(), b"something new")
    finally:
        following.terminate()
        following.wait()


def test_a_bundle_has_every_host_and_no_secret(demo, tmp_path):
    demo.kubectl(
        "beta", "-n=kube-system", "create", "secret", "generic", "s", "--from-literal=a=hunter2"
    )
    shell(demo, ETCD, "true", "hunter2")
    demo.on(ETCD, "logger", "fetching https://ada:hunter2@example.com/?token=hunter2")
    demo.operator("kubespoke", "bundle", "beta", "-o", tmp_path / "b.tar.gz")
    demo.kubectl("beta", "-n=kube-system", "delete", "secret", "s")
    with tarfile.open(tmp_path / "b.tar.gz") as bundle:
        files = {each.name: bundle.extractfile(each).read().decode() for each in bundle}
    assert sum("/hosts/" in name for name in files) == 4
    assert [name for name, text in files.items() if "error" in json.loads(text)] == []
    everything = "".join(files.values())
    assert "https://[hidden]@example.com" in everything
    assert "coredns" in files["beta/system-pods.json"]
    assert "hunter2" not in everything
