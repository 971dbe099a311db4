"""Files as block devices, which the kernel takes back when their last user is gone."""

import errno
import fcntl
import os
import stat
import struct
from contextlib import suppress
from pathlib import Path

_GET_FREE = 0x4C82
_CONFIGURE = 0x4C0A
_AUTOCLEAR = 4
_LOOP_CONFIG = struct.Struct("I56xI240x")  # the file's descriptor and the flags


def attach(file: Path, node: Path) -> int:
    """Makes the device at `node`. It lasts while the returned descriptor or a mount holds it."""
    with file.open("r+b") as backing, Path("/dev/loop-control").open("rb") as control:
        for _ in range(100):
            number = fcntl.ioctl(control, _GET_FREE)
            major, minor = Path(f"/sys/block/loop{number}/dev").read_text().split(":")
            node.unlink(missing_ok=True)
            os.mknod(node, stat.S_IFBLK | 0o660, os.makedev(int(major), int(minor)))
            device = os.open(node, os.O_RDWR)
            try:
                fcntl.ioctl(device, _CONFIGURE, _LOOP_CONFIG.pack(backing.fileno(), _AUTOCLEAR))
                return device
            except OSError as error:
                os.close(device)
                if error.errno != errno.EBUSY:  # another program was quicker
                    raise
    raise OSError(errno.EBUSY, f"no loop device is free for {file}")


def any_under(directory: Path) -> bool:
    for record in Path("/sys/block").glob("loop*/loop/backing_file"):
        with suppress(OSError):
            if record.read_text().startswith(f"{directory}/"):
                return True
    return False
