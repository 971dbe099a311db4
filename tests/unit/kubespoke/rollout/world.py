"""A fleet in memory for a rollout to work on. It refuses what the real one would not survive.

A fleet file is here a word: `old`, `new`, or one of those in `FAULTS`, which break a cluster.
After a `+` comes what it adds: a `pool` with nodes, a `role`, or a `group` of the add-ons.
"""

import threading
from contextlib import contextmanager
from functools import partial

from infra.errors import BadInputError, KubespokeError
from kubespoke.operations.changes.effect import Changes, Effect
from kubespoke.operations.changes.steps import Step
from kubespoke.operations.rollout.health import ClusterHealth, Fault, Timeouts
from kubespoke.operations.rollout.interfaces import Options, RolloutContext, StoppedError
from kubespoke.operations.rollout.record import Record, Settings
from kubespoke.operations.rollout.rollback import roll_back
from kubespoke.operations.rollout.stack_run import advance_hub
from kubespoke.operations.rollout.waves import conclude, roll_out

PATIENCE = Timeouts(servers=600, rates=70, other=250, soak=80)
REFRESH_SECONDS = 100
FAULTS = {
    "no-start": Fault("refresh", "the refresh's new hosts do not come into service"),
    "errors": Fault("5xx", "5xx answers are 12.0% of requests, and the threshold is 1%"),
    "blind": Fault("data", "the monitor has no API server's figures"),
}


class KilledError(BaseException):
    pass


def settings(word, etcd="3.5.16"):
    kubernetes = "1.34.3" if word.startswith("1.34") else "1.33.4"
    return Settings(cluster=word, addons=word, kubernetes=kubernetes, etcd=etcd)


class FakeCluster:
    def __init__(self, fleet, name):
        self.fleet, self.name, self.wanted = fleet, name, settings("old")
        self.locked, self.etcd, self.lone, self.changed = False, "old", frozenset(), None
        self.refreshes = 0
        self.trouble = dict
        self.smoke = lambda: None

    @property
    def running(self):
        return self.fleet.state.get(self.name)

    @property
    def moving(self):
        return self.changed is not None and self.fleet.time < self.changed + REFRESH_SECONDS

    @contextmanager
    def held(self):
        assert not self.locked
        self.locked = True
        try:
            yield
        finally:
            self.locked = False

    def deployed(self):
        if self.running is None:
            return None
        addons = self.fleet.state.get(f"{self.name}.addons", self.running)
        return settings(self.running, etcd="").model_copy(update={"addons": addons})

    def ways_back(self, good):
        _, plus, added = self.wanted.cluster.partition("+")
        part = settings(good.cluster + plus + added)
        return [good, part] if added and part != self.wanted else [good]

    def timeouts(self, _):
        return PATIENCE

    def lone_members(self, _):
        return self.lone

    def behind(self, word):
        return frozenset({"etcd-0"} if ("image" in word) != ("image" in self.etcd) else ())

    def health(self, given):
        assert given.cluster == self.running, "judged by settings that it does not have"
        fault = FAULTS.get(self.running.removeprefix("1.34-").partition("+")[0])
        seen = {
            "problems": (fault,) if fault else (),
            "moving": (Fault("servers", "a refresh is InProgress"),) if self.moving else (),
            "etcd_behind": self.behind(self.running),
            "etcd_version": "3.5.16",
        }
        return ClusterHealth(**seen | self.trouble())

    def back_up(self, _):
        assert self.locked
        self.fleet.do("backup", self.name)
        return "a-backup"

    def roll_etcd(self, given):
        assert self.locked
        assert given.cluster == self.running, "a roll needs its specs deployed"
        if behind := self.behind(given.cluster):
            self.fleet.do("roll", self.name)
        self.etcd = given.cluster
        return sorted(behind)

    def smoke_test(self, _):
        assert not self.moving
        self.fleet.do("smoke", self.name)
        return self.smoke()


