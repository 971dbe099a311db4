"""Pinned downloads, kept in the user's cache. Whatever has its final name there is whole."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from filelock import FileLock

from infra.errors import BadInputError, KubespokeError
from infra.release.archives import extract
from infra.release.transfer import NotFoundError, Progress, TransferError, receive

MIRROR_VARIABLE = "KUBESPOKE_DOWNLOAD_MIRROR"
"""This machine's mirror, in place of the fleet file's."""

_audience: ContextVar[Callable[[str], object] | None] = ContextVar("audience", default=None)


class NotPublishedError(KubespokeError):
    """The site or the mirror does not have the file, so trying again will not help."""


@dataclass(frozen=True, kw_only=True)
class Download:
    url: str
    sha256: str
    vouched: str = "pinned"
    """Where the checksum is from, in a message's words."""

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def path(self) -> Path:
        return cache_directory() / "downloads" / self.sha256[:16] / self.name

    def through(self, mirror: str | None) -> "Download":
        return replace(self, url=mirrored(self.url, mirror))

    def obtain(self, get: Callable[["Download"], Path]) -> Path:
        """Calls `get` on the file. A subclass whose files get removed tries others after it."""
        return get(self)


def mirrored(url: str, mirror: str | None) -> str:
    """A mirror has a folder for each site, as `wget --force-directories` makes."""
    if own := os.environ.get(MIRROR_VARIABLE):
        if not own.startswith(("https://", "file:///")):
            raise BadInputError(f"{MIRROR_VARIABLE} is {own}; give an https:// or a file:/// URL")
        mirror = own.rstrip("/")
    return f"{mirror}/{url.partition('://')[2]}" if mirror else url


@contextmanager
def announcing(show: Callable[[str], object]) -> Iterator[None]:
    """Within it, `show` gets a line for each tenth of a download that has no other watcher."""
    token = _audience.set(show)
    try:
        yield
    finally:
        _audience.reset(token)


def conda_forge(build: str, sha256: str) -> Download:
    url = f"https://conda.anaconda.org/conda-forge/linux-64/{build}.conda"
    return Download(url=url, sha256=sha256)


def cache_directory() -> Path:
    if chosen := os.environ.get("KUBESPOKE_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kubespoke"


def fetch(download: Download, progress: Progress | None = None) -> Path:
    """The verified file, downloaded unless the cache has it."""
    return download.obtain(lambda file: _fetch(file, progress))


def unpack(download: Download, progress: Progress | None = None) -> Path:
    """The directory that holds the files of a conda or Debian package."""
    return download.obtain(lambda file: _unpack(file, progress))


def _fetch(download: Download, progress: Progress | None) -> Path:
    with suppress(OSError):  # which `make_once` meets too, and explains
        found = download.path.stat()
        # People may put a file there by hand, and disks damage files.
        if _cached_digest(download.path, found.st_mtime_ns, found.st_size) != download.sha256:
            download.path.unlink()
    return make_once(download.path, lambda partial: _download(download, partial, progress))


def _unpack(download: Download, progress: Progress | None) -> Path:
    return make_once(
        cache_directory() / "packages" / f"{Path(download.name).stem}-{download.sha256[:8]}",
        lambda partial: extract(_fetch(download, progress), partial),
    )


def make_once(target: Path, make: Callable[[Path], None]) -> Path:
    if target.exists():
        return target
    partial = target.with_name(f"{target.name}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f"{target.name}.lock")):
            if not target.exists():
                try:
                    _remove(partial)
                    make(partial)
                    partial.rename(target)
                finally:
                    _remove(partial)
    except OSError as error:
        raise KubespokeError(
            f"cannot write {target}: {error.strerror}; "
            "make room there, or set KUBESPOKE_CACHE to another directory"
        ) from error
    return target


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _download(download: Download, target: Path, progress: Progress | None) -> None:
    # What has arrived outlives a failed run. Nothing reads it but this, which checks the whole.
    arrived = download.path.with_name(f"{download.name}.resume")
    resumed = arrived.exists()
    try:
        receive(download.url, arrived, progress or _announcer(download))
    except NotFoundError as error:
        raise NotPublishedError(
            f"cannot download {download.url}: it is no longer published there ({error}); "
            f"if that is a mirror, add the file to it, or else put a copy at {download.path}"
        ) from error
    except TransferError as error:
        raise KubespokeError(
            f"cannot download {download.url}: {error}; check the network and try again, "
            f"or put a copy at {download.path}"
        ) from error
    except OSError:
        arrived.unlink(missing_ok=True)  # a full disk needs the room
        raise
    if (digest := _digest(arrived)) == download.sha256:
        arrived.rename(target)
        return
    arrived.unlink()
    if not resumed:
        raise KubespokeError(
            f"{download.url} has SHA-256 {digest}, not the {download.vouched} {download.sha256}, "
            "and was discarded; check for a proxy or mirror that changes downloads, then try again"
        )
    _download(download, target, progress)  # the fault may be in the earlier run's part


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _cached_digest(path: Path, *_version: int) -> str:
    return _digest(path)


def _announcer(download: Download) -> Progress | None:
    if (show := _audience.get()) is None:
        return None
    shown = -1

    def announce(received: int, size: int) -> None:
        nonlocal shown
        if (step := received * 10 // size if size else received >> 24) != shown:
            shown, whole = step, f" of {size >> 20}" if size else ""
            show(f"downloading {download.name}: {received >> 20}{whole} MiB")

    return announce
