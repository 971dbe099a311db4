"""Finds the fleet file and turns its bytes into text."""

import codecs
import os
import re
from pathlib import Path

from infra.fleet.problems import FatalProblemError, Place

MAX_BYTES = 1_000_000
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")


def find_fleet_file(path: Path | None = None) -> Path:
    """The argument, else $KUBESPOKE_FLEET, else fleet.yaml of the nearest Pulumi project."""
    if chosen := path or os.environ.get("KUBESPOKE_FLEET"):
        return Path(chosen).absolute()
    return (nearest_project(Path.cwd()) or Path.cwd()) / "fleet.yaml"


def nearest_project(start: Path) -> Path | None:
    """The folder with a Pulumi.yaml, here or above."""
    return next(
        (each for each in (start, *start.parents) if (each / "Pulumi.yaml").is_file()), None
    )


def read_text(path: Path) -> str:
    data = _read_bytes(path)
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        byte, line = error.object[error.start], error.object.count(b"\n", 0, error.start) + 1
        raise FatalProblemError(
            f"byte 0x{byte:02x} is not valid text; save the file as UTF-8", Place(line=line)
        ) from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Text pasted from a web page has these, and YAML would take them for letters.
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    if found := _CONTROL_CHARACTER.search(text):
        raise FatalProblemError(
            f"{found[0]!r} is a control character; save the file as plain UTF-8 text",
            Place(line=text.count("\n", 0, found.start()) + 1),
        )
    return text


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise FatalProblemError(
            "no such file; name one with -f or KUBESPOKE_FLEET, or run `kubespoke init DIR`"
        ) from None
    except OSError as error:
        raise FatalProblemError(
            f"cannot be read ({error.strerror}); name a fleet file that you may read"
        ) from None
    if len(data) > MAX_BYTES:
        raise FatalProblemError("is over 1 MB; check that it is the fleet file")
    return data
