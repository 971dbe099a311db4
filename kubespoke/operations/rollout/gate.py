"""Whether a cluster may be changed, and whether a change has done it no harm."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from infra.errors import KubespokeError
from kubespoke.operations.rollout.health import ClusterHealth, Fault, GateName
from kubespoke.operations.rollout.interfaces import Cluster, RolloutContext
from kubespoke.operations.rollout.record import Settings

INTERVAL = 5
SERVING: tuple[GateName, ...] = ("refresh", "servers", "etcd")
"""The gates that must open before the add-ons are applied. The others may wait for those."""


class GateError(KubespokeError):
    def __init__(self, heading: str, faults: Sequence[Fault]) -> None:
        super().__init__("\n  ".join([heading, *(f"{f.gate}: {f.message}" for f in faults)]))
        self.faults = tuple(faults)


@dataclass(frozen=True)
class Gate:
    context: RolloutContext
    cluster: Cluster
    settings: Settings
    known_alerts: Collection[str] = ()

    def before(self) -> ClusterHealth:
        health, problems = self._confirmed(lambda health: health.problems)
        if problems:
            name = self.cluster.name
            raise GateError(
                f"{name} is not healthy, so it was left alone; `kubespoke status {name}` says "
                "more, and a plain `pulumi up` applies a repair",
                problems,
            )
        return health

    def wait(
        self, *, only: Collection[GateName] = (), etcd_rolled: bool = True, repairing: bool = False
    ) -> None:
        """Until all gates are open, or `only` these. Any may fail it meanwhile, once it has been
        shut for longer than a sound change shuts it.

        While `repairing`, errors last until the last bad server has left, so all get that long.
        """
        clock, timeouts = self.context.clock, self.cluster.timeouts(self.settings)
        longest, started = timeouts.servers + timeouts.other, clock.now()
        since: dict[GateName, float] = {}
        while faults := self._health().faults(self.known_alerts, etcd_rolled=etcd_rolled):
            if only and not any(fault.gate in only for fault in faults):
                return
            now = clock.now()
            since = {fault.gate: since.get(fault.gate, now) for fault in faults}
            late = [f for f in faults if now - since[f.gate] >= timeouts.of(f.gate)]
            if late and not repairing:
                raise self._failure(late + [fault for fault in faults if fault not in late])
            if now - started >= longest:  # faults can also take turns
                raise self._failure(faults)
            self.context.reporter.progress(self.cluster.name, faults[0].message)
            clock.sleep(INTERVAL)

    def smoke_test(self) -> None:
        # Twice, as the node that it runs on may be one that is leaving.
        if self.cluster.smoke_test(self.settings) and (
            failure := self.cluster.smoke_test(self.settings)
        ):
            raise self._failure([Fault("smoke", failure)])

    def hold(self, seconds: float) -> None:
        clock = self.context.clock
        end = clock.now() + seconds
        while (left := end - clock.now()) > 0:
            self.context.reporter.progress(self.cluster.name, f"{left:.0f} s to go")
            clock.sleep(min(INTERVAL, left))
            if faults := self._confirmed(lambda health: health.faults(self.known_alerts))[1]:
                raise self._failure(faults)
        self.smoke_test()

    def _confirmed(
        self, wrong: Callable[[ClusterHealth], Sequence[Fault]]
    ) -> tuple[ClusterHealth, Sequence[Fault]]:
        """One answer that comes late is no fault. Two in a row are."""
        if wrong(health := self._health()):
            self.context.clock.sleep(INTERVAL)
            health = self._health()
        return health, wrong(health)

    def _health(self) -> ClusterHealth:
        return self.cluster.health(self.settings)

    def _failure(self, faults: Sequence[Fault]) -> GateError:
        return GateError(f"{self.cluster.name} failed the {faults[0].gate} gate", faults)
