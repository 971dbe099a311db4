"""The names of container images."""

import re

from infra.errors import BadInputError

_PART = r"[a-z0-9]+(?:[._-]+[a-z0-9]+)*"
_NAME = re.compile(
    rf"(?P<path>{_PART}(:[0-9]+(?=/))?(/{_PART})*)(?P<tag>:\w[\w.-]*)?(?P<digest>@sha256:\w{{64}})?",
    re.ASCII,
)
_MAX_NAME = 200


def full_name(name: str) -> str:
    """As a container runtime reads it: `busybox` is docker.io/library/busybox:latest."""
    if len(name.partition("@")[0]) > _MAX_NAME or not (parts := _NAME.fullmatch(name)):
        raise BadInputError(
            f"{name[:_MAX_NAME]!r} is no image's name; give one such as example.com/trainer:1"
        )
    registry, slash, path = parts["path"].partition("/")
    if not (slash and (registry == "localhost" or "." in registry or ":" in registry)):
        registry, path = "docker.io", parts["path"]
    if registry == "docker.io" and "/" not in path:
        path = f"library/{path}"
    return f"{registry}/{path}{parts['digest'] or parts['tag'] or ':latest'}"
