"""`kubespoke kubeconfig` and its plugin, against the real issuer."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from ruamel.yaml import YAML

from infra.errors import BadInputError, KubespokeError
from kubespoke.cli.credential import credential
from kubespoke.cli.kubeconfig import kubeconfig
from kubespoke.operations.clients import https
from kubespoke.operations.clients.credentials import cache
from kubespoke.operations.clients.credentials.cache import Slot
from kubespoke.operations.clients.credentials.credential import Source
from kubespoke.operations.clients.credentials.plugin import current_credential
from tests.component.people import (
    ACCESS,
    BREAK_GLASS,
    KUBECONFIG,
    assume,
    run,
    sign_in,
    write_kubeconfig,
)

THEIRS = "# mine\napiVersion: v1\nkind: Config\n"


@pytest.fixture(scope="module")
def cluster(new_cluster):
    return new_cluster(programs=False, access=ACCESS)


@pytest.fixture(scope="module")
def source(cluster):
    machine = cluster.machine("api")
    machine.install()
    machine.start_daemon("kubespoke-issuer")
    bundle = cluster.keyring.bundle("kubernetes-ca")
    return Source(cluster=cluster.id, host=machine.host.address, port=8443, bundle=bundle)


@pytest.fixture(scope="module")
def keys(account):
    return {name: assume(account, "Researcher", name, KUBECONFIG) for name in ("ada", "bob")}


@pytest.fixture(autouse=True)
def _ada(monkeypatch, tmp_path, keys):
    sign_in(monkeypatch, tmp_path, keys["ada"])


@pytest.fixture
def silent(source, monkeypatch):
    """An address where the issuer's port takes connections and never answers."""
    monkeypatch.setattr(https, "CONNECT_SECONDS", 0.1)
    address = f"{source.host.rpartition('.')[0]}.250"
    with socket.create_server((address, 8443)):
        yield address


@pytest.fixture
def profiles(monkeypatch, tmp_path, keys):
    sign_in(monkeypatch, tmp_path, None)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    section = "[{}]\naws_access_key_id={}\naws_secret_access_key={}\naws_session_token={}\n"
    return lambda **people: (tmp_path / "credentials").write_text(
        "".join(section.format(name, *keys[person][:3]) for name, person in people.items())
    )


def holder(certificate):
    subject = x509.load_pem_x509_certificate(certificate.encode()).subject
    return subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)[0].value.rpartition("/")[2]


def who(source):
    return holder(current_credential(source).certificate)


def age(source, minutes_left):
    expires = datetime.now(UTC) + timedelta(minutes=minutes_left)
    Slot(source).write(old := replace(current_credential(source), expires=expires))
    return old


def test_a_cache_hit_is_private_and_loads_no_sdk(source, tmp_path):
    first = current_credential(source)
    [stored] = (tmp_path / ".cache/kubespoke/credentials").glob("*.json")
    assert [path.stat().st_mode & 0o777 for path in (stored, stored.parent)] == [0o600, 0o700]
    script = (
        "import sys, typer; sys.modules.update(boto3=None, botocore=None, cryptography=None);"
        "from kubespoke.cli.credential import credential; typer.run(credential)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, *source.arguments()], cwd="/")
    assert json.loads(printed)["status"]["clientCertificateData"] == first.certificate


def test_other_keys_in_the_environment_get_their_own_certificate(
    source, keys, monkeypatch, tmp_path
):
    assert who(source) == "ada"
    sign_in(monkeypatch, tmp_path, keys["bob"])
    assert who(source) == "bob"


def test_so_do_another_profile_and_other_keys_in_the_same_profile(source, profiles, monkeypatch):
    profiles(default="ada", other="bob")
    assert (who(source), who(replace(source, profile="other"))) == ("ada", "bob")
    profiles(default="bob", other="ada")
    assert who(source) == "bob"
    monkeypatch.setenv("AWS_PROFILE", "other")
    assert who(source) == "ada"


def test_so_does_a_credential_process_that_changes_its_mind(source, keys, monkeypatch, tmp_path):
    sign_in(monkeypatch, tmp_path, None)
    (tmp_path / "config").write_text(f"[default]\ncredential_process = cat {tmp_path}/keys\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    for person in ("ada", "bob"):
        fields = zip(("AccessKeyId", "SecretAccessKey", "SessionToken"), keys[person], strict=False)
        (tmp_path / "keys").write_text(json.dumps({"Version": 1, **dict(fields)}))
        assert who(source) == person
    assert current_credential(source) == current_credential(source)


def test_a_new_single_sign_on_login_empties_the_cache(source, tmp_path):
    current_credential(source)
    (tmp_path / ".aws/sso/cache").mkdir(parents=True)
    (tmp_path / ".aws/sso/cache/token.json").write_text("{}")
    assert Slot(source).read() is None


@pytest.mark.parametrize(("minutes_left", "kept"), [(20, True), (14, False)])
def test_a_certificate_is_renewed_well_before_it_expires(source, minutes_left, kept):
    assert (age(source, minutes_left) == current_credential(source)) is kept


def test_a_failed_renewal_falls_back_only_on_a_certificate_that_still_works(source, silent):
    cut_off, old = replace(source, host=silent), age(source, 14)
    Slot(cut_off).write(old)
    assert current_credential(cut_off) == old
    Slot(cut_off).write(replace(old, expires=datetime.now(UTC)))
    with pytest.raises(https.HubUnreachableError):
        current_credential(cut_off)


@pytest.mark.parametrize(
    "damage", [("}", ""), ("BEGIN", "BEGUN"), ('"format": 1', '"format": 2'), ("credential", "c")]
)
def test_a_damaged_cache_is_replaced(source, tmp_path, damage):
    first = current_credential(source)
    [stored] = tmp_path.glob(".cache/kubespoke/credentials/*.json")
    stored.write_text(stored.read_text().replace(*damage))
    second = current_credential(source)
    assert second.key != first.key
    assert Slot(source).read() == second


def test_a_cache_that_cannot_be_written_stops_nobody(source, tmp_path):
    (tmp_path / ".cache").write_text("a file")
    assert who(source) == "ada"


def test_parallel_kubectls_share_one_certificate(source, monkeypatch):
    monkeypatch.setattr(cache, "_LOCK_SECONDS", 60)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(current_credential, [source] * 4))) == 1


