"""How long each version of Kubernetes gets fixes, and how far kubespoke has been checked."""

import re
from datetime import date

# From https://kubernetes.io/releases/
END_OF_LIFE = {
    32: date(2026, 2, 28),
    33: date(2026, 6, 28),
    34: date(2026, 10, 27),
    35: date(2027, 2, 28),
    36: date(2027, 6, 28),
    37: date(2027, 10, 28),
}
SUPPORTED = ("1.35.12", "1.36.8", "1.37.3")
"""A patch of each minor that gets fixes, which kubespoke has run. The last is the one to choose."""
NEWEST_CHECKED = 38
"""The last minor whose changelog and flags have been compared with what we render."""


def version_of(text: str) -> tuple[int, ...]:
    """Major, minor and patch, from such as 1.37.3 or v1.37.3+build."""
    return tuple(map(int, re.findall(r"[0-9]+", text)[:3]))


def minor_of(version: str) -> int:
    return version_of(version)[1]


def version_caution(kubernetes: str, today: date) -> str | None:
    minor = minor_of(kubernetes)
    if minor > NEWEST_CHECKED:
        return (
            f"kubespoke's flags are checked up to Kubernetes 1.{NEWEST_CHECKED}; "
            f"try 1.{minor} on a spare cluster first."
        )
    if today > (end := END_OF_LIFE.get(minor, date.max)):
        return (
            f"Kubernetes 1.{minor} reached its end of life on {end}, and gets no security fixes; "
            f"upgrade, by way of 1.{minor + 1}."
        )
    return None
