"""Writes the go.mod and go.sum of something that kubespoke builds.

    .venv/bin/python -m scripts.pin_modules scheduler v0.34.7 v1.35.12
    .venv/bin/python -m scripts.pin_modules kubernetes v1.37.3
    .venv/bin/python -m scripts.pin_modules etcd v3.6.18
    .venv/bin/python -m scripts.pin_modules addons

The scheduler takes a release of the plugin and one of Kubernetes. Afterwards, list a new minor of
it in infra/release/scheduler.py. The others are for `kubespoke sandbox up --build`.
"""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from infra.release.go import go
from infra.release.scheduler import SOURCES
from sandbox.toolchain.builds import ADDONS, E2E, MODULES

PLUGINS = "sigs.k8s.io/scheduler-plugins"
KUBERNETES = "k8s.io/kubernetes"
TOOLS = {
    "alertmanager": ("github.com/prometheus/alertmanager/cmd", "alertmanager amtool"),
    "cni-plugins": (
        "github.com/containernetworking/plugins/plugins",
        "ipam/host-local main/loopback main/ptp meta/portmap",
    ),
    "conformance": (
        "",
        f"{KUBERNETES}/test/images/agnhost {KUBERNETES}/test/images/nonewprivs "
        "k8s.io/sample-apiserver github.com/onsi/ginkgo/v2/ginkgo",
    ),
    "containerd": (
        "github.com/containerd/containerd/v2/cmd",
        "containerd containerd-shim-runc-v2 ctr",
    ),
    "etcd": ("go.etcd.io/etcd", "etcdctl/v3 etcdutl/v3 server/v3"),
    "kubernetes": (
        f"{KUBERNETES}/cmd",
        "kube-apiserver kube-controller-manager kube-proxy kube-scheduler kubectl kubelet",
    ),
    "kueue": ("sigs.k8s.io/kueue/cmd", "kueue"),
    "pulumi": ("github.com/pulumi/pulumi/pkg/v3/cmd", "pulumi"),
}


def pin_scheduler(work: Path, release: str, version: str) -> Path:
    target = SOURCES / version[1:].rpartition(".")[0]
    for source in (*SOURCES.glob("*.go"), *target.glob("*.go")):
        shutil.copy(source, work)
    require_kubernetes(work, version)
    go(work, "mod", "edit", f"-require={PLUGINS}@{release}")
    go(work, "mod", "edit", f"-replace={KUBERNETES}={KUBERNETES}@{version}")
    return target


def pin_tools(work: Path, name: str, version: str) -> Path:
    folder, names = TOOLS[name]
    packages = [f"{folder}/{each}".lstrip("/") for each in names.split()]
    if name in ("kubernetes", "conformance"):
        require_kubernetes(work, version)
        go(work, "mod", "edit", *(f"-tool={package}" for package in packages))
    else:
        go(work, "get", "-tool", *(f"{package}@{version}" for package in packages))
    return MODULES / f"{name}-{version[1:]}"


def pin_addons(work: Path) -> Path:
    go(work, "get", "-tool", *(f"{package}@v{version}" for package, version in ADDONS.values()))
    return MODULES / "addons"


def require_kubernetes(work: Path, version: str) -> None:
    """It asks for its own parts at v0.0.0, so whoever depends on it must pin each of them."""
    listed = json.loads(go(work, "list", "-m", "-json", f"{KUBERNETES}@{version}"))
    parts = re.findall(r"(k8s\.io/\S+) => \./staging", Path(listed["GoMod"]).read_text())
    go(
        work,
        *("mod", "edit", f"-go={listed['GoVersion']}", f"-require={KUBERNETES}@{version}"),
        *(f"-replace={part}={part}@v0.{version.partition('.')[2]}" for part in parts),
    )


def main(name: str, *versions: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        go(work := Path(directory), "mod", "init", f"kubespoke/{name}")
        if name == "scheduler":
            target = pin_scheduler(work, *versions)
        elif name == "addons":
            target = pin_addons(work)
        else:
            target = pin_tools(work, name, *versions)
        if name != "addons":  # whose dependencies' tests do not agree on their own
            go(work, "mod", "tidy")
        if name == "conformance":  # `tidy` leaves out what a dependency's tests import
            go(work, "list", "-mod=mod", "-deps", "-test", E2E)
        target.mkdir(exist_ok=True)
        for file in ("go.mod", "go.sum"):
            shutil.copy(work / file, target)


if __name__ == "__main__":
    main(*sys.argv[1:])
