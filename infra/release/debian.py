"""Debian's packages, which leave its pool once a later revision has replaced them."""

import email
import json
import lzma
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from email.message import Message
from pathlib import Path
from tempfile import TemporaryDirectory

import pysequoia

from infra.errors import KubespokeError
from infra.release.downloads import Download, NotPublishedError, fetch, make_once, mirrored
from infra.release.transfer import NotFoundError, TransferError, receive

DEBIAN_12 = "bookworm"
DEBIAN_13 = "trixie"

KEYRING = Path(__file__).with_name("debian_keys.asc")
"""The archive's and the security archive's public keys for both, from debian-archive-keyring."""

ARCHIVE = "https://deb.debian.org/debian"
SECURITY_ARCHIVE = "https://deb.debian.org/debian-security"
SNAPSHOT = "https://snapshot.debian.org/archive/debian/20261201T000000Z"
"""The archive on a day when it held every pinned file. A later pin needs a later day."""


@dataclass(frozen=True, kw_only=True)
class DebianPackage(Download):
    """A pinned file, for which a later revision of the same upstream version may stand in."""

    suite: str
    file: str
    """Its path in the archive."""
    mirror: str | None = None

    @property
    def package(self) -> str:
        return self.name.split("_")[0]

    @property
    def version(self) -> str:
        return self.name.split("_")[1]

    @property
    def architecture(self) -> str:
        return self.name.removesuffix(".deb").split("_")[2]

    def through(self, mirror: str | None) -> "DebianPackage":
        return replace(self, url=mirrored(self.url, mirror), mirror=mirror)

    def obtain(self, get: Callable[[Download], Path]) -> Path:
        pinned = Download(url=self.url, sha256=self.sha256)
        # Debian signed for the successor, so one record serves every mirror.
        record = self.path.with_name(f"{self.name}.successor")
        if record.exists() and not self.path.exists():
            with suppress(NotPublishedError):
                return get(Download(**json.loads(record.read_text())).through(self.mirror))
            record.unlink(missing_ok=True)  # it has left both the cache and the pool
        with suppress(NotPublishedError):
            return get(pinned)
        for successor in self._successors():
            with suppress(NotPublishedError):
                found = get(successor.through(self.mirror))
                _remember(successor, record)
                return found
        # A suite leaves the archive at its end of life, and some updates change the version.
        try:
            return get(replace(pinned, url=f"{SNAPSHOT}/{self.file}").through(self.mirror))
        except KubespokeError as error:
            raise NotPublishedError(self._gone(error)) from error

    def _successors(self) -> list[Download]:
        """Newest first, and none older than the pin, so a stale index cannot undo a fix."""
        upstream, revision = _split(self.version)
        found = []
        for archive, suite in ((ARCHIVE, self.suite), (SECURITY_ARCHIVE, f"{self.suite}-security")):
            for entry in _entries(self, archive, suite):
                its_upstream, its_revision = _split(entry["Version"])
                usable = its_upstream == upstream and _order(its_revision) >= _order(revision)
                if usable and entry["Filename"] != self.file:
                    url = f"{archive}/{entry['Filename']}"
                    download = Download(url=url, sha256=entry["SHA256"], vouched="signed")
                    found.append((_order(its_revision), download))
        return [download for _, download in sorted(found, key=lambda each: each[0], reverse=True)]

    def _gone(self, snapshot_error: KubespokeError) -> str:
        cause = snapshot_error.__cause__
        fix = "add it to the mirror" if self.mirror else "upgrade kubespoke"
        return (
            f"cannot download {self.url}: it is no longer published there, nor is a later revision "
            f"of {self.package} {_split(self.version)[0]} for {self.suite}, and "
            f"snapshot.debian.org gave no copy ({cause or snapshot_error}); "
            f"{fix}, or put a copy at {self.path}"
        )


def debian(suite: str, path: str, sha256: str, architecture: str = "amd64") -> DebianPackage:
    """`path` is the file's below `pool/main`, without `_amd64.deb`."""
    file = f"pool/main/{path}_{architecture}.deb"
    return DebianPackage(url=f"{ARCHIVE}/{file}", sha256=sha256, suite=suite, file=file)


def _remember(successor: Download, record: Path) -> None:
    def write(partial: Path) -> None:
        partial.write_text(json.dumps(asdict(successor)))

    make_once(record, write)


def _entries(pinned: DebianPackage, archive: str, suite: str) -> Iterator[Message]:
    """What a suite's index says of a package. A suite that is not there says nothing."""
    directory = mirrored(f"{archive}/dists/{suite}", pinned.mirror)
    folder = f"main/binary-{pinned.architecture}"
    if (release := _release(f"{directory}/InRelease", suite)) is None:
        return
    [sha256] = re.findall(rf"(\w+) +\d+ {folder}/Packages\.xz$", release["SHA256"], re.MULTILINE)
    index = Download(url=f"{directory}/{folder}/Packages.xz", sha256=sha256, vouched="signed")
    try:
        # Unlike Packages.xz, this name holds the same file while the archive is being updated.
        file = fetch(replace(index, url=f"{directory}/{folder}/by-hash/SHA256/{sha256}"))
    except NotPublishedError:
        file = fetch(index)
    for stanza in lzma.decompress(file.read_bytes()).split(b"\n\n"):
        if stanza.startswith(f"Package: {pinned.package}\n".encode()):
            yield email.message_from_bytes(stanza)


def _release(url: str, suite: str) -> Message | None:
    """The signed part of an InRelease file. Its expiry is ignored, so that copies keep working."""
    with TemporaryDirectory() as scratch:
        try:
            receive(url, file := Path(scratch, "InRelease"))
        except NotFoundError:
            return None
        except TransferError as error:
            raise KubespokeError(
                f"cannot download {url}: {error}; check the network and try again"
            ) from error
        content = file.read_bytes()
    keys = pysequoia.Cert.split_file(str(KEYRING))
    try:
        signed = pysequoia.verify(content, lambda _: keys).bytes
    except RuntimeError as error:
        raise KubespokeError(
            f"{url} has no valid signature by Debian's archive keys; check for a proxy or mirror "
            "that changes downloads, or upgrade kubespoke if Debian has changed its keys"
        ) from error
    release = email.message_from_bytes(signed or b"")
    # The same keys sign later suites, whose builds need libraries that our hosts lack.
    if release["Codename"] != suite:
        raise KubespokeError(
            f"{url} is the index of {release['Codename']}, not of {suite}; "
            "check for a proxy or mirror that changes downloads"
        )
    return release


def _split(version: str) -> tuple[str, str]:
    """The upstream version and Debian's revision. File names have no epoch, so it is dropped."""
    upstream, _, revision = version.split(":")[-1].rpartition("-")
    return upstream, revision


def _order(revision: str) -> list[tuple[list[int], int]]:
    """Sorts as dpkg does: numbers by value, and `~` before the end, letters and then the rest."""

    def weight(character: str) -> int:
        return -1 if character == "~" else ord(character) + (0 if character.isalpha() else 256)

    parts = re.findall(r"(\D*)(\d*)", revision)
    return [([*map(weight, text), 0], int(number or 0)) for text, number in parts]
