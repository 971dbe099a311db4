"""One cluster's way through a rollout."""

from concurrent.futures import ThreadPoolExecutor

from infra.errors import KubespokeError
from infra.plan.addons import addons_stack
from kubespoke.operations.changes.effect import Changes
from kubespoke.operations.clients.lock import LockedError
from kubespoke.operations.phrases import some
from kubespoke.operations.rollout.gate import SERVING, Gate, GateError
from kubespoke.operations.rollout.health import ClusterHealth
from kubespoke.operations.rollout.interfaces import Cluster, RolloutContext
from kubespoke.operations.rollout.record import Attempt, Settings
from kubespoke.operations.rollout.rollback import after_failure
from kubespoke.operations.rollout.stack_run import Outcome, StackRun


def advance(context: RolloutContext, cluster: Cluster) -> Outcome:
    """What goes wrong before the first change is raised. A later failure is in the outcome."""
    with cluster.held():
        return _Update(context, cluster).run()


class _Update(StackRun):
    def __init__(self, context: RolloutContext, cluster: Cluster) -> None:
        super().__init__(context, cluster.name)
        self.cluster, self.wanted = cluster, cluster.wanted
        self.addons = addons_stack(cluster.name)
        self.creating = context.stacks.is_missing(cluster.name)

    def run(self) -> Outcome:
        missing = list(filter(self.context.stacks.is_missing, (self.name, self.addons)))
        if missing and self.context.options.dry_run:
            return Outcome(self.name, "planned", f"{' and '.join(missing)} would be created")
        for stack in missing:
            self.context.stacks.create(stack)
        if self.creating:
            self.remember(good=None)  # that of an earlier cluster of its name
        self.recover(self.name)  # the add-ons need the API for it, so theirs comes later

        deployed, first = self.cluster.deployed(), None
        if self.record.attempt:
            # It may be unhealthy by our own doing, and this change may be the cure.
            self.enter("resume", "its last change has not passed the gate")
        elif not self.creating:
            self.enter("health")
            first = Gate(self.context, self.cluster, deployed or self.wanted).before()
        own, addons = self._plan(healthy=first is not None)
        behind = own.etcd_behind | (first.etcd_behind if first else frozenset())
        changing = bool(first is None or own.steps or behind or addons is None or addons.steps)
        self._require_a_spare_member(behind)
        if self.context.options.dry_run:
            return Outcome(self.name, "planned" if changing else "unchanged")
        self.require_consent(filter(None, (own, addons)))

        if changing:
            self._begin(deployed, first)
        try:
            self._pass(own, addons, first, changing=changing)
        except KubespokeError as error:
            # Ctrl-C also reaches Pulumi, whose end is then no failure.
            self.context.clock.raise_if_stopped()
            self.enter("failure", str(error))
            if isinstance(error, LockedError):
                fate = "Nothing is taken back while someone else is at work on it."
            else:
                fate = after_failure(self, self.cluster) if changing else "Nothing was changed."
            faults = error.faults if isinstance(error, GateError) else ()
            return Outcome(self.name, "failed", f"{error}\n{fate}", faults)
        self.remember(good=self.wanted, attempt=None)
        return Outcome(self.name, "done" if changing else "unchanged")

    def _plan(self, *, healthy: bool) -> tuple[Changes, Changes | None]:
        """Add-ons cannot be previewed without the API, which only a healthy cluster must have."""
        self.enter("plan")
        with ThreadPoolExecutor(1) as pool:
            later = pool.submit(self.context.stacks.preview, self.addons, self.wanted.addons)
            self.show(own := self.context.stacks.preview(self.name, self.wanted.cluster))
        if not healthy and isinstance(later.exception(), KubespokeError):
            return own, None
        self.show(later.result())
        return own, later.result()

    def _require_a_spare_member(self, behind: frozenset[str]) -> None:
        lone = behind & self.cluster.lone_members(self.wanted)
        if lone and not self.context.options.downtime:
            raise KubespokeError(
                f"{self.name} was left alone: {some(lone)} must restart, and etcd with one member "
                "is down meanwhile; pass --allow-downtime, or grow it to three members first"
            )

    def _begin(self, deployed: Settings | None, first: ClusterHealth | None) -> None:
        if first:
            self.enter("backup")
            self.enter("backup", f"took {self.cluster.back_up(deployed or self.wanted)}")
        elif self.record.good and self.record.attempt:
            self._back_up_again(self.record.attempt.settings)
        good = self.record.good
        # Settings that the hosts have not all taken up have proved nothing.
        if first and deployed and not first.moving:
            running = deployed.model_copy(update={"etcd": first.etcd_version})
            good = good if running == self.wanted else running
        earlier = self.record.attempt.alerts if self.record.attempt else ()
        alerts = tuple(first.alerts) if first else earlier
        self.remember(good=good, attempt=Attempt(settings=self.wanted, alerts=alerts))

    def _back_up_again(self, settings: Settings) -> None:
        self.enter("backup")
        try:
            self.enter("backup", f"took {self.cluster.back_up(settings)}")
        except KubespokeError as error:
            self.enter("backup", f"going on with the one from before the last change: {error}")

    def _pass(
        self, own: Changes, addons: Changes | None, first: ClusterHealth | None, *, changing: bool
    ) -> None:
        alerts = (
            self.record.attempt.alerts if self.record.attempt else first.alerts if first else ()
        )
        gate = Gate(self.context, self.cluster, self.wanted, alerts)
        if changing:
            self._apply(gate, own, addons)
        self.enter("gate")
        if changing or not first or first.faults(alerts):
            gate.wait()
        gate.smoke_test()
        if (soak := self.context.options.soak) is None:
            proven = not changing and self.record.good == self.wanted
            soak = 0 if proven else self.cluster.timeouts(self.wanted).soak
        if soak:
            self.enter("soak", f"{soak:.0f} s")
            gate.hold(soak)

    def _apply(self, gate: Gate, own: Changes, addons: Changes | None) -> None:
        if own.steps or own.etcd_behind:
            self.enter("up")
            self.up(self.name, self.wanted.cluster)
        self.enter("refresh")
        gate.wait(only=SERVING, etcd_rolled=False)
        self.enter("etcd")
        with self.updating(self.name):
            if rolled := self.cluster.roll_etcd(self.wanted):
                self.enter("etcd", f"rolled {', '.join(rolled)}")
        if addons is None or addons.steps or own.steps or self.addons in self.record.updating:
            self.enter("addons")
            if rolled:
                gate.wait(only=SERVING)
            self.up(self.addons, self.wanted.addons)