@pytest.mark.parametrize(
    "argument", ["--cluster=alpha", "--issuer=a:99999", "--trust=!", "--trust=YQ=="]
)
def test_a_damaged_context_is_named(source, argument):
    with pytest.raises(BadInputError, match=f"{argument.partition('=')[0]} in your kubeconfig"):
        run(credential, *source.arguments(), argument)


def test_a_context_holds_no_key_and_remembers_its_profile(
    cluster, source, profiles, monkeypatch, tmp_path
):
    profiles(default="ada", work="bob")
    monkeypatch.setenv("AWS_PROFILE", "work")
    config = write_kubeconfig(monkeypatch, cluster, source.host, tmp_path / "config")
    monkeypatch.delenv("AWS_PROFILE")
    [(kind, plugin)] = YAML().load(config)["users"][0]["user"].items()
    assert (kind, plugin["args"][0]) == ("exec", "credential")
    printed = json.loads(run(credential, *plugin["args"][1:]))
    assert holder(printed["status"]["clientCertificateData"]) == "bob"


def test_a_refusal_changes_nothing_and_names_the_fix(cluster, source, monkeypatch, tmp_path):
    sign_in(monkeypatch, tmp_path, assume(cluster.account, "Intern", "eve", KUBECONFIG))
    (config := tmp_path / "config").write_text(THEIRS)
    with pytest.raises(KubespokeError, match=r"role/Intern is not mapped.*`access`.*--break-glass"):
        write_kubeconfig(monkeypatch, cluster, source.host, config)
    assert config.read_text() == THEIRS


def test_an_unreachable_hub_changes_nothing(cluster, silent, monkeypatch, tmp_path):
    (config := tmp_path / "config").write_text(THEIRS)
    with pytest.raises(KubespokeError, match=r"the hub is unreachable.*connect the VPN"):
        write_kubeconfig(monkeypatch, cluster, silent, config)
    assert config.read_text() == THEIRS


def test_breaking_the_glass_needs_no_path_to_the_cluster(cluster, monkeypatch, tmp_path):
    sign_in(monkeypatch, tmp_path, assume(cluster.account, "OnCall", "ada", BREAK_GLASS))
    monkeypatch.setattr(https, "connect", lambda *_: pytest.fail("it called the cluster"))
    command = (kubeconfig, "alpha", "--break-glass", "-f", cluster.fleet_file, "-o", tmp_path / "c")
    with pytest.raises(KubespokeError, match="run `pulumi up -s alpha` first"):
        run(*command)
    session = cluster.account.session
    subnet = session.client("ec2").describe_subnets()["Subnets"][0]["SubnetId"]
    [balancer] = session.client("elbv2").create_load_balancer(
        Name=cluster.plan.names.load_balancer, Type="network", Subnets=[subnet]
    )["LoadBalancers"]
    run(*command)
    config = YAML().load(tmp_path / "c")
    assert config["clusters"][0]["cluster"]["server"] == f"https://{balancer['DNSName']}"
    assert config["users"][0]["user"].keys() == {"client-certificate-data", "client-key-data"}
