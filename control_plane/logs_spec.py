"""The shipper of logs, which every control-plane host's spec has."""

from dataclasses import replace

from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.spec import (
    AGENT_DIRECTORY,
    BOOT_UNIT,
    CHANNEL,
    INSTANCE_ID_FILE,
    LOG_SHIPPER,
    RENEWAL_UNIT,
    HostSpec,
    Unit,
)
from infra.plan.timers import TIMERS


def with_logs(spec: HostSpec, plan: ClusterPlan, account: str, role: str, host: str) -> HostSpec:
    flags = {
        "region": plan.region,
        "bucket": plan.names.logs_bucket(account),
        "role": role,
        "name": plan.names.tags(host)["Name"],
        "units": ",".join([BOOT_UNIT, CHANNEL, RENEWAL_UNIT, LOG_SHIPPER, *spec.units]),
        "interval": str(TIMERS[plan.timers].ship_interval),
        "state": f"/var/log/{LOG_SHIPPER}",
        "instance-id-file": INSTANCE_ID_FILE,
        "port": str(ports.LOG_METRICS),
    }
    if server := spec.units.get("kube-apiserver"):
        flags["audit-log"] = server.flags["audit-log-path"]
    shipper = Unit(
        description="Ships this host's logs",
        command=["/usr/bin/python3", "-S", "-m", "agent.logs"],
        flags=flags,
        address_flags=["address"],
        environment={"PYTHONPATH": AGENT_DIRECTORY},
        log_directory=LOG_SHIPPER,
        stop_seconds=60,
        as_root=True,  # to read the journal
        reads_all=server is not None,
    )
    # Units stop in reverse order, so it ships the last lines of all the others.
    others = {k: replace(unit, after=[*unit.after, LOG_SHIPPER]) for k, unit in spec.units.items()}
    return replace(spec, units=others | {LOG_SHIPPER: shipper})
