"""Builds and downloads, side by side, what the drills would otherwise wait for in turn."""

from concurrent.futures import ThreadPoolExecutor

from infra.release.scheduler import MINORS, Scheduler
from sandbox.registry.images import add_stand_ins
from sandbox.registry.store import Store
from sandbox.toolchain.programs import install

if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        scheduler = pool.submit(Scheduler(MINORS[-1]).build)
        install(with_images=True, report=print)
        add_stand_ins(Store(), print)
        print(f"built {scheduler.result().name}")
