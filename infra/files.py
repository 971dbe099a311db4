"""Writing a file so that a crash leaves its old content or its new, and never a part."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, mode: int) -> Iterator[Path]:
    """A private file to fill, which takes the place of `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    draft = Path(name)
    try:
        yield draft
        draft.chmod(mode)
        os.fsync(descriptor)
        draft.replace(path)
        _sync_directory(path.parent)
    finally:
        os.close(descriptor)
        draft.unlink(missing_ok=True)


def write_file(path: Path, content: bytes, mode: int) -> None:
    with replacing(path, mode) as draft:
        draft.write_bytes(content)


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
