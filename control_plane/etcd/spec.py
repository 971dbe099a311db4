"""What an etcd member runs."""

import shlex

from infra.keys.names import ETCD_CA
from infra.plan import ports
from infra.plan.cluster import ClusterPlan, EtcdPlan, MemberPlan
from infra.plan.roles import ROLES
from infra.plan.spec import (
    BINARY_DIRECTORY,
    ETCD_BOOTSTRAP_FILE,
    ETCD_DATA_DIRECTORY,
    ETCD_MOUNT,
    Certificate,
    HostSpec,
    Membership,
    Unit,
    certificate_file,
    key_file,
    trust_file,
)


def client_url(member: MemberPlan) -> str:
    return f"https://{member.address}:{ports.ETCD_CLIENT}"


def peer_url(member: MemberPlan) -> str:
    return f"https://{member.address}:{ports.ETCD_PEER}"


def etcd_spec(
    plan: ClusterPlan, etcd: EtcdPlan, member: MemberPlan, binaries: dict[str, str]
) -> HostSpec:
    ca = ROLES[etcd.name].ca
    certificate = Certificate(authority=ca, common_name=member.name, client=True, server=True)
    return HostSpec(
        role="etcd",
        programs=binaries,
        secret_prefix=plan.names.secret_prefix,
        # An API server has one certificate for both etcd clusters, from the main etcd's CA. So the
        # events etcd trusts that CA too, and the main etcd never trusts the events etcd's.
        trust={"peers": [ca], "clients": sorted({ca, ETCD_CA})},
        certificates={"member": certificate},
        files={f"{BINARY_DIRECTORY}/etcdctl-local": _local_etcdctl(member)},
        units={"etcd": _unit(plan, etcd, member)},
        membership=Membership(
            store=etcd.name,
            name=member.name,
            peers={each.name: peer_url(each) for each in etcd.members},
        ),
    )


def _unit(plan: ClusterPlan, etcd: EtcdPlan, member: MemberPlan) -> Unit:
    return Unit(
        description=f"{member.name} of {plan.name}",
        command=[f"{BINARY_DIRECTORY}/etcd"],
        flags={
            "name": member.name,
            "data-dir": ETCD_DATA_DIRECTORY,
            "initial-cluster-token": f"{plan.fleet}/{plan.name}/{etcd.name}",
            "listen-client-urls": client_url(member),
            "advertise-client-urls": client_url(member),
            "listen-peer-urls": peer_url(member),
            "initial-advertise-peer-urls": peer_url(member),
            # Apart, so that whoever scrapes it needs no certificate that can read the data.
            "listen-metrics-urls": f"http://{member.address}:{ports.ETCD_METRICS}",
            "cert-file": certificate_file("member"),
            "key-file": key_file("member"),
            "client-cert-auth": "true",
            "trusted-ca-file": trust_file("clients"),
            "peer-cert-file": certificate_file("member"),
            "peer-key-file": key_file("member"),
            "peer-client-cert-auth": "true",
            "peer-trusted-ca-file": trust_file("peers"),
            "quota-backend-bytes": str(etcd.quota_bytes),
            "snapshot-count": "10000",
            **_renamed_flags(plan.etcd_version),
        },
        # With no data and no peers named, etcd refuses to start as "existing". Only the agent's
        # bootstrap file, which exists once in a member's life, lets it begin a new etcd cluster.
        environment={"ETCD_INITIAL_CLUSTER_STATE": "existing"},
        environment_file=ETCD_BOOTSTRAP_FILE,
        tls_ports=[ports.ETCD_CLIENT, ports.ETCD_PEER],
        mount=ETCD_MOUNT,
    )


def _renamed_flags(version: str) -> dict[str, str]:
    if version.startswith("3.5."):
        return {
            "experimental-initial-corrupt-check": "true",
            "experimental-watch-progress-notify-interval": "5s",
        }
    return {"feature-gates": "InitialCorruptCheck=true", "watch-progress-notify-interval": "5s"}


def _local_etcdctl(member: MemberPlan) -> str:
    command = [
        f"{BINARY_DIRECTORY}/etcdctl",
        f"--endpoints={client_url(member)}",
        f"--cacert={trust_file('peers')}",
        f"--cert={certificate_file('member')}",
        f"--key={key_file('member')}",
    ]
    return f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'
