"""What all careful work on a cluster shares: the lock, the ways to its hosts, and its steps.

No command keeps a record of its progress. Each reads etcd's state and does what is left, so one
that was interrupted is simply run again.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.failures import plain_errors
from infra.errors import BadInputError, KubespokeError
from infra.fleet import load_fleet
from infra.fleet.file import find_fleet_file
from infra.plan.cluster import ClusterPlan, EtcdPlan, plan_cluster
from infra.plan.roles import CONTROL_PLANE
from infra.protocol import maintenance
from infra.protocol.channel import HOST
from infra.waiting import poll
from kubespoke.operations.clients.agent import Channels
from kubespoke.operations.clients.hosts import FleetHost
from kubespoke.operations.clients.https import UnavailableError
from kubespoke.operations.clients.lock import Lock, operator_lock
from kubespoke.operations.etcd.instances import Instances
from kubespoke.operations.etcd.state import EtcdCluster, Member, read_etcd
from kubespoke.operations.reporter import Reporter

ASK_SECONDS = 8
WAIT_SECONDS = 900
"""For a host to boot, and for a member to load and catch up with a full database."""


@dataclass(frozen=True, kw_only=True)
class EtcdSession:
    account: LiveAccount
    plan: ClusterPlan
    instances: Instances
    channels: Channels
    lock: Lock
    reporter: Reporter
    ask: Callable[[], None] = lambda: None
    """Raises if the operator does not agree to what has just been announced."""

    def announce(self, *lines: str) -> None:
        for line in lines:
            self.reporter.note(line)
        self.ask()

    def step(self, doing: str) -> None:
        """Comes before each change."""
        self.lock.check()
        self.reporter.note(f"- {doing}")
        self.reporter.progress("working")

    def run(self, member: Member, task: str, /, **arguments: Any) -> dict[str, Any]:
        if member.host is None:
            raise KubespokeError(f"{member.name} has no running host; {self.replace(member)}")
        return self.channels.run(member.host, task, **arguments)

    def run_on_all(self, hosts: Sequence[FleetHost], task: str, /, **arguments: Any) -> None:
        with ThreadPoolExecutor(len(hosts) or 1) as pool:
            list(pool.map(lambda host: self.channels.run(host, task, **arguments), hosts))

    def etcd_plan(self, etcd: str) -> EtcdPlan:
        return next(each for each in (self.plan.etcd, self.plan.events_etcd) if each.name == etcd)

    def read(self, etcd: str) -> EtcdCluster:
        hosts = self.instances.hosts(etcd)
        return read_etcd(self.channels, self.etcd_plan(etcd), hosts, ASK_SECONDS)

    def wait(
        self,
        etcd: str,
        lacking: Callable[[EtcdCluster], str | None],
        seconds: float = WAIT_SECONDS,
    ) -> EtcdCluster:
        """Until `lacking` has nothing more to say."""
        for _ in poll(seconds, 0.5):
            if not (problem := lacking(seen := self.read(etcd))):
                return seen
            self.reporter.progress(f"waiting: {problem}")
        raise KubespokeError(
            f"gave up after {seconds:.0f} s: {problem}; `kubespoke logs` says why, "
            "and this command can be run again"
        )

    def wait_until_healthy(self, etcd: str, *names: str) -> EtcdCluster:
        def lacking(seen: EtcdCluster) -> str | None:
            return next((f"{n}: {seen[n].problem}" for n in names if not seen[n].healthy), None)

        return self.wait(etcd, lacking)

    def wait_until_reached(self, etcd: str, name: str) -> EtcdCluster:
        return self.wait(etcd, lambda s: None if s[name].reached else f"{name}: {s[name].problem}")

    def renew_host(self, etcd: str, name: str) -> EtcdCluster:
        self.step(f"giving {name} a new host, through Pulumi")
        self.instances.renew(name, self.reporter.progress)
        return self.wait_until_reached(etcd, name)

    def require_a_way_in(self, seen: EtcdCluster) -> None:
        """Without the VPN every member looks dead, and replacing one would seem to be free."""
        if any(member.reached for member in seen.members):
            return
        failure = None
        for host in self.instances.hosts(*(role.name for role in CONTROL_PLANE)):
            try:
                self.channels.to(host).ask(HOST, seconds=3)
            except UnavailableError as error:
                failure = error
            else:
                return
        if failure:
            raise failure

    def require_no_restore(self) -> None:
        with plain_errors("check for a restore"):
            s3 = self.account.session.client("s3", config=PATIENT)
            marker = maintenance.read_marker(s3, self.plan.names.bucket(self.account.id))
        if marker:
            raise KubespokeError(
                f"a restore of {self.plan.name} from {marker['source']} was interrupted; "
                f"run `kubespoke etcd restore {self.plan.name}` again first"
            )

    def replace(self, member: Member) -> str:
        return f"run `kubespoke etcd replace {self.plan.name} {member.name}`"


def label_for(reason: str) -> str:
    """The name under which members set their data aside."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{reason}"


@contextmanager
def etcd_session(
    fleet_file: Path | None,
    cluster: str,
    doing: str,
    reporter: Reporter,
    ask: Callable[[], None] = lambda: None,
) -> Iterator[EtcdSession]:
    """Holds the cluster's operator lock."""
    plan = plan_cluster(load_fleet(fleet_file), cluster)
    account = LiveAccount.of(plan)
    with operator_lock(account, plan.names, doing) as lock:
        yield EtcdSession(
            account=account,
            plan=plan,
            instances=Instances(account=account, plan=plan, fleet_file=find_fleet_file(fleet_file)),
            channels=Channels(account),
            lock=lock,
            reporter=reporter,
            ask=ask,
        )


def etcd_of(plan: ClusterPlan, member: str) -> str:
    by_member = {m.name: etcd.name for etcd in (plan.etcd, plan.events_etcd) for m in etcd.members}
    if member not in by_member:
        raise BadInputError(
            f"{plan.name} has no member {member!r}; choose from {', '.join(by_member)}"
        )
    return by_member[member]
