"""Each setting that the real kubeadm renders is ours too, or docs/security.md says why not."""

import json
import re
import subprocess

import pytest
from ruamel.yaml import YAML

from agent.boot.services import render_unit
from control_plane.specs import render_specs
from infra.release.catalog import PACKAGED_KUBERNETES, kubelet_binaries
from infra.release.downloads import unpack
from spokes import node_configs
from tests.fleets import ROOT, edited, plan_of

VERSION = PACKAGED_KUBERNETES[-1]
ADDRESS = "192.0.2.1"  # it is only written into files
PAGE = (ROOT / "docs/security.md").read_text()
UNSET = ("", "0", "0s", "{}")  # kubeadm prints these for the kubelet's own defaults
LOOSENING = {
    "anonymous-auth",
    "authorization-always-allow-paths",
    "auto-tls",
    "disable-admission-plugins",
    "enable-pprof",
    "peer-auto-tls",
    "readOnlyPort",
    "token-auth-file",
}
"""kubeadm leaves these out, so only their presence would show."""


def flags(arguments):
    return dict(each[2:].split("=", 1) for each in arguments if each.startswith("--"))


def flat(config, above=""):
    for key, value in config.items():
        if isinstance(value, dict):
            yield from flat(value, f"{above}{key}.")
        else:
            yield f"{above}{key}", str(value)


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    # This kubeadm writes the flags of etcd 3.6.
    edits = {"kubernetes": VERSION, "binaries": "upstream", "control_plane.etcd_version": "3.6.18"}
    defaults = {f"defaults.{key}": value for key, value in edits.items()}
    return plan_of("alpha", edited(tmp_path_factory.mktemp("fleet"), defaults))


@pytest.fixture(scope="module")
def ours(plan):
    specs, _ = render_specs(plan, "012345678901")
    units = specs["api"].units | specs["etcd-0"].units
    settings = {name: flags(unit.arguments(ADDRESS)) for name, unit in units.items()}
    for name, unit in units.items():
        if "SystemCallFilter=" in render_unit(unit, ADDRESS):
            settings[name]["seccompProfile"] = "RuntimeDefault"
    return settings | {"kubelet": dict(flat(node_configs.kubelet(plan, plan.pools[0])))}


@pytest.fixture(scope="module")
def kubeadms(plan, tmp_path_factory):
    """Told its version, address and runtime, and with no PATH, kubeadm opens no socket."""
    work, yaml = tmp_path_factory.mktemp("kubeadm"), YAML(typ="safe")
    host = {
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": ADDRESS},
        "nodeRegistration": {"name": "etcd-0", "criSocket": f"unix://{work}/none"},
    }
    cluster = {
        "kind": "ClusterConfiguration",
        "kubernetesVersion": f"v{VERSION}",
        "clusterName": plan.name,
        "networking": {"serviceSubnet": str(plan.service_cidr)},
    }
    documents = ({"apiVersion": "kubeadm.k8s.io/v1beta4"} | each for each in (host, cluster))
    (work / "config").write_text("\n---\n".join(map(json.dumps, documents)))

    def kubeadm(arguments):
        program = unpack(kubelet_binaries(VERSION)[0].package) / "bin/kubeadm"
        variables = {"PATH": "", "KUBEADM_INIT_DRYRUN_DIR": str(work)}
        return subprocess.check_output([program, *arguments.split()], cwd=work, env=variables)

    assert kubeadm("version --output short").decode().startswith(f"v{VERSION}")
    for phase in ("control-plane all", "etcd local"):
        kubeadm(f"init phase {phase} --dry-run --config config")
    settings = {}
    for manifest in work.glob("*.yaml"):
        pod = yaml.load(manifest)["spec"]
        profile = {"seccompProfile": pod["securityContext"]["seccompProfile"]["type"]}
        settings[manifest.stem] = flags(pod["containers"][0]["command"]) | profile
    printed = kubeadm("config print init-defaults --component-configs KubeletConfiguration")
    *_, kubelet = yaml.load_all(printed)
    return settings | {"kubelet": {k: v for k, v in flat(kubelet) if v not in UNSET}}


def meaning(name, value):
    """Which file, and which of the cluster's own addresses, makes no difference."""
    if value is None or value.startswith("/"):
        return value and "a file"
    if name == "etcd-servers":
        return {url.partition(":")[0] for url in value.split(",")}
    return re.sub(r"\b(?!127\.|0\.)\d+(\.\d+){3}\b(?!/)", "ADDRESS", value)


def differences(kubeadms, ours):
    changed = {k for k, v in kubeadms.items() if meaning(k, v) != meaning(k, ours.get(k))}
    return changed | LOOSENING.intersection(ours)


def explained(program):
    section = PAGE.partition("## Beside kubeadm")[2].partition("\n## ")[0]
    rows = re.findall(r"(?m)^\| (.*?) \| (.*?) \|", section)
    named = (names for programs, names in rows if program in programs.split(", "))
    return set(re.findall("`(.*?)`", " ".join(named)))


@pytest.mark.parametrize(
    "program", ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd", "kubelet"]
)
def test_the_differences_are_just_those_explained(kubeadms, ours, program):
    assert differences(kubeadms[program], ours[program]) == explained(program)


@pytest.mark.parametrize(
    ("program", "setting", "value"),
    [
        ("kube-apiserver", "enable-admission-plugins", None),
        ("kube-apiserver", "etcd-servers", "http://10.0.0.1:2379"),
        ("etcd", "peer-trusted-ca-file", None),
        ("etcd", "listen-peer-urls", "https://0.0.0.0:2380"),
        ("kubelet", "authentication.anonymous.enabled", "True"),
        ("kubelet", "readOnlyPort", "10255"),
    ],
)
def test_a_weakened_setting_would_show(kubeadms, ours, program, setting, value):
    weakened = differences(kubeadms[program], ours[program] | {setting: value})
    assert weakened - explained(program) == {setting}
