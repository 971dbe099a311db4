"""`kubespoke destroy`: a cluster or the hub, in order. One that was interrupted is run again."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from infra.aws.account import LiveAccount
from infra.errors import BadInputError, KubespokeError
from infra.fleet import Fleet, find_fleet_file, load_fleet
from infra.plan.addons import addons_stack
from infra.plan.names import ClusterNames, HubNames
from kubespoke.operations import addon_resources
from kubespoke.operations.clients.credentials.stack import reachable_kubeconfig
from kubespoke.operations.clients.hosts import cluster_hosts
from kubespoke.operations.clients.lock import LockedError
from kubespoke.operations.clients.pulumi import HUB, Engine
from kubespoke.operations.etcd.backups import back_up, list_backups
from kubespoke.operations.etcd.session import etcd_session
from kubespoke.operations.leftovers import (
    Leftover,
    attached_spokes,
    left_of_cluster,
    left_of_hub,
    remove_orphans,
)
from kubespoke.operations.phrases import counted
from kubespoke.operations.reporter import Reporter
from kubespoke.operations.rollout.live import fleet_lock
from kubespoke.operations.rollout.live_stacks import copies_of
from kubespoke.operations.rollout.record import Records


def destroy(
    file: Path | None, name: str, reporter: Reporter, ask: Callable[[], None], *, without_api: bool
) -> list[Leftover]:
    """`ask` raises unless the operator names what is to go. Until then nothing is removed."""
    fleet = load_fleet(file := find_fleet_file(file))
    account, sizes = LiveAccount.of(fleet), Engine(file, HUB).sizes()
    # A cluster that has left the fleet file still has its stack.
    if name not in sizes or "." in name:
        known = ", ".join(stack for stack in sizes if "." not in stack) or "none"
        raise BadInputError(f"Pulumi has no cluster or hub named {name} here; it has {known}")
    work = _Destroy(account, fleet, file, sizes, reporter, ask)
    with fleet_lock(account, fleet, f"destroy {name}"):
        return work.hub() if name == HUB else work.cluster(name, without_api=without_api)


@dataclass(frozen=True)
class _Destroy:
    account: LiveAccount
    fleet: Fleet
    file: Path
    sizes: dict[str, int]
    reporter: Reporter
    ask: Callable[[], None]

    def hub(self) -> list[Leftover]:
        if spokes := attached_spokes(self.account, self.fleet.name):
            raise KubespokeError(
                f"the hub stays, since it is the only way into {', '.join(spokes)}; "
                f"first run `kubespoke destroy {spokes[0]}`"
            )
        if self.sizes[HUB]:
            self.reporter.note(
                "This removes the hub, with its gateway, its VPN and the VPN's logs."
            )
            self.ask()
            self._destroy(HUB)
        return left_of_hub(self.account, HubNames(self.fleet.name, self.fleet.region))

    def cluster(self, name: str, *, without_api: bool) -> list[Leftover]:
        names, addons = ClusterNames(self.fleet.name, name, self.fleet.region), addons_stack(name)
        through_api = self.sizes[name] and self.sizes.get(addons) and not without_api
        if through_api:
            self._require_api(names)
        if self.sizes[name]:
            self._announce(names)
            self.ask()
        if through_api:
            self._destroy(addons)
        if self.sizes[name]:
            recorded = Engine(self.file, name).saved().ids
            addon_resources.remove_load_balancers(self.account, names, self.reporter.note)
            remove_orphans(self.account, names, recorded, self.reporter.note)
            self._destroy(name)
        if self.sizes.get(addons) and not through_api:
            Engine(self.file, addons).forget()  # its objects have gone with etcd
        Records(self.account, HubNames(self.fleet.name, self.fleet.region)).remove(name)
        return left_of_cluster(self.account, names)

    def _require_api(self, names: ClusterNames) -> None:
        try:
            reachable_kubeconfig(self.account, names, profile=None)
        except KubespokeError as error:
            raise KubespokeError(
                f"{error}\nWith --without-api, the add-ons simply go with the cluster"
            ) from None

    def _announce(self, names: ClusterNames) -> None:
        name, note = names.cluster, self.reporter.note
        try:
            note(f"Took a last backup, {self._back_up(name)}.")
        except LockedError:
            raise
        except KubespokeError as error:
            note(f"No last backup could be taken: {error}")
            backups = list_backups(self.account, names)
            note(f"The newest is {backups[-1].name}." if backups else "There is no backup at all.")
        nodes = counted(len(cluster_hosts(self.account, names, ["node"])), "node")
        note(f"This removes {name}, with {nodes}, every pod, and etcd's volumes, for good.")
        for line in addon_resources.summary(self.account, names):
            note(line)
        note("Its backups and their keys stay.")

    def _back_up(self, name: str) -> str:
        with ExitStack() as held:
            file = self.file
            if settings := Engine(file, name).saved().settings:
                file = held.enter_context(copies_of(file)).file(settings)
            session = held.enter_context(etcd_session(file, name, "destroy", self.reporter))
            return back_up(session).name

    def _destroy(self, stack: str) -> None:
        self.reporter.note(f"- destroying the stack {stack}")
        Engine(self.file, stack).destroy(self.reporter.progress)
