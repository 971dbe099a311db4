"""A node's agent against the emulated account, and its configuration against the real programs."""

import json
import subprocess
import sys
import tomllib
from dataclasses import replace

import boto3
import pytest

from agent.boot.host import Host
from agent.boot.joining import _RELEASE_FILE
from agent.node import pod_network
from agent.node.boot_script import run_boot_script
from agent.node.configs import config_files
from agent.node.filesystems import mount_command
from agent.node.image import NVIDIA_RUNTIME
from agent.node.limits import Size
from agent.node.skew import allowed_binaries
from infra.errors import KubespokeError
from infra.plan.spec import References
from infra.protocol.node import (
    CONTAINERD_CONFIG,
    CRI_PLUGIN,
    KUBELET_CONFIG,
    OVERRIDES_DIRECTORY,
    SETTINGS_FILE,
    NodeSettings,
    binaries_key,
)
from infra.release.catalog import node_binaries
from infra.release.downloads import unpack
from spokes.node_spec import node_specs
from tests.fleets import edited, plan_of

REGION = "us-east-1"


@pytest.fixture
def host(account, tmp_path):
    spec = node_specs(plan_of("alpha"), "012345678901")[0]["pool-work"]
    references = References(
        region=REGION, bucket="nodes", spec=spec.key, spec_sha256=spec.sha256, balancer="api.test"
    )
    boto3.client("s3", REGION).create_bucket(Bucket="nodes")
    return Host(
        references=references, spec=spec, instance_id="i-1", address="127.0.0.1", root=tmp_path
    )


def configs(host):
    return config_files(host, NodeSettings(**json.loads(host.spec.files[SETTINGS_FILE])))


def test_containerd_knows_nvidias_runtime_but_gives_it_to_no_pod_by_default(host):
    [program] = (each for each in node_binaries("1.34.3") if each.name == "containerd")

    def runtimes():
        host.write("/containerd.toml", configs(host)[CONTAINERD_CONFIG])
        command = [unpack(program.package) / program.path, "-c", host.path("/containerd.toml")]
        dumped = subprocess.check_output([*command, "config", "dump"], text=True)
        return tomllib.loads(dumped)["plugins"][CRI_PLUGIN]["containerd"]

    assert "nvidia" not in runtimes()["runtimes"]
    host.write(NVIDIA_RUNTIME, "")
    found = runtimes()
    assert found["default_runtime_name"] == "runc"
    assert found["runtimes"]["nvidia"]["options"]["BinaryName"] == NVIDIA_RUNTIME
    assert found["runtimes"]["runc"]["options"]["SystemdCgroup"] is True


def test_an_image_overrides_single_settings_and_its_resolvers_are_the_real_ones(host):
    host.write(f"{OVERRIDES_DIRECTORY}/kubelet.json", '{"kubeReserved": {"cpu": "2"}}')
    host.write("/run/systemd/resolve/resolv.conf", "")
    kubelet = json.loads(configs(host)[KUBELET_CONFIG])
    assert kubelet["kubeReserved"] == Size.of_this_machine().kube_reserved() | {"cpu": "2"}
    assert kubelet["resolvConf"] == "/run/systemd/resolve/resolv.conf"
    host.write(f"{OVERRIDES_DIRECTORY}/kubelet.json", "[]")
    with pytest.raises(KubespokeError, match=r"kubelet\.json is not a JSON object"):
        configs(host)


def test_a_node_asks_for_the_prefixes_that_it_lacks_and_says_when_there_are_none(host, monkeypatch):
    ec2 = boto3.client("ec2", REGION)
    vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.9.0.0/26")["Subnet"]["SubnetId"]
    id_ = ec2.create_network_interface(SubnetId=subnet)["NetworkInterface"]["NetworkInterfaceId"]

    def metadata(path):
        [interface] = ec2.describe_network_interfaces(NetworkInterfaceIds=[id_])[
            "NetworkInterfaces"
        ]
        prefixes = "\n".join(each["Ipv4Prefix"] for each in interface["Ipv4Prefixes"])
        return {"mac": "m", "interface-id": id_, "ipv4-prefix": prefixes}[path.rpartition("/")[2]]

    monkeypatch.setattr(pod_network, "metadata", metadata)
    assert pod_network.claim_prefixes(host, 1) == pod_network.claim_prefixes(host, 1)
    assert pod_network.claim_prefixes(host, 2) == ["10.9.0.16/28", "10.9.0.32/28"]
    with pytest.raises(KubespokeError, match="has 2 of its 3 prefixes for pods, and EC2 gives"):
        pod_network.claim_prefixes(host, 3)


