"""The directory that holds all that a sandbox has, and all that is needed to remove it."""

import fcntl
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from infra.errors import BadInputError

DIRECTORY_VARIABLE = "KUBESPOKE_SANDBOX"


def state_directory() -> Path:
    if chosen := os.environ.get(DIRECTORY_VARIABLE):
        return Path(chosen).resolve()
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return (home / "kubespoke" / "sandbox").resolve()


@dataclass(frozen=True, kw_only=True)
class Claim:
    """Written before anything else is made, so that no crash leaves something unrecorded."""

    token: str
    made_directory: bool
    cgroups: list[str]


@dataclass(frozen=True)
class State:
    directory: Path

    def __truediv__(self, name: str) -> Path:
        return self.directory / name

    def log(self, name: str) -> Path:
        return self / "logs" / f"{name}.log"

    @property
    def rules(self) -> Path:
        """What is loaded in the router."""
        return self / "network.nft"

    def read(self, name: str) -> Any:
        try:
            return json.loads((self / f"{name}.json").read_text())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None

    def write(self, name: str, value: object) -> None:
        partial = self / f"{name}.partial"
        partial.write_text(json.dumps(value, indent=2))
        partial.replace(self / f"{name}.json")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps starts and stops apart. The lock is on the parent, which outlives both."""
        self.directory.parent.mkdir(parents=True, exist_ok=True)
        parent = os.open(self.directory.parent, os.O_RDONLY)
        try:
            fcntl.flock(parent, fcntl.LOCK_EX)
            yield
        finally:
            os.close(parent)

    @property
    def claim(self) -> Claim | None:
        fields = self.read("kubespoke-sandbox")
        return Claim(**fields) if fields else None

    def require_vacant(self) -> None:
        path = self.directory
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise BadInputError(
                f"{path} holds files that no sandbox made; "
                f"set {DIRECTORY_VARIABLE} to a new or empty directory"
            )

    def create(self, parent_cgroups: list[Path]) -> Claim:
        self.require_vacant()
        token = secrets.token_hex(8)
        claim = Claim(
            token=token,
            made_directory=not self.directory.exists(),
            cgroups=[str(parent / f"kubespoke-{token}") for parent in parent_cgroups],
        )
        self.directory.mkdir(mode=0o700, exist_ok=True)
        self.write("kubespoke-sandbox", asdict(claim))
        (self / "logs").mkdir()
        return claim

    def remove(self, claim: Claim) -> None:
        # The claim goes last, so that an interrupted removal can be taken up again.
        for path in sorted(self.directory.iterdir(), key=lambda p: p.stem == "kubespoke-sandbox"):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
        if claim.made_directory:
            self.directory.rmdir()
