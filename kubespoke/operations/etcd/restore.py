"""`etcd restore` and `etcd reset-events`: all members of a store begin again from one snapshot."""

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
from kubespoke.operations.etcd.state import Store


def restore(care: EtcdSession, wanted: str | None, *, missing_keys: bool = False) -> Source:
    """`wanted` is a backup's name, a file, or None for the latest backup."""
    cluster, source = care.plan.name, find_source(care, wanted, missing_keys=missing_keys)
    care.require_a_way_in(seen := care.look("etcd"))
    care.announce(
        f"etcd of {cluster} goes back to {source.described}. Every later write is lost.",
        "The API servers stop meanwhile. Pods that the snapshot has go on, and those that were "
        "made since are ended, with their jobs.",
        *_consequences(seen),
    )
    catalog = catalog_of(care.account, care.plan.names)
    if source.upload:
        care.step(f"uploading {source.name}")
        with plain_errors(f"upload {source.name}"):
            catalog.upload(source.upload[0], source.key)
            catalog.verify(source.key, source.upload[1])
    with_volume = [m.name for m in seen.members if care.hardware.parts("etcd", m.name).volume_gib]
    hosts, store = _hosts(care, seen), _new_store(seen)
    _keep_damaged_volumes(care, with_volume)
    care.step("verifying the snapshot and unpacking it on each member")
    snapshot = {"key": source.key, "sha256": source.sha256, "taken_at": source.revision}
    care.run_on_all(hosts, "stage_backup", bucket=catalog.bucket, **snapshot, store=store)

    care.step("holding off healing and new API servers")
    with plain_errors("bring back the keys that the snapshot needs"):
        keyring = care.account.keyring(care.plan.names.secret_prefix)
        keyring.revive(ENCRYPTION_KEY, source.encryption_keys)
    label = _mark(care, source)
    care.step("stopping the API servers")
    _hold_api_servers(care)
    _keep_a_way_back(care)
    _switch(care, seen, hosts, store["token"], label)
    care.step("starting the API servers")
    with plain_errors("end the maintenance"):
        s3 = care.account.session.client("s3", config=PATIENT)
        s3.delete_object(Bucket=care.plan.names.bucket(care.account.id), Key=maintenance.KEY)
    _await_api_servers(care)
    _bring_back_nodes(care)
    return source


def reset_events(care: EtcdSession) -> None:
    care.require_a_way_in(seen := care.look("events-etcd"))
    care.announce(
        f"The events store of {care.plan.name} begins anew, and all Events are lost. "
        "The main store is not touched.",
        *_consequences(seen),
    )
    hosts, store = _hosts(care, seen), _new_store(seen)
    care.step("making an empty store on each member")
    care.run_on_all(hosts, "stage_empty", store=store)
    _switch(care, seen, hosts, store["token"], label_for("reset"))


def _consequences(seen: Store) -> list[str]:
    silent = ", ".join(member.name for member in seen.members if not member.reached)
    return [
        "Each member's data is set aside on its disk; a disk that cannot be mounted is formatted.",
        *([f"Those that do not answer get a new host: {silent}."] if silent else []),
    ]


def _keep_damaged_volumes(care: EtcdSession, members: list[str]) -> None:
    """Without a quorum, one that is about to be formatted may hold the only recent data."""
    seen = care.look("etcd")
    for name in () if seen.has_quorum else members:
        if care.run(seen[name], "inspect")["content"] in ("unformatted", "damaged"):
            for snapshot in care.hardware.snapshot(name):
                care.reporter.note(f"{name}'s volume cannot be mounted, and is kept as {snapshot}.")


def _keep_a_way_back(care: EtcdSession) -> None:
    """The API servers have stopped, so this backup has every write."""
    try:
        backup = save_snapshot(care, care.look("etcd"), before_restore=True)
    except KubespokeError as error:
        # A restore is for when etcd is broken, and the data is still set aside on the disks.
        care.reporter.note(f"The present data could not be backed up: {error}")
    else:
        undo = f"kubespoke etcd restore {care.plan.name} {backup.name}"
        care.reporter.note(f"`{undo}` undoes this restore.")


def _hosts(care: EtcdSession, seen: Store) -> list[FleetHost]:
    for name in [member.name for member in seen.members]:
        if not seen[name].reached:
            seen = care.renew_host(seen.name, name)
    hosts = [member.host for member in seen.members if member.host]
    if len(hosts) < len(seen.members):
        raise KubespokeError(f"a member of {seen.name} has just lost its host; run this again")
    return hosts


def _new_store(seen: Store) -> dict[str, Any]:
    return {
        "token": uuid.uuid4().hex,
        "peers": {member.name: member.url for member in seen.members},
        "revision": int(time.time() * REVISIONS_A_SECOND),
    }


def _switch(care: EtcdSession, seen: Store, hosts: list[FleetHost], token: str, label: str) -> None:
    care.step("stopping every member")
    care.run_on_all(hosts, "stop")
    care.step(f"setting the old data aside as {label}, and starting every member")
    care.run_on_all(hosts, "adopt", token=token, label=label)
    care.wait_until_healthy(seen.name, *(member.name for member in seen.members))


def _mark(care: EtcdSession, source: Source) -> str:
    """Gives the label for the old data. That of an interrupted restore stays in use."""
    bucket = care.plan.names.bucket(care.account.id)
    with plain_errors("begin the maintenance"):
        s3 = care.account.session.client("s3", config=PATIENT)
        earlier = maintenance.read_marker(s3, bucket)
        label = str(earlier["label"]) if earlier else label_for("restore")
        marker = {"source": source.name, "label": label, "who": care.account.caller}
        content = json.dumps({"format": maintenance.FORMAT, **marker}).encode()
        s3.put_object(Bucket=bucket, Key=maintenance.KEY, Body=content)
    return label


def _hold_api_servers(care: EtcdSession) -> None:
    """A host that starts after this listing finds the marker by itself."""
    hosts = care.hardware.hosts("api")
    try:
        care.run_on_all(hosts, "hold")
    except KubespokeError as error:
        raise KubespokeError(
            f"cannot stop every API server: {error}\netcd is unchanged, and the others stay "
            "stopped. Terminate a host that hangs, and run this again"
        ) from error


def _await_api_servers(care: EtcdSession) -> None:
    care.reporter.progress("waiting for the API servers")
    try:
        care.run_on_all(care.hardware.hosts("api"), "await_ready")
    except KubespokeError as error:
        raise KubespokeError(
            f"etcd is restored, and needs no second restore; but {error}"
        ) from error


def _bring_back_nodes(care: EtcdSession) -> None:
    try:
        if hosts := care.hardware.hosts("node"):
            # The Kubernetes client takes over a second to import.
            from kubespoke.operations.etcd.lost_nodes import register_lost_nodes

            register_lost_nodes(care, hosts)
    except KubespokeError as error:
        # No failure of the restore: among thousands of nodes, one is always booting or broken.
        care.reporter.note(
            f"etcd is restored, but {error}\n`kubespoke status` lists the nodes that stay out, "
            f"and `kubespoke scale {care.plan.name} --refresh` replaces those that are out of date"
        )
