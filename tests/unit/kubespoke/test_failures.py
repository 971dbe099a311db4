"""Bad credentials, a wrong region and a full disk: one plain message, and nothing half-written."""

import json
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from kubespoke.cli import main
from kubespoke.operations.check import PLACEHOLDER_IMAGE
from kubespoke.operations.clients.credentials.credential import API_VERSION
from kubespoke.operations.clients.credentials.kubeconfig import Access, merge
from tests.fleets import DEMO
from tests.scripted import refusal, scripted

KUBESPOKE = Path(sys.executable).with_name("kubespoke")
CREDENTIAL = "credential --cluster=012345678901/us-east-1/a/b --issuer=127.0.0.1:9 --trust=AAAA"
COMMANDS = [
    *("preflight", "verify", "status", "plan alpha", "rollout --yes", "destroy alpha"),
    *("kubeconfig alpha", "kubeconfig alpha --break-glass", "logs i-1", "scale alpha work 3"),
    *("etcd backup alpha", "etcd backups alpha", "etcd restore alpha --latest", "etcd roll alpha"),
    *("etcd replace alpha etcd-0", "etcd defrag alpha", "etcd reset-events alpha"),
    *("certs list", "certs rotate alpha etcd-ca trust"),
    *("vpn issue ada", "vpn revoke ada", "vpn list"),
    *("monitor query alpha up", "monitor silences alpha", "monitor reload alpha"),
    *("monitor silence alpha ApiDown --why x", "monitor unsilence alpha ApiDown"),
    *("monitor grafana out", "stack-credential 012345678901 us-east-1 demo alpha"),
]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives the exit code and standard error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBESPOKE_FLEET", str(DEMO))
    monkeypatch.setattr("time.sleep", lambda _: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["kubespoke", *command.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, capsys.readouterr().err

    return run


def assert_refused(outcome, said):
    code, error = outcome
    assert (code, error.count("\n")) == (1, 1), error
    assert said in error


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_says_that_credentials_are_missing(run, monkeypatch, tmp_path, command):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert_refused(run(command), "no AWS credentials; set AWS_PROFILE")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("ExpiredToken", "have expired; sign in again"),
        ("InvalidClientTokenId", "that the fleet's region is enabled"),
        ("RegionDisabledException", "that the fleet's region is enabled"),
        ("SignatureDoesNotMatch", "this machine's clock"),
    ],
)
def test_a_refusal_is_explained(run, monkeypatch, code, said):
    with scripted(refusal(code, 403)) as (url, _):
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        assert_refused(run("verify"), said)


def test_a_region_that_does_not_answer_is_named(run):
    assert_refused(run("verify"), "sign in to AWS in us-east-1: Could not connect")


@pytest.mark.parametrize(
    ("profile", "said"),
    [
        ("credential_process = {home}/missing", "No such file or directory"),
        ("credential_process = echo nonsense", "from the profile default"),
        ("credential_process = cat {home}/stale.json", "have expired; sign in again"),
        (
            "sso_start_url = https://sso.invalid\nsso_region = us-east-1\n"
            "sso_account_id = 012345678901\nsso_role_name = Admin",
            "have expired; sign in again",
        ),
    ],
)
def test_a_profile_that_gives_no_credentials_is_explained(
    run, monkeypatch, tmp_path, profile, said
):
    stale = {"AccessKeyId": "a", "SecretAccessKey": "made-up", "Expiration": "2001-01-01T00:00:00Z"}
    (tmp_path / "stale.json").write_text(json.dumps(stale | {"Version": 1}))
    (tmp_path / "config").write_text(f"[default]\n{profile.format(home=tmp_path)}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert_refused(run("verify"), said)
    assert_refused(run(CREDENTIAL), said)
    assert run("init project")[0] == 0
    assert PLACEHOLDER_IMAGE in (tmp_path / "project/fleet.yaml").read_text()


def test_a_job_command_passes_on_why_its_context_could_not_sign_in(run, monkeypatch, tmp_path):
    plugin = {"apiVersion": API_VERSION, "command": str(KUBESPOKE), "args": CREDENTIAL.split()}
    cluster = {"server": "https://127.0.0.1:9"}
    access = Access(context="alpha", entry="a", cluster=cluster, user={"exec": plugin})
    merge(tmp_path / "kubeconfig", [access])
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert_refused(run("job list alpha"), "no AWS credentials; set AWS_PROFILE")


def with_room_for(size, *arguments, **options):
    """No file can grow beyond `size` bytes, as on a disk that fills up."""
    return subprocess.run(
        [KUBESPOKE, *arguments],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def test_init_on_a_full_disk_leaves_no_part_of_a_fleet_file(tmp_path):
    ended = with_room_for(100, "init", tmp_path)
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1), ended.stderr
    assert "with room" in ended.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_report_that_does_not_fit_fails(tmp_path):
    with (tmp_path / "report").open("w") as report:
        ended = with_room_for(100, "diagram", "-f", DEMO, stdout=report)
    assert_refused((ended.returncode, ended.stderr), "make room, and run this again")