def test_a_node_runs_the_oldest_servers_kubelet_or_waits(host, tmp_path):
    host.write(_RELEASE_FILE, "1.34.3")
    assert (
        allowed_binaries(host, "1.34.3", "amd64") == allowed_binaries(host, "1.33.4", "amd64") == {}
    )

    host.write(_RELEASE_FILE, "1.33.4")
    with pytest.raises(KubespokeError, match=r"joins once they all run 1\.34\.3"):
        allowed_binaries(host, "1.34.3", "amd64")
    assert not host.path(_RELEASE_FILE).exists()

    before = edited(tmp_path, {"defaults.kubernetes": "1.33.4"})
    specs, objects = node_specs(plan_of("alpha", before), "012345678901")
    host.bucket.write(binaries_key("1.33.4", "amd64"), objects[binaries_key("1.33.4", "amd64")]())
    host.write(_RELEASE_FILE, "1.33.4")
    programs = host.spec.programs | allowed_binaries(host, "1.34.3", "amd64")
    assert programs == specs["pool-work"].programs != host.spec.programs
    # After a reboot, it needs no bucket to know.
    cut_off = replace(host, references=replace(host.references, bucket="absent"))
    assert allowed_binaries(cut_off, "1.34.3", "amd64").items() <= programs.items()


def test_a_list_of_binaries_of_format_1_serves_x86_nodes_alone(host):
    programs = {"kubelet": "release/0/kubelet"}
    stored = json.dumps({"format": 1, "programs": programs}).encode()
    host.bucket.write("release/node-1.32.9.json", stored)
    host.write(_RELEASE_FILE, "1.32.9")
    assert allowed_binaries(host, "1.34.3", "amd64") == programs
    with pytest.raises(KubespokeError, match="has no arm64 kubelet"):
        allowed_binaries(host, "1.34.3", "arm64")


def test_the_fleet_files_kubelet_settings_win_over_the_images(host):
    host.write(f"{OVERRIDES_DIRECTORY}/kubelet.json", '{"kubeReserved": {"cpu": "2"}}')
    settings = NodeSettings(**json.loads(host.spec.files[SETTINGS_FILE]))
    files = config_files(host, replace(settings, kubelet={"kubeReserved": {"cpu": "3"}}))
    reserved = json.loads(files[KUBELET_CONFIG])["kubeReserved"]
    assert reserved == Size.of_this_machine().kube_reserved() | {"cpu": "3"}


def test_limits_grow_with_the_machine():
    small, p5 = Size(cpus=2, memory_bytes=8 << 30), Size(cpus=192, memory_bytes=2 << 40)
    assert [each.kube_reserved()["memory"] for each in (small, p5)] == ["808Mi", "11253Mi"]
    assert [each.sysctls()["vm.max_map_count"] for each in (small, p5)] == [2**20, 2**24]


def test_a_boot_script_runs_as_typed_and_its_failure_keeps_the_node_out(host, capfd):
    run_boot_script(host, "cat <<'END'\n$(id) %i {x} \\n é\nEND\n")
    assert capfd.readouterr().out == "$(id) %i {x} \\n é\n"
    with pytest.raises(KubespokeError, match="`boot_script` ended with code 1"):
        run_boot_script(host, "false\necho not reached")


def test_lustre_is_mounted_with_locks_or_the_missing_client_is_named(monkeypatch, tmp_path):
    source = "fs-01234567.fsx.us-east-1.amazonaws.com@tcp:/abcdefgh"
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(KubespokeError, match="the image has no Lustre client"):
        mount_command(source, "/mnt/fsx")
    (tmp_path / "mount.lustre").touch(0o755)
    assert mount_command(source, "/mnt/fsx")[1:4] == [
        "--types=lustre",
        "--options=relatime,flock",
        source,
    ]


@pytest.mark.parametrize("registry", ["123456789012.dkr.ecr.eu-west-1.amazonaws.com", "ghcr.io"])
def test_the_kubelet_gets_a_password_for_ecr_alone(account, registry):
    version = "credentialprovider.kubelet.k8s.io/v1"
    request = json.dumps({"apiVersion": version, "image": f"{registry}/train:1"})
    printed = subprocess.check_output(
        [sys.executable, "-m", "agent.node.ecr"], input=request, text=True
    )
    answer = json.loads(printed)
    assert (answer["apiVersion"], answer["kind"]) == (version, "CredentialProviderResponse")
    users = {name: login["username"] for name, login in answer["auth"].items() if login["password"]}
    assert users == ({registry: "AWS"} if "ecr" in registry else {})


def test_a_mount_names_its_servers_address_so_that_it_needs_no_helper():
    *_, options, source, directory = mount_command("127.0.0.1:/export", "/mnt/data")
    assert {"addr=127.0.0.1", "hard"} <= set(options.split(","))
    assert (source, directory) == ("127.0.0.1:/export", "/mnt/data")
