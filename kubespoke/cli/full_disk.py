"""One message for a full disk, whichever file it was that did not fit."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from infra.errors import KubespokeError

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def plain_when_full() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            with suppress(BrokenPipeError):
                sys.stdout.flush()  # or a report that is cut short could pass for whole
    except OSError as error:
        if error.errno not in _FULL and "No usable temporary directory" not in str(error):
            raise
        # Python would flush once more as it exits, and complain in its own words.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise KubespokeError(
            f"cannot write {error.filename or 'the output, or a temporary file'}: "
            f"{error.strerror}; make room, and run this again"
        ) from error
