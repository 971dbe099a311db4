"""A real cluster, through the functions behind `status`, `etcd` and `verify`."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from infra.fleet.settings import partly_back, settings_of
from infra.plan.addons import addons_stack
from infra.plan.cluster import ClusterPlan
from kubespoke.operations.changes.losses import losses
from kubespoke.operations.clients.agent import Channels
from kubespoke.operations.clients.lock import Lock, operator_lock
from kubespoke.operations.etcd.backups import back_up
from kubespoke.operations.etcd.instances import Instances
from kubespoke.operations.etcd.roll import roll
from kubespoke.operations.etcd.session import EtcdSession
from kubespoke.operations.rollout.health import (
    ClusterHealth,
    Timeouts,
    health_for_gates,
    timeouts_for,
)
from kubespoke.operations.rollout.interfaces import RolloutContext
from kubespoke.operations.rollout.live_stacks import LiveStacks
from kubespoke.operations.rollout.record import Settings
from kubespoke.operations.smoke import smoke_test_all
from kubespoke.operations.status.asking import Inquiry
from kubespoke.operations.status.gathering import gather
from kubespoke.operations.status.judgement import judge

ASK_SECONDS = 30


class LiveCluster:
    def __init__(self, context: RolloutContext, stacks: LiveStacks, fleet: str, name: str) -> None:
        self.name, self._context = name, context
        self._stacks, self._account = stacks, stacks.account
        text = settings_of(fleet, name)
        self.wanted = self._settings(text, text, stacks.copies.plan(text, name).etcd_version)
        self._holding = ExitStack()
        self._lock: Lock | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        """The lock is in the cluster's bucket, so a new cluster is locked only once it has one."""
        with self._holding:
            unfinished = self._context.journal.read(self.name)
            creating = self._stacks.is_missing(self.name) or (
                unfinished.attempt and not unfinished.good
            )
            if not (creating or self._context.options.dry_run):
                self._locked()
            yield

    def deployed(self) -> Settings | None:
        with ThreadPoolExecutor(2) as pool:
            own, addons = pool.map(self._stacks.saved, (self.name, addons_stack(self.name)))
        if own.settings is None:
            return None
        return self._settings(own.settings, addons.settings or own.settings, etcd="")

    def ways_back(self, good: Settings) -> list[Settings]:
        # No preview would show these losses after an update that failed half way.
        ways = [] if losses(self.wanted.cluster, good.cluster) else [good]
        if cluster := partly_back(good.cluster, self.wanted.cluster):
            addons = partly_back(good.addons, self.wanted.addons) or self.wanted.addons
            ways.append(good.model_copy(update={"cluster": cluster, "addons": addons}))
        return ways

    def timeouts(self, settings: Settings) -> Timeouts:
        return timeouts_for(self._plan(settings))

    def lone_members(self, settings: Settings) -> frozenset[str]:
        plan = self._plan(settings)
        both = (plan.etcd, plan.events_etcd)
        return frozenset(etcd.members[0].name for etcd in both if len(etcd.members) == 1)

    def health(self, settings: Settings) -> ClusterHealth:
        seen = gather(self._account, self._plan(settings), Inquiry(ASK_SECONDS))
        return health_for_gates(judge(seen))

    def back_up(self, settings: Settings) -> str:
        return back_up(self._session(settings)).name

    def roll_etcd(self, settings: Settings) -> list[str]:
        return roll(self._session(settings), downtime=self._context.options.downtime)

    def smoke_test(self, settings: Settings) -> str | None:
        [report] = smoke_test_all(self._account, [self._plan(settings)], required=True)
        failed = (check for check in report.checks if check.verdict == "failed")
        return "; ".join(f"{check.name}: {check.detail}" for check in failed) or None

    def note(self, line: str) -> None:
        """etcd's commands call it before each change, which is a safe place to stop."""
        self._context.clock.raise_if_stopped()
        self.progress(line.removeprefix("- ").strip())

    def done(self, line: str) -> None:
        self.progress(line)

    def progress(self, line: str) -> None:
        self._context.reporter.progress(self.name, line)

    def _settings(self, cluster: str, addons: str, etcd: str) -> Settings:
        kubernetes = self._stacks.copies.plan(cluster, self.name).kubernetes
        return Settings(cluster=cluster, addons=addons, kubernetes=kubernetes, etcd=etcd)

    def _plan(self, settings: Settings) -> ClusterPlan:
        return self._stacks.copies.plan(settings.cluster, self.name)

    def _locked(self) -> Lock:
        if self._lock is None:
            lock = operator_lock(self._account, self._plan(self.wanted).names, "rollout")
            self._lock = self._holding.enter_context(lock)
        return self._lock

    def _session(self, settings: Settings) -> EtcdSession:
        plan, file = self._plan(settings), self._stacks.copies.file(settings.cluster)
        return EtcdSession(
            account=self._account,
            plan=plan,
            instances=Instances(account=self._account, plan=plan, fleet_file=file),
            channels=Channels(self._account),
            lock=self._locked(),
            reporter=self,
        )
