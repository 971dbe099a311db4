"""The backup schedule, which each member of the main store runs, and the rights for backups."""

from dataclasses import replace

from control_plane.policies import Policies, Statement, allow
from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.spec import AGENT_DIRECTORY, ETCD_MOUNT, HostSpec, Unit

BACKUPS = "kubespoke-backups"


def with_backups(spec: HostSpec, plan: ClusterPlan, account: str) -> HostSpec:
    if spec.membership is None or spec.membership.store != plan.etcd.name:
        return spec
    unit = Unit(
        description="Backs etcd up, and serves the age of the newest backup",
        command=["/usr/bin/python3", "-S", "-m", "agent.etcd.backups"],
        flags={
            "region": plan.region,
            "bucket": plan.names.backup_bucket(account),
            "minutes": str(plan.backup_minutes),
            "days": str(plan.backup_days),
            "port": str(ports.AGENT_METRICS),
            "root": "/",
        },
        address_flags=["address"],
        environment={"PYTHONPATH": AGENT_DIRECTORY},
        after=["etcd"],
        mount=ETCD_MOUNT,
    )
    return replace(spec, units=spec.units | {BACKUPS: unit})


def backup_statements(policies: Policies) -> list[Statement]:
    """A member can delete no version, so what it overwrites or deletes can be brought back."""
    bucket = f"arn:{policies.partition}:s3:::{policies.names.backup_bucket(policies.account)}"
    backups = [f"{bucket}/snapshots/*", f"{bucket}/manifests/*"]
    return [
        allow("s3:ListBucket", [bucket]),
        allow("s3:GetObject", [*backups, f"{bucket}/uploads/*"]),
        allow("s3:PutObject", backups),
        allow("s3:AbortMultipartUpload", backups),
        allow("s3:DeleteObject", backups),
    ]


def maintenance_statements(policies: Policies) -> list[Statement]:
    """For API hosts, to see whether a restore is under way."""
    return [
        allow("s3:GetObject", [f"{policies.bucket}/maintenance.json"]),
        # Without it, S3 answers 403 for a marker that is not there, in place of 404.
        allow("s3:ListBucket", [policies.bucket]),
    ]
