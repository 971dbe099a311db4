"""One stage of a rotation. Its record changes in one write with the keys, and every later step
checks before it acts, so a second run finishes what a first one began."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.failures import plain_errors
from infra.errors import BadInputError
from infra.keys.certificates import KeyPair, bridge
from infra.keys.keyring import Keyring, generate
from infra.keys.names import (
    CAS,
    CLUSTER_KEYS,
    ENCRYPTION_KEY,
    KUBERNETES_CA,
    SERVICE_ACCOUNT_KEY,
)
from infra.keys.ring import Ring, Stage
from infra.keys.tokens import key_id
from infra.plan.cluster import ClusterPlan
from infra.plan.roles import holders_of
from infra.protocol.node import REFRESH_TOKENS
from infra.release.bucket import Bucket, bundle_key
from kubespoke.operations.certs.contents import refuse_lasting_tokens, rewrite_secrets
from kubespoke.operations.certs.distribute import Distribution, refuse_stopped_hosts
from kubespoke.operations.clients.agent import Channels
from kubespoke.operations.clients.hosts import FleetHost
from kubespoke.operations.clients.kubernetes import operator_api
from kubespoke.operations.clients.lock import Lock, operator_lock
from kubespoke.operations.etcd.backups import needed_keys
from kubespoke.operations.reporter import Reporter

# client-go reads its token's file again once a minute.
TOKEN_READ_SECONDS = 70


@contextmanager
def rotating(
    account: LiveAccount, plan: ClusterPlan, name: str, stage: Stage
) -> Iterator[tuple[Keyring, Lock]]:
    """Holds the cluster's lock, and refuses a move that cannot be made."""
    if name not in CLUSTER_KEYS:
        raise BadInputError(f"there is no key {name!r}; choose from {', '.join(CLUSTER_KEYS)}")
    doing = f"certs rotate {plan.name} {name} {stage}"
    with (
        operator_lock(account, plan.names, doing) as lock,
        plain_errors(f"finish `{doing}`, which is safe to run again"),
    ):
        keyring = account.keyring(plan.names.secret_prefix)
        keyring.ring(name).check_move(stage)
        refuse_stopped_hosts(account, plan.names)
        yield keyring, lock


@dataclass(frozen=True)
class Rotation:
    account: LiveAccount
    plan: ClusterPlan
    name: str
    keyring: Keyring
    lock: Lock
    reporter: Reporter

    @property
    def ring(self) -> Ring:
        return self.keyring.ring(self.name)

    def move_to(self, stage: Stage) -> None:
        now, begins = self.ring.rotation, self.ring.begins(stage)
        # A stage that hosts cannot take up must not bar the way back to the last that they all did.
        retreats = now is not None and stage is now.reached and not begins
        if now and now.stage is not stage and not retreats:
            self._spread(now.stage)
        if begins:
            self._store(self._begun())
        else:
            if stage.is_final and now and now.stage is not stage and not retreats:
                self._let_go()
            self._store(self._moved(stage))
        self._spread(stage)

    def _begun(self) -> Ring:
        new = generate(self.name)
        # A backup's file may turn up years later, so no encryption key is ever destroyed.
        ring = self.ring.begin(new, keep_dropped=self.name == ENCRYPTION_KEY)
        return self._bridged(ring, ring.ids[0], new.id)

    def _moved(self, stage: Stage) -> Ring:
        ring, needed = self.ring, set[str]()
        if stage.is_final and self.name == ENCRYPTION_KEY:
            needed = set(needed_keys(self.account, self.plan.names).get(self.name, ()))
        if ring.rotation and (ring.rotation.stage, stage) == (Stage.DROP, Stage.USE):
            # Pods that started since the drop know only the new CA.
            ring = self._bridged(ring, ring.rotation.new, ring.rotation.old)
        return ring.at(stage, sorted(needed))

    def _bridged(self, ring: Ring, signer: str, successor: str) -> Ring:
        if self.name != KUBERNETES_CA:
            return ring
        keys = (ring.key(signer), ring.key(successor))
        pairs = (KeyPair(certificate=key.certificate, key=key.secret) for key in keys)
        return replace(ring, bridges={**ring.bridges, successor: bridge(*pairs)})

    def _store(self, ring: Ring) -> None:
        self.lock.check()
        self.keyring.store(self.name, ring)

    def _spread(self, stage: Stage) -> None:
        self.lock.check()
        if self.name in CAS:
            s3 = self.account.session.client("s3", config=PATIENT)
            bucket = Bucket(s3, self.plan.names.bucket(self.account.id))
            bucket.write(bundle_key(self.name), self.keyring.bundle(self.name).encode())
        elif self.name == SERVICE_ACCOUNT_KEY:
            self.account.publish_oidc(self.plan.names)
        distribution = self._distribution()
        for role in holders_of(self.name, self.plan):
            distribution.bring(role.name, self.name, self.ring, f"at the stage {stage}")
        self._store(self.ring.taken_up())

    def _let_go(self) -> None:
        """Every host uses the first key by now. Nothing may still depend on the second."""
        if self.name == ENCRYPTION_KEY:
            with operator_api(self.account, self.plan.names) as api:
                count = rewrite_secrets(api, self.reporter.progress)
            self.reporter.done(f"{count} Secrets are stored under {self.ring.ids[0]}")
        elif self.name == SERVICE_ACCOUNT_KEY:
            leaving = key_id(self.ring.keys[1].secret)
            with operator_api(self.account, self.plan.names) as api:
                refuse_lasting_tokens(api, leaving)
            self._refresh_tokens(leaving)

    def _refresh_tokens(self, leaving: str) -> None:
        distribution, refreshed = self._distribution(), []

        def refresh(node: FleetHost) -> None:
            refreshed.append(
                distribution.channels.run(node, REFRESH_TOKENS, leaving=leaving)["tokens"]
            )

        distribution.on_nodes(refresh, "rid of the other key's tokens")
        if any(refreshed):
            self.reporter.progress(f"giving pods {TOKEN_READ_SECONDS} s to read their new tokens")
            time.sleep(TOKEN_READ_SECONDS)

    def _distribution(self) -> Distribution:
        # New channels, since a stage may change what they trust and who signs for us.
        return Distribution(
            account=self.account,
            plan=self.plan,
            lock=self.lock,
            reporter=self.reporter,
            channels=Channels(self.account),
        )
