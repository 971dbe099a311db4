"""Upstream's binaries, built from the Go modules that the folders in `modules/` pin."""

import hashlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from infra.errors import BadInputError, KubespokeError
from infra.release.addons import EBS_CSI, LOAD_BALANCER_CONTROLLER, METRICS_SERVER, NETWORK_POLICIES
from infra.release.downloads import cache_directory, make_once
from infra.release.go import GO_VERSION, go

MODULES = Path(__file__).with_name("modules")
E2E = "k8s.io/kubernetes/test/e2e"
ADDONS = {
    name: (release.module + package, release.version)
    for name, release, package in (
        ("metrics-server", METRICS_SERVER, "/cmd/metrics-server"),
        ("netpol", NETWORK_POLICIES, "/cmd/kube-network-policies/standard"),
        ("load-balancer-controller", LOAD_BALANCER_CONTROLLER, ""),
        ("ebs-csi-driver", EBS_CSI, "/cmd"),
    )
} | {
    "csi-provisioner": (
        "github.com/kubernetes-csi/external-provisioner/v6/cmd/csi-provisioner",
        "6.3.0",
    )
}
"""Each one's package and version."""
_REPORT_SECONDS = 20
_QUICKLY = ("-gcflags=all=-N -l -dwarf=false", "-gcflags=std=-dwarf=false")


@dataclass(frozen=True)
class Build:
    name: str
    version: str
    variables: Mapping[str, str] = field(default_factory=dict)
    """What the maker's own build tells the linker."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The binaries whose package has another name."""
    optimized: bool = True
    """What mostly waits is not worth the compiler's time."""
    architecture: str = "amd64"
    packages: tuple[str, ...] = ()
    """Those to build, if not all of the module's tools."""
    folder: str = ""
    """Of its pins, if it shares them with other builds."""
    tests: tuple[str, ...] = ()
    """Packages whose tests are built too."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}{' for arm64' if self.architecture == 'arm64' else ''}"

    @property
    def source(self) -> Path:
        return MODULES / (self.folder or f"{self.name}-{self.version}")

    @property
    def path(self) -> Path:
        """The folder of its binaries."""
        if not self.source.is_dir():
            raise BadInputError(
                f"the sandbox cannot build {self}; use {' or '.join(versions_of(self.name))}"
            )
        pins = (file.read_text(encoding="utf-8") for file in sorted(self.source.iterdir()))
        digest = hashlib.sha256("\0".join((GO_VERSION, *self._flags, *pins)).encode())
        name = f"{self.name}-{self.version}-{self.architecture}-{digest.hexdigest()[:12]}"
        return cache_directory() / "built" / name.replace("-amd64", "")

    def for_arm64(self) -> "Build":
        """Only what a node runs. No host here is arm64, so it need not be fast."""
        node = tuple(f"k8s.io/kubernetes/cmd/{name}" for name in ("kubelet", "kube-proxy"))
        packages = node if self.name == "kubernetes" else ()
        return replace(self, architecture="arm64", optimized=False, packages=packages)

    def make(self, report: Callable[[str], None]) -> Path:
        return make_once(self.path, lambda target: self._compile(target, report))

    @property
    def _flags(self) -> list[str]:
        stamps = "".join(f" -X {name}={to}" for name, to in self.variables.items())
        return [f"-ldflags=-s -w{stamps}", *(() if self.optimized else _QUICKLY)]

    def _compile(self, target: Path, report: Callable[[str], None]) -> None:
        started = reported = time.monotonic()
        modules = packages = 0

        def watch(line: str) -> None:
            nonlocal reported, modules, packages
            modules += (downloading := line.startswith("go: downloading"))
            packages += not downloading
            if time.monotonic() - reported > _REPORT_SECONDS:
                reported = time.monotonic()
                report(f"  {self}: {modules} modules fetched, {packages} packages compiled")

        report(f"building {self}, once")
        wanted = self.packages or ("." if (self.source / "main.go").exists() else "tool",)
        flags = ("-v", "-mod=readonly", *self._flags, "-o", f"{target}/")
        try:
            go(self.source, "build", *flags, *wanted, watch=watch, architecture=self.architecture)
            if self.tests:
                go(self.source, "test", "-c", "-vet=off", *flags[1:], *self.tests)
        except KubespokeError as error:
            raise KubespokeError(
                f"cannot build {self}, which needs a Go module proxy (GOPROXY): {error}"
            ) from error
        for old, new in self.renamed.items():
            (target / old).rename(target / new)
        report(f"built {self} in {time.monotonic() - started:.0f} s")


def versions_of(name: str) -> list[str]:
    return sorted(each.name.removeprefix(f"{name}-") for each in MODULES.glob(f"{name}-[0-9]*"))


def kubernetes(version: str) -> Build:
    major, minor, _ = version.split(".")
    stamps = {"gitVersion": f"v{version}", "gitMajor": major, "gitMinor": minor}
    packages = ("k8s.io/component-base/version", "k8s.io/client-go/pkg/version")
    variables = {f"{package}.{name}": to for package in packages for name, to in stamps.items()}
    return Build("kubernetes", version, variables)


def etcd(version: str) -> Build:
    return Build("etcd", version, renamed={"server": "etcd"})


def containerd(version: str) -> Build:
    variables = {"github.com/containerd/containerd/v2/version.Version": f"v{version}"}
    return Build("containerd", version, variables)


def cni_plugins(version: str) -> Build:
    return Build("cni-plugins", version, optimized=False)


def alertmanager(version: str) -> Build:
    return Build("alertmanager", version, optimized=False)


def conformance(version: str) -> Build:
    """Upstream's suite, its runner, and the binaries in its images."""
    return replace(kubernetes(version), name="conformance", tests=(E2E,))


def kueue(version: str) -> Build:
    variables = {"sigs.k8s.io/kueue/pkg/version.GitVersion": f"v{version}"}
    return Build("kueue", version, variables, optimized=False)


def addon(name: str) -> Build:
    """They share one go.mod, so that Kubernetes' libraries are compiled once for all."""
    package, version = ADDONS[name]
    built = package.removesuffix("/v3").rpartition("/")[2]
    variables = {"k8s.io/client-go/pkg/version.gitVersion": f"v{version}"}
    return Build(
        name,
        version,
        variables,
        renamed={built: name},
        optimized=False,
        packages=(package,),
        folder="addons",
    )


def pulumi(version: str) -> Build:
    variables = {"github.com/pulumi/pulumi/sdk/v3/go/common/version.Version": f"v{version}"}
    return Build("pulumi", version, variables, optimized=False)


PULUMI = pulumi("3.277.0")
KUBERNETES_PROVIDER = Build("pulumi-kubernetes", "20260115", optimized=False)
"""The day of its commit: the module proxy lists no release of it."""