class FakeFleet:
    """It is the stacks, the journal, the clock and the audience."""

    def __init__(self, waves=None):
        self.waves = waves or {1: ["beta"], 2: ["alpha"]}
        self.clusters = {n: FakeCluster(self, n) for names in self.waves.values() for n in names}
        stacks = ["hub", *self.clusters, *(f"{name}.addons" for name in self.clusters)]
        self.state = dict.fromkeys(stacks, "old")
        self.records, self.log, self.events, self.questions = {}, [], [], []
        self.time, self.stop, self.answer = 0, threading.Event(), False
        self.hooks, self.stale_locks = {}, set()

    def run(self, word="new", hub="old", **options):
        for cluster in self.clusters.values():
            cluster.wanted = word if isinstance(word, Settings) else settings(word)
        world = self._start(options)
        first = [conclude(world, "hub", partial(advance_hub, world, "hub", hub))]
        self.outcomes = {o.stack: o for o in roll_out(world, first, self.waves, self.clusters)}
        return {name: outcome.state for name, outcome in self.outcomes.items()}

    def roll_back(self, name, **options):
        world = self._start(options)
        return conclude(world, name, partial(roll_back, world, self.clusters[name]))

    def _start(self, options):
        self.log, self.began_with, self.options = [], set(self.state), Options(**options)
        self.stop.clear()
        return RolloutContext(
            stacks=self, journal=self, clock=self, reporter=self, options=self.options
        )

    def do(self, verb, stack):
        assert not self.options.dry_run, f"a dry run did `{verb} {stack}`"
        self.log.append(f"{verb} {stack}")
        self.hooks.pop(self.log[-1], lambda: None)()

    def is_missing(self, stack):
        return stack not in self.began_with

    def create(self, stack):
        self.do("create", stack)

    def recover(self, stack):
        self._require_api(stack)
        self.do("recover", stack)
        self.stale_locks.discard(stack)
        return ("urn:pulumi:x::x::aws:ec2/eip:Eip::nat",)

    def preview(self, stack, fleet):
        self._require_api(stack)
        if self.state.get(stack) == fleet:
            return Changes(stack=stack)
        cluster, danger = self.clusters.get(stack), "ends pods" if fleet == "shrunk" else None
        if "+" not in fleet and (gone := self.state.get(stack, "").partition("+")[2]):
            if cluster and gone == "pool":
                raise BadInputError("refused: it would end its nodes")
            danger = "cuts access" if gone == ("role" if cluster else "group") else None
        return Changes(
            stack=stack,
            steps=(Step(op="update", urn="urn"),),
            effects=(Effect("any", "a change", danger),),
            etcd_behind=cluster.behind(fleet) if cluster else frozenset(),
        )

    def up(self, stack, fleet):
        self._require_api(stack)
        assert stack not in self.stale_locks, "the killed run's lock is still there"
        assert stack in self.read(stack.partition(".")[0]).updating, "a kill would go unnoticed"
        if (cluster := self.clusters.get(stack)) and self.state.get(stack) != fleet:
            assert cluster.locked
            assert self.read(stack).attempt, "a kill would make these settings look good"
            cluster.changed, cluster.refreshes = self.time, cluster.refreshes + 1
        self.state[stack] = fleet
        try:
            self.do("up", stack)
        except KilledError:
            self.stale_locks.add(stack)
            raise

    def _require_api(self, stack):
        name, dot, _ = stack.partition(".")
        if dot and self.state.get(name) in (None, "api-down"):
            raise KubespokeError(f"the API of {name} cannot be used")

    def read(self, stack):
        return self.records.get(stack, Record())

    def write(self, stack, record):
        assert not self.options.dry_run
        self.records[stack] = Record.model_validate_json(record.model_dump_json())

    def now(self):
        return self.time

    def raise_if_stopped(self):
        self.sleep(0)

    def sleep(self, seconds):
        if self.stop.is_set():
            raise StoppedError
        self.time += seconds
        assert self.time < 100_000, "it would wait for ever"

    def tell(self, event):
        self.events.append(event)

    def progress(self, stack, line):
        pass

    def agrees(self, question, *, dangerous):
        self.questions.append(question)
        return self.answer
