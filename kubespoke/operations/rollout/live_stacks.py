"""The user's own stacks, run on copies of the fleet file, so that a later edit changes no wave."""

import hashlib
import tempfile
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path

from control_plane.monitor.routing import typed_credentials
from infra.aws.account import LiveAccount
from infra.fleet import Fleet, load_fleet
from infra.plan.cluster import ClusterPlan, plan_cluster
from kubespoke.operations.changes.effect import Changes
from kubespoke.operations.changes.preview import preview, refuse_as_the_program_would
from kubespoke.operations.clients.project import project_of
from kubespoke.operations.clients.pulumi import HUB, Engine, Saved
from kubespoke.operations.rollout.gate import INTERVAL
from kubespoke.operations.rollout.interfaces import Clock, RolloutReporter


class Copies:
    def __init__(self, directory: Path) -> None:
        self._directory, self._writing = directory, threading.Lock()
        self._plans: dict[tuple[str, str], ClusterPlan] = {}

    def file(self, fleet: str) -> Path:
        path = self._directory / f"{hashlib.sha256(fleet.encode()).hexdigest()[:12]}.yaml"
        with self._writing:
            if not path.exists():
                path.write_text(fleet, encoding="utf-8")
        return path

    def plan(self, fleet: str, cluster: str) -> ClusterPlan:
        if (fleet, cluster) not in self._plans:
            self._plans[fleet, cluster] = plan_cluster(load_fleet(self.file(fleet)), cluster)
        return self._plans[fleet, cluster]


@contextmanager
def copies_of(fleet_file: Path) -> Iterator[Copies]:
    """A copy does not lead to the project as the fleet file does, so we go there meanwhile."""
    project = project_of(fleet_file) or Path.cwd()
    with tempfile.TemporaryDirectory(prefix="kubespoke-") as directory, chdir(project):
        yield Copies(Path(directory))


class LiveStacks:
    def __init__(
        self,
        account: LiveAccount,
        copies: Copies,
        fleet: str,
        clock: Clock,
        reporter: RolloutReporter,
        *,
        refresh: bool,
    ) -> None:
        self.account, self.copies = account, copies
        self._fleet, self._clock, self._reporter, self._refresh = fleet, clock, reporter, refresh
        self._engines: dict[str, Engine] = {}
        self._saved: dict[str, Saved] = {}
        self._sizes = self._engine(HUB).sizes()

    def is_missing(self, stack: str) -> bool:
        return not self._sizes.get(stack)

    def create(self, stack: str) -> None:
        if stack not in self._sizes:
            self._engine(stack).create()
            self._sizes[stack] = 0

    def recover(self, stack: str) -> tuple[str, ...]:
        def wait(why: str) -> None:
            self._progress(stack, why)
            self._clock.sleep(INTERVAL)

        self._saved.pop(stack, None)
        return self._engine(stack).recover(wait)

    def saved(self, stack: str) -> Saved:
        self._saved[stack] = self._engine(stack).saved()
        return self._saved[stack]

    def guard(self, fleet: Fleet, stack: str) -> None:
        """What it reads is not kept, since the stack's turn may be hours away."""
        saved = Saved() if self.is_missing(stack) else self._engine(stack).saved()
        refuse_as_the_program_would(self.account, fleet, stack, saved)

    def preview(self, stack: str, fleet: str) -> Changes:
        saved = self._saved.pop(stack, None) or self._engine(stack).saved()
        engine, file = self._engine(stack, fleet), self.copies.file(fleet)
        return preview(self.account, engine, saved, file, refresh=self._refresh)

    def up(self, stack: str, fleet: str) -> None:
        if stack != HUB and "." not in stack:
            # The settings that the program runs on only name them.
            typed = self.copies.plan(self._fleet, stack)
            self.account.store_credentials(typed.names, typed_credentials(typed), typed.rules)
        self._saved.pop(stack, None)
        self._engine(stack, fleet).up(partial(self._progress, stack), refresh=self._refresh)

    def _engine(self, stack: str, fleet: str | None = None) -> Engine:
        """Opening one starts a `pulumi`, so each is kept."""
        if stack not in self._engines:
            self._engines[stack] = Engine(self.copies.file(self._fleet), stack)
        self._engines[stack].use(self.copies.file(fleet or self._fleet))
        return self._engines[stack]

    def _progress(self, stack: str, line: str) -> None:
        self._reporter.progress(stack.partition(".")[0], line)
