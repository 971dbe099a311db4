"""`etcd restore` and `etcd reset-events`: all members start again from one snapshot."""

import json
import time
import uuid
from typing import Any

from infra.aws.account import PATIENT
from infra.aws.failures import plain_errors
from infra.errors import KubespokeError
from infra.keys.names import ENCRYPTION_KEY
from infra.protocol import maintenance
from infra.protocol.backups import REVISIONS_A_SECOND
from kubespoke.operations.clients.hosts import FleetHost
from kubespoke.operations.etcd.backups import catalog_of, save_snapshot
from kubespoke.operations.etcd.session import EtcdSession, label_for
from kubespoke.operations.etcd.sources import Source, find_source
from kubespoke.operations.etcd.state import EtcdCluster


def restore(session: EtcdSession, wanted: str | None, *, missing_keys: bool = False) -> Source:
    """`wanted` is a backup's name, a file, or None for the latest backup."""
    cluster, source = session.plan.name, find_source(session, wanted, missing_keys=missing_keys)
    session.require_a_way_in(seen := session.read("etcd"))
    session.announce(
        f"etcd of {cluster} goes back to {source.described}. Every later write is lost.",
        "The API servers stop meanwhile. Pods that the snapshot has go on, and those that were "
        "made since are ended, with their jobs.",
        *_consequences(seen),
    )
    catalog = catalog_of(session.account, session.plan.names)
    if source.upload:
        session.step(f"uploading {source.name}")
        with plain_errors(f"upload {source.name}"):
            catalog.upload(source.upload[0], source.key)
            catalog.verify(source.key, source.upload[1])
    with_volume = [
        m.name for m in seen.members if session.instances.parts("etcd", m.name).volume_gib
    ]
    hosts, etcd = _hosts(session, seen), _new_cluster(seen)
    _keep_damaged_volumes(session, with_volume)
    session.step("verifying the snapshot and unpacking it on each member")
    snapshot = {"key": source.key, "sha256": source.sha256, "taken_at": source.revision}
    session.run_on_all(hosts, "stage_backup", bucket=catalog.bucket, **snapshot, store=etcd)

    session.step("holding off healing and new API servers")
    with plain_errors("bring back the keys that the snapshot needs"):
        keyring = session.account.keyring(session.plan.names.secret_prefix)
        keyring.revive(ENCRYPTION_KEY, source.encryption_keys)
    label = _mark(session, source)
    session.step("stopping the API servers")
    _hold_api_servers(session)
    _keep_a_way_back(session)
    _switch(session, seen, hosts, etcd["token"], label)
    session.step("starting the API servers")
    with plain_errors("end the maintenance"):
        s3 = session.account.session.client("s3", config=PATIENT)
        s3.delete_object(Bucket=session.plan.names.bucket(session.account.id), Key=maintenance.KEY)
    _await_api_servers(session)
    _bring_back_nodes(session)
    return source


def reset_events(session: EtcdSession) -> None:
    session.require_a_way_in(seen := session.read("events-etcd"))
    session.announce(
        f"The events etcd of {session.plan.name} begins anew, and all Events are lost. "
        "The main etcd is not touched.",
        *_consequences(seen),
    )
    hosts, etcd = _hosts(session, seen), _new_cluster(seen)
    session.step("making an empty etcd cluster on each member")
    session.run_on_all(hosts, "stage_empty", store=etcd)
    _switch(session, seen, hosts, etcd["token"], label_for("reset"))


def _consequences(seen: EtcdCluster) -> list[str]:
    silent = ", ".join(member.name for member in seen.members if not member.reached)
    return [
        "Each member's data is set aside on its disk; a disk that cannot be mounted is formatted.",
        *([f"Those that do not answer get a new host: {silent}."] if silent else []),
    ]


