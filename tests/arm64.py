"""What runs arm64 programs here: user-mode QEMU, with nothing registered in the kernel."""

from infra.release.debian import DEBIAN_12, debian
from infra.release.downloads import unpack

_QEMU = debian(
    DEBIAN_12,
    "q/qemu/qemu-user-static_7.2+dfsg-7+deb12u18+b3",
    "c3e3ba2bd87f8c5b9a5da5ef21b5a3b82d7c63b89dd448d9ddaa4eabc5b6e402",
)


def emulator():
    return unpack(_QEMU) / "usr/bin/qemu-aarch64-static"
