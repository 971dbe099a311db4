"""`kubespoke certs`: a cluster's keys, and the certificates that its hosts really serve."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import Any

from cryptography import x509

from infra.aws.account import LiveAccount
from infra.aws.failures import plain_errors
from infra.errors import KubespokeError
from infra.keys.names import CLUSTER_KEYS
from infra.keys.ring import Ring
from infra.plan.names import ClusterNames
from infra.plan.roles import ROLES
from infra.protocol.channel import CERTIFICATES
from kubespoke.operations.clients.agent import Channels
from kubespoke.operations.clients.hosts import FleetHost, cluster_hosts

AT_ONCE = 64
ASK_SECONDS = 15
# Every leaf is renewed with at least ten days left.
LEAF_WARNING = timedelta(days=7)
AUTHORITY_WARNING = timedelta(days=365)

Row = dict[str, Any]


def list_certificates(
    account: LiveAccount, names: ClusterNames, progress: Callable[[str], None]
) -> dict[str, Any]:
    now, channels = datetime.now(UTC), Channels(account)
    with plain_errors(f"read the keys of {names.cluster}"):
        keyring = account.keyring(names.secret_prefix)
        keys = [row for name in CLUSTER_KEYS for row in key_rows(name, keyring.ring(name), now)]
    hosts = cluster_hosts(account, names, ROLES)

    def ask(host: FleetHost) -> list[Row]:
        about = {"host": host.id, "role": host.role}
        try:
            survey = channels.to(host).ask(CERTIFICATES, seconds=ASK_SECONDS)
        except KubespokeError as error:
            unknown = dict.fromkeys(("name", "port", "subject", "authority", "key", "expires"))
            return [about | unknown | {"problem": str(error)}]
        return [about | row for row in leaf_rows(survey, now)]

    leaves: list[Row] = []
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for asked, rows in enumerate(pool.map(ask, hosts), start=1):
            leaves += rows
            progress(f"{names.cluster}: asked {asked} of {len(hosts)} hosts")
    ok = bool(hosts) and not any(row["problem"] for row in (*keys, *leaves))
    return {"ok": ok, "keys": keys, "certificates": leaves}


def key_rows(name: str, ring: Ring, now: datetime) -> Iterator[Row]:
    rotation = ring.rotation
    unfinished = rotation is not None and rotation.reached is not rotation.stage
    rotating = (rotation.old, rotation.new) if rotation and not rotation.stage.is_final else ()
    for key in ring.keys:
        used, expires, problem = key is ring.keys[0], None, None
        if key.certificate:
            expires = x509.load_pem_x509_certificate(key.certificate.encode()).not_valid_after_utc
        if used and expires and expires - now < AUTHORITY_WARNING:
            problem = "it has less than a year left; rotate it"
        if used and rotation and unfinished:
            problem = f"not every host has taken up the stage {rotation.stage}; run it again"
        yield {
            "name": name,
            "key": key.id,
            "state": "used" if used else "trusted" if key.id in rotating else "kept for backups",
            "stage": rotation.stage if rotation and (rotating or unfinished) else None,
            "expires": expires and expires.isoformat(),
            "problem": problem,
        }


def leaf_rows(survey: dict[str, Any], now: datetime) -> Iterator[Row]:
    """What each port serves, then the leaves that no port does: those of clients."""
    served = {(leaf["subject"], leaf["expires"]) for leaf in survey["served"]}
    others = (leaf for leaf in survey["files"] if (leaf["subject"], leaf["expires"]) not in served)
    for leaf in (*survey["served"], *others):
        problem = None
        if leaf["expires"] is None and "port" not in leaf:
            continue  # an idle member has none
        if leaf["expires"] is None:
            problem = f"nothing answers; see `kubespoke logs HOST --unit {leaf['name']}`"
        elif (left := datetime.fromisoformat(leaf["expires"]) - now) < LEAF_WARNING:
            state = "it has expired" if left < timedelta() else "its renewal is overdue"
            problem = f"{state}; see `kubespoke logs HOST --unit kubespoke-renewal`"
        yield {"port": None, **leaf, "problem": problem}
