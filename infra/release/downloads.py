"""Pinned downloads, kept in the user's cache. Whatever has its final name there is whole."""

import hashlib
import http.client
import os
import shutil
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from infra.errors import KubespokeError
from infra.release.archives import extract

ATTEMPTS = 3

Progress = Callable[[int, int], None]
"""Told the bytes received so far and the bytes expected (0 when the server does not say)."""


@dataclass(frozen=True, kw_only=True)
class Download:
    url: str
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def path(self) -> Path:
        return cache_directory() / "downloads" / self.sha256[:16] / self.name


def conda_forge(build: str, sha256: str, platform: str = "linux-64") -> Download:
    url = f"https://conda.anaconda.org/conda-forge/{platform}/{build}.conda"
    return Download(url=url, sha256=sha256)


def cache_directory() -> Path:
    if chosen := os.environ.get("KUBESPOKE_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kubespoke"


def fetch(download: Download, progress: Progress | None = None) -> Path:
    """The verified file, downloaded unless the cache has it."""
    return make_once(download.path, lambda partial: _download(download, partial, progress))


def unpack(download: Download, progress: Progress | None = None) -> Path:
    """The directory that holds the files of a conda or Debian package."""
    return make_once(
        cache_directory() / "packages" / f"{Path(download.name).stem}-{download.sha256[:8]}",
        lambda partial: extract(fetch(download, progress), partial),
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
    for attempt in range(1, ATTEMPTS + 1):
        try:
            digest = _receive(download.url, target, progress)
            break
        except (
            urllib.error.URLError,
            http.client.HTTPException,
            ConnectionError,
            TimeoutError,
        ) as error:
            final = isinstance(error, urllib.error.HTTPError) and error.code < 500
            if final or attempt == ATTEMPTS:
                raise KubespokeError(
                    f"cannot download {download.url}: {error}; "
                    f"check the network, or put a verified copy at {download.path}"
                ) from error
            time.sleep(attempt)
    if digest != download.sha256:
        raise KubespokeError(
            f"{download.url} has SHA-256 {digest}, not the pinned {download.sha256}, and was "
            "discarded; check for a proxy that changes downloads, then try again"
        )


def _receive(url: str, target: Path, progress: Progress | None) -> str:
    digest = hashlib.sha256()
    request = urllib.request.Request(url, headers={"User-Agent": "kubespoke"})
    with urllib.request.urlopen(request, timeout=120) as response, target.open("wb") as file:
        expected = int(response.headers.get("Content-Length", 0))
        while chunk := response.read(1 << 20):
            digest.update(chunk)
            file.write(chunk)
            if progress:
                progress(file.tell(), expected)
        if file.tell() < expected:
            raise ConnectionError(f"the connection closed after {file.tell()} of {expected} bytes")
    return digest.hexdigest()
