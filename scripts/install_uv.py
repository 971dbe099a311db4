"""Install the uv that uv.lock pins, on a machine that has Python but perhaps no pip or venv."""

import hashlib
import io
import platform
import sys
import tomllib
import urllib.request
import zipfile
from pathlib import Path

WHEEL_TAGS = {
    ("Linux", "x86_64"): "manylinux_2_17_x86_64",
    ("Linux", "aarch64"): "musllinux_1_1_aarch64",
    ("Darwin", "x86_64"): "macosx_10_12_x86_64",
    ("Darwin", "arm64"): "macosx_11_0_arm64",
}


def main(target: Path) -> None:
    machine = (platform.system(), platform.machine())
    if machine not in WHEEL_TAGS:
        sys.exit(f"No pinned uv for {' '.join(machine)}; install uv and copy it to {target}")
    lock = tomllib.loads((Path(__file__).parent.parent / "uv.lock").read_text())
    uv = next(package for package in lock["package"] if package["name"] == "uv")
    wheel = next(wheel for wheel in uv["wheels"] if WHEEL_TAGS[machine] in wheel["url"])
    try:
        with urllib.request.urlopen(wheel["url"], timeout=120) as response:
            content = response.read()
    except OSError as error:
        sys.exit(f"Cannot download {wheel['url']}: {error}; check the network and run make again")
    if f"sha256:{hashlib.sha256(content).hexdigest()}" != wheel["hash"]:
        sys.exit(f"{wheel['url']} does not match its checksum in uv.lock; run make again")

    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(".partial")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        partial.write_bytes(archive.read(f"uv-{uv['version']}.data/scripts/uv"))
    partial.chmod(0o755)
    partial.replace(target)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
