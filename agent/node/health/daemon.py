"""Gathers a node's faults into one report, and writes that to its Node when it changes."""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from agent.daemon import record
from agent.kubernetes import NODES, ApiError, ClusterApi, Copies, named, record_error
from agent.node.health import kernel
from agent.node.health.checks import Check
from infra.errors import KubespokeError
from infra.files import write_file
from infra.protocol.health import REPORT_ANNOTATION, Fault, Report, worst
from infra.protocol.objects import Object
from infra.protocol.repair import Record, State, annotation, record_of

RETRY_SECONDS = 2


class Health:
    """`memory` is a file that ends with the boot. A restart of the daemon forgets no fault."""

    def __init__(self, api: ClusterApi, node: str, boot: str, memory: Path) -> None:
        self._api, self._name, self._boot, self._memory = api, node, boot, memory
        self._changed, self._asked, self._stocked = (asyncio.Event() for _ in range(3))
        self._node = Copies(_read, self._on_node)
        self._passing: dict[int, Fault | None] = {}
        kept = json.loads(memory.read_bytes()) if memory.exists() else {}
        self._lasting, self._failed_test = (
            Fault.read(kept[key]) if kept.get(key) else None for key in ("lasting", "test")
        )
        self._tested: str | None = kept.get("tested")
        self._tested_at: float = kept.get("tested_at", 0)

    @property
    def report(self) -> Report:
        fault = worst([self._lasting, self._failed_test, *self._passing.values()])
        return Report(boot=self._boot, fault=fault, tested=self._tested, tested_at=self._tested_at)

    @property
    def _record(self) -> Record:
        return self._node.items[self._name][1] if self._name in self._node.items else Record()

    async def run(
        self,
        log: Path,
        checks: Sequence[Check],
        test: Callable[[], Awaitable[Fault | None]],
        interval: float,
    ) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._api.follow(NODES, named(self._name), self._node, record_error))
            tasks.create_task(self._read_kernel(log))
            tasks.create_task(self._test(test))
            tasks.create_task(self._pull_images())
            for check in checks:
                tasks.create_task(self._poll(check, interval))
            await self._publish()

    def note(self, fault: Fault | None) -> None:
        """The worst stays, and of equals the first."""
        if (lasting := worst([self._lasting, fault])) != self._lasting:
            self._lasting = lasting
            self._remember()

    async def _read_kernel(self, log: Path) -> None:
        async for message in kernel.messages(log):
            if not (fault := kernel.fault_in(message)) and kernel.XID.match(message):
                record("harmless-xid", message=message)
            self.note(fault)

    async def _poll(self, check: Check, interval: float) -> None:
        while True:
            try:
                fault = check.judge(await check.read(), time.monotonic())
            except (KubespokeError, ValueError, LookupError) as error:  # not knowing is no fault
                record("check-failed", why=str(error))
            else:
                if check.lasting and self._tested:  # until then, the test judges
                    self.note(fault)
                elif not check.lasting:
                    self._passing[id(check)] = fault
                    self._changed.set()
            await asyncio.sleep(interval)

    async def _test(self, test: Callable[[], Awaitable[Fault | None]]) -> None:
        """Once in each boot, and whenever repair names another test."""
        while True:
            self._asked.clear()
            asked = self._record.test if self._record.state == State.TESTING else None
            asked = asked if self._tested else self._boot
            if asked and asked != self._tested:
                self._failed_test = await test()
                self._tested, self._tested_at = asked, time.time()
                record("tested", fault=self._failed_test and str(self._failed_test))
                self._remember()
            else:
                await self._asked.wait()

    async def _pull_images(self) -> None:
        """One try each, and in a process of its own, which takes boto3's memory with it."""
        tried = set[str]()
        while True:
            self._stocked.clear()
            tried &= set(images := self._record.images)
            if not (image := next((each for each in images if each not in tried), None)):
                await self._stocked.wait()
                continue
            tried.add(image)
            argv = (sys.executable, "-S", "-m", "agent.node.preload", image)
            failed = await (await asyncio.create_subprocess_exec(*argv)).wait()
            record("image", message=f"{'cannot pull' if failed else 'pulled'} {image}")

    async def _publish(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            report, seen = self.report, self._node.items.get(self._name)
            if seen and seen[0] != report and (report.tested or report.fault):
                try:
                    await self._api.patch_status(f"{NODES}/{self._name}", report.as_status())
                    self._node.items[self._name] = report, self._record
                    record("reported", fault=report.fault and str(report.fault))
                except ApiError as error:
                    record_error(error)
                    await asyncio.sleep(RETRY_SECONDS)
                    self._changed.set()

    def _on_node(self, _: str) -> None:
        self._changed.set()
        self._asked.set()
        self._stocked.set()

    def _remember(self) -> None:
        faults = {"lasting": self._lasting, "test": self._failed_test}
        kept = {key: fault and asdict(fault) for key, fault in faults.items()}
        tested = {"tested": self._tested, "tested_at": self._tested_at}
        write_file(self._memory, json.dumps(kept | tested).encode(), 0o644)
        self._changed.set()


def _read(node: Object) -> tuple[Report | None, Record]:
    """The report that the API has, and what repair has made of it."""
    about = node["metadata"]
    return annotation(about, REPORT_ANNOTATION, Report.read), record_of(about)
