"""Whether this machine can get the binaries that a cluster's hosts run."""

from collections.abc import Iterator

from control_plane.api.gangs import require_buildable
from infra.aws.account import Account
from infra.errors import KubespokeError
from infra.plan.cluster import ClusterPlan
from infra.release import upstream
from infra.release.downloads import NotPublishedError
from infra.release.support import SUPPORTED
from kubespoke.operations.preflight.findings import Finding, failed, passed

_ETCD = (upstream.EARLIER_ETCD_VERSION, upstream.ETCD_VERSION)


def check_release(plan: ClusterPlan, account: Account) -> Iterator[Finding]:
    try:
        require_buildable(plan, account)
    except KubespokeError as error:
        yield failed("release", str(error), "")
    if plan.binaries != "upstream":
        return  # `check` knows which versions are packaged
    for name, (binary, *_), known in (
        ("Kubernetes", upstream.api_binaries(plan.kubernetes), SUPPORTED),
        ("etcd", upstream.etcd_binaries(plan.etcd_version), _ETCD),
    ):
        subject = f"{name} {binary.version}, of {plan.name}"
        try:
            binary.package.require_published(plan.download_mirror)
        except NotPublishedError as error:
            yield failed("release", f"{subject}: {error}", f"kubespoke has run {', '.join(known)}")
        except KubespokeError as error:
            yield Finding("release", "not run", f"{subject}: {error}")
        else:
            yield passed("release", f"{subject}, is published")
