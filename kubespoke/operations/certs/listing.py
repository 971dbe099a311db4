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
# Every certificate is renewed with at least ten days left.
CERTIFICATE_WARNING = timedelta(days=7)
CA_WARNING = timedelta(days=365)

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
        return [about | row for row in certificate_rows(survey, now)]

    certificates: list[Row] = []
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for asked, rows in enumerate(pool.map(ask, hosts), start=1):
            certificates += rows
            progress(f"{names.cluster}: asked {asked} of {len(hosts)} hosts")
    ok = bool(hosts) and not any(row["problem"] for row in (*keys, *certificates))
    return {"ok": ok, "keys": keys, "certificates": certificates}


def key_rows(name: str, ring: Ring, now: datetime) -> Iterator[Row]:
    rotation = ring.rotation
    unfinished = rotation is not None and rotation.reached is not rotation.stage
    rotating = (rotation.old, rotation.new) if rotation and not rotation.stage.is_final else ()
    for key in ring.keys:
        used, expires, problem = key is ring.keys[0], None, None
        if key.certificate:
            expires = x509.load_pem_x509_certificate(key.certificate.encode()).not_valid_after_utc
        if used and expires and expires - now < CA_WARNING:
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


def certificate_rows(survey: dict[str, Any], now: datetime) -> Iterator[Row]:
    """What each port serves, then the certificates that no port does: those of clients."""
    served = {(certificate["subject"], certificate["expires"]) for certificate in survey["served"]}
    others = (
        certificate
        for certificate in survey["files"]
        if (certificate["subject"], certificate["expires"]) not in served
    )
    for certificate in (*survey["served"], *others):
        problem = None
        if certificate["expires"] is None and "port" not in certificate:
            continue  # an idle member has none
        if certificate["expires"] is None:
            problem = f"nothing answers; see `kubespoke logs HOST --unit {certificate['name']}`"
        elif (left := datetime.fromisoformat(certificate["expires"]) - now) < CERTIFICATE_WARNING:
            state = "it has expired" if left < timedelta() else "its renewal is overdue"
            problem = f"{state}; see `kubespoke logs HOST --unit kubespoke-renewal`"
        yield {"port": None, **certificate, "problem": problem}
