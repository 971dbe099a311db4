"""A rollout of a real fleet. All that can refuse it does so before the first change."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from infra.aws.account import LiveAccount
from infra.errors import BadInputError
from infra.fleet import Fleet, find_fleet_file, load_fleet
from infra.fleet.file import read_text
from infra.plan.addons import addons_stack
from infra.plan.company import plan_rules
from infra.plan.names import ClusterNames, HubNames
from kubespoke.operations.clients.lock import Lock, LockedError, operator_lock
from kubespoke.operations.clients.pulumi import HUB
from kubespoke.operations.rollout.interfaces import (
    Event,
    Options,
    RolloutContext,
    RolloutReporter,
    StoppedError,
)
from kubespoke.operations.rollout.live_cluster import LiveCluster
from kubespoke.operations.rollout.live_stacks import LiveStacks, copies_of
from kubespoke.operations.rollout.record import Record, Records
from kubespoke.operations.rollout.rollback import roll_back
from kubespoke.operations.rollout.stack_run import Outcome, advance_hub
from kubespoke.operations.rollout.waves import choose, conclude, roll_out

_READERS = 4  # each starts a `pulumi`


@dataclass(frozen=True, kw_only=True)
class Request:
    file: Path | None
    options: Options
    only: Sequence[str] = ()
    until: int | None = None
    rollback: str | None = None


@dataclass(frozen=True)
class _Clock:
    stop: threading.Event

    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        if self.stop.wait(seconds):
            raise StoppedError

    def raise_if_stopped(self) -> None:
        self.sleep(0)


@dataclass(frozen=True)
class _Journal:
    """A write comes before each update, so a run that has lost the lock makes no more of them."""

    records: Records
    lock: Lock | None

    def read(self, stack: str) -> Record:
        return self.records.read(stack)

    def write(self, stack: str, record: Record) -> None:
        assert self.lock, "a dry run writes nothing"
        self.lock.check()
        self.records.write(stack, record)


@contextmanager
def fleet_lock(account: LiveAccount, fleet: Fleet, doing: str) -> Iterator[Lock]:
    """It is the hub's operator lock. A cluster's own is free for repairs until its turn comes."""
    Records(account, HubNames(fleet.name, fleet.region)).make_room(plan_rules(fleet))
    with ExitStack() as held:
        try:
            names = ClusterNames(fleet.name, HUB, fleet.region)
            lock = held.enter_context(operator_lock(account, names, doing))
        except LockedError as error:
            raise LockedError(f"nothing was changed, since the fleet's {error}") from None
        yield lock


def run(request: Request, reporter: RolloutReporter, stop: threading.Event) -> list[Outcome]:
    file, options, clock = find_fleet_file(request.file), request.options, _Clock(stop)
    fleet, text = load_fleet(file), read_text(file)
    only = [request.rollback] if request.rollback else request.only
    waves = choose(fleet, only, request.until)
    names = [name for wave in waves.values() for name in wave]
    account = LiveAccount.of(fleet)

    with copies_of(file) as copies, ExitStack() as held:
        stacks = LiveStacks(account, copies, text, clock, reporter, refresh=options.refresh)
        # The hub also with --only and --rollback: a new name or region would misplace the records.
        with ThreadPoolExecutor(_READERS) as pool:
            guarded = [HUB] if request.rollback else [HUB, *names]
            list(pool.map(partial(stacks.guard, fleet), guarded))
        needed = [HUB, *names, *map(addons_stack, names)]
        if (missing := list(filter(stacks.is_missing, needed))) and not options.create:
            raise BadInputError(
                f"Pulumi has nothing deployed as {', '.join(missing)}; check that you are logged "
                "in to the fleet's backend, or pass --create to create what is missing"
            )
        doing = f"rollout --rollback {request.rollback}" if request.rollback else "rollout"
        lock = None if options.dry_run else held.enter_context(fleet_lock(account, fleet, doing))
        journal = _Journal(Records(account, HubNames(fleet.name, fleet.region)), lock)
        context = RolloutContext(
            stacks=stacks, journal=journal, clock=clock, reporter=reporter, options=options
        )
        clusters = {name: LiveCluster(context, stacks, text, name) for name in names}
        if name := request.rollback or "":
            return [conclude(context, name, partial(roll_back, context, clusters[name]))]

        # A change of the hub reaches every cluster, which is not what --only asks for.
        hubs = [HUB] if not only or stacks.is_missing(HUB) else []
        for hub in hubs:
            reporter.tell(Event(hub, "waiting"))
        for wave, members in waves.items():
            for member in members:
                reporter.tell(Event(member, "waiting", details={"wave": wave}))
        first = [conclude(context, hub, partial(advance_hub, context, hub, text)) for hub in hubs]
        return roll_out(context, first, waves, clusters)
