"""The layout of a cluster's logs bucket. Each object is gzipped JSON, a record to a line.

    v1/audit/{people,system}/DAY/TIME_INSTANCE_DIGEST.jsonl.gz
    v1/journals/ROLE/INSTANCE_ADDRESS_NAME/UNIT/DAY/TIME_INSTANCE_DIGEST.jsonl.gz

An object is named for when it was shipped, so none of its records is later than its name.
"""

from datetime import datetime

AUDIT = "v1/audit"
JOURNALS = "v1/journals"
PEOPLE = f"{AUDIT}/people"
SYSTEM = f"{AUDIT}/system"
"""Requests of Kubernetes' own users: nearly all of them, and seldom the ones that are asked for."""
SYSTEM_USERS = "system:"
OTHER_UNITS = "_system"
"""Stands for the kernel and for every unit that is not kubespoke's."""


def start_at(folder: str, time: datetime) -> str:
    """How the key of what is shipped at that time, in UTC, begins."""
    return f"{folder}/{time:%Y-%m-%d/%H%M%S.%f}"