def _keep_damaged_volumes(session: EtcdSession, members: list[str]) -> None:
    """Without a quorum, one that is about to be formatted may hold the only recent data."""
    seen = session.read("etcd")
    for name in () if seen.has_quorum else members:
        if session.run(seen[name], "inspect")["content"] in ("unformatted", "damaged"):
            for snapshot in session.instances.snapshot(name):
                session.reporter.note(
                    f"{name}'s volume cannot be mounted, and is kept as {snapshot}."
                )


def _keep_a_way_back(session: EtcdSession) -> None:
    """The API servers have stopped, so this backup has every write."""
    try:
        backup = save_snapshot(session, session.read("etcd"), before_restore=True)
    except KubespokeError as error:
        # A restore is for when etcd is broken, and the data is still set aside on the disks.
        session.reporter.note(f"The present data could not be backed up: {error}")
    else:
        undo = f"kubespoke etcd restore {session.plan.name} {backup.name}"
        session.reporter.note(f"`{undo}` undoes this restore.")


def _hosts(session: EtcdSession, seen: EtcdCluster) -> list[FleetHost]:
    for name in [member.name for member in seen.members]:
        if not seen[name].reached:
            seen = session.renew_host(seen.name, name)
    hosts = [member.host for member in seen.members if member.host]
    if len(hosts) < len(seen.members):
        raise KubespokeError(f"a member of {seen.name} has just lost its host; run this again")
    return hosts


def _new_cluster(seen: EtcdCluster) -> dict[str, Any]:
    return {
        "token": uuid.uuid4().hex,
        "peers": {member.name: member.url for member in seen.members},
        "revision": int(time.time() * REVISIONS_A_SECOND),
    }


def _switch(
    session: EtcdSession, seen: EtcdCluster, hosts: list[FleetHost], token: str, label: str
) -> None:
    session.step("stopping every member")
    session.run_on_all(hosts, "stop")
    session.step(f"setting the old data aside as {label}, and starting every member")
    session.run_on_all(hosts, "adopt", token=token, label=label)
    session.wait_until_healthy(seen.name, *(member.name for member in seen.members))


def _mark(session: EtcdSession, source: Source) -> str:
    """Gives the label for the old data. That of an interrupted restore stays in use."""
    bucket = session.plan.names.bucket(session.account.id)
    with plain_errors("begin the maintenance"):
        s3 = session.account.session.client("s3", config=PATIENT)
        earlier = maintenance.read_marker(s3, bucket)
        label = str(earlier["label"]) if earlier else label_for("restore")
        marker = {"source": source.name, "label": label, "who": session.account.caller}
        content = json.dumps({"format": maintenance.FORMAT, **marker}).encode()
        s3.put_object(Bucket=bucket, Key=maintenance.KEY, Body=content)
    return label


def _hold_api_servers(session: EtcdSession) -> None:
    """A host that starts after this listing finds the marker by itself."""
    hosts = session.instances.hosts("api")
    try:
        session.run_on_all(hosts, "hold")
    except KubespokeError as error:
        raise KubespokeError(
            f"cannot stop every API server: {error}\netcd is unchanged, and the others stay "
            "stopped. Terminate a host that hangs, and run this again"
        ) from error


def _await_api_servers(session: EtcdSession) -> None:
    session.reporter.progress("waiting for the API servers")
    try:
        session.run_on_all(session.instances.hosts("api"), "await_ready")
    except KubespokeError as error:
        raise KubespokeError(
            f"etcd is restored, and needs no second restore; but {error}"
        ) from error


def _bring_back_nodes(session: EtcdSession) -> None:
    try:
        if hosts := session.instances.hosts("node"):
            # The Kubernetes client takes over a second to import.
            from kubespoke.operations.etcd.lost_nodes import register_lost_nodes

            register_lost_nodes(session, hosts)
    except KubespokeError as error:
        # No failure of the restore: among thousands of nodes, one is always booting or broken.
        session.reporter.note(
            f"etcd is restored, but {error}\n`kubespoke status` lists the nodes that stay out, "
            f"and `kubespoke scale {session.plan.name} --refresh` replaces outdated ones"
        )
