import os
import subprocess
import sys

import pytest

import sandbox
from infra.errors import BadInputError, KubespokeError
from sandbox import lifecycle
from sandbox.processes import TOKEN_VARIABLE
from sandbox.state import State
from sandbox.toolchain import binaries


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBESPOKE_SANDBOX", str(tmp_path / "state"))
    return State(sandbox.state_directory())


@pytest.fixture
def sleeper():
    started = []

    def start(token):
        script = "import os; os.fork() and print(flush=True); os.read(0, 1)"  # with a child
        env = os.environ | {TOKEN_VARIABLE: token}
        process = subprocess.Popen(
            [sys.executable, "-c", script], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        process.stdout.readline()
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def start(tmp_path, monkeypatch, state):
    """Starts a sandbox without hosts, and with no download."""
    (tmp_path / "language").mkdir()
    toolchain = binaries.Toolchain(
        pulumi=tmp_path / "pulumi",
        language_host_directory=tmp_path / "language",
        aws_provider=tmp_path / "provider",
        kubernetes_provider=None,
        kubectl=tmp_path / "kubectl",
        images=None,
    )
    monkeypatch.setattr(binaries, "install", lambda **_: toolchain)
    yield lambda report=print: sandbox.start(
        project=tmp_path, environment={"KUBESPOKE_FLEET": "/fleet.yaml"}, hosts=False, report=report
    )
    sandbox.stop()


def record_as_running(state, pid):
    fields = {"has_hosts": True, "project": "/", "environment": {}}
    state.write("running", {"pid": pid, "settings": {"AWS_ENDPOINT_URL": "http://x"}, **fields})


def test_a_sandbox_replaces_a_crashed_one_serves_an_account_and_leaves_nothing(
    state, start, sleeper
):
    orphan = sleeper(state.create([]).token)
    lines = []
    running = start(lines.append)
    assert orphan.wait(10) == -9
    assert "cleared the remains of an earlier sandbox" in lines
    assert sandbox.current() == running

    script = (
        "import boto3; print(boto3.client('sts', 'us-east-1').get_caller_identity()['Account'])"
    )
    command = running.command(["python", "-c", script])
    assert subprocess.check_output(command.argv, env=command.env) == b"123456789012\n"
    assert command.env["KUBESPOKE_FLEET"] == "/fleet.yaml"
    with pytest.raises(KubespokeError, match="already running"):
        start()
    with pytest.raises(BadInputError, match="runs without hosts"):
        running.fault("kill", "any")

    assert sandbox.stop()
    assert not state.directory.exists()
    assert sandbox.current() is None
    assert not sandbox.stop()


def test_an_interrupted_start_leaves_nothing(state, start, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(lifecycle, "_spawn", interrupt)
    with pytest.raises(KeyboardInterrupt):
        start()
    assert not state.directory.exists()


def test_the_server_finds_a_cache_that_was_named_by_a_relative_path(start, tmp_path, monkeypatch):
    def spawn(argv, env, *_):
        given.update(env)
        raise KubespokeError("no server is needed")

    given = {}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBESPOKE_CACHE", "cache")
    monkeypatch.setattr(lifecycle, "_spawn", spawn)
    with pytest.raises(KubespokeError, match="no server"):
        start()
    assert given["KUBESPOKE_CACHE"] == str(tmp_path / "cache")


def test_a_process_that_took_over_the_recorded_pid_is_left_alone(state, sleeper):
    state.create([])
    stranger = sleeper("another sandbox's")
    record_as_running(state, stranger.pid)
    assert sandbox.current() is None
    assert sandbox.stop()
    assert stranger.poll() is None


def test_a_directory_with_other_files_is_neither_used_nor_removed(state, start):
    state.directory.mkdir()
    (state / "thesis.tex").write_text("mine")
    with pytest.raises(BadInputError, match="holds files that no sandbox made"):
        start()
    assert not sandbox.stop()
    assert list(state.directory.iterdir()) == [state / "thesis.tex"]


def test_an_empty_directory_that_was_there_before_stays(state):
    state.directory.mkdir()
    state.create([])
    assert sandbox.stop()
    assert list(state.directory.iterdir()) == []


def test_a_command_inside_the_sandbox_cannot_stop_it(state, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, state.create([]).token)
    with pytest.raises(KubespokeError, match="cannot remove itself"):
        sandbox.stop()


@pytest.fixture
def with_hosts(state, sleeper):
    record_as_running(state, sleeper(state.create([]).token).pid)
    names = {"i-1": "etcd-a", "i-2": "api", "i-3": "api"}
    state.write(
        "hosts",
        {
            id_: {
                "address": f"10.0.0.{n}",
                "tags": {"Name": name},
                "frozen": n == 3,
                "pid": n,
                "virtual": False,
            }
            for n, (id_, name) in enumerate(names.items(), 1)
        },
    )
    return sandbox.current()


@pytest.mark.parametrize("name", ["i-1", "10.0.0.1", "etcd-a"])
def test_a_host_is_named_by_id_address_or_tag(with_hosts, name):
    assert "i-1" in with_hosts.command(["true"], on=name).argv


def test_an_unknown_host_is_refused_with_the_known_ones(with_hosts):
    with pytest.raises(BadInputError, match=r"no running host is x.*\n  i-1  10.0.0.1 +etcd-a"):
        with_hosts.fault("kill", "x")


def test_a_name_that_two_hosts_share_is_refused(with_hosts):
    with pytest.raises(BadInputError, match="2 hosts are named api"):
        with_hosts.fault("kill", "api")


def test_an_unknown_fault_is_refused(with_hosts):
    with pytest.raises(BadInputError, match="melt is not a fault"):
        with_hosts.fault("melt", "i-1")


def test_a_command_for_a_frozen_host_is_refused_rather_than_left_to_hang(with_hosts):
    with pytest.raises(KubespokeError, match="i-3 is frozen"):
        with_hosts.command(["true"], on="i-3")
