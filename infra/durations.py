"""Lengths of time as people write them, such as 90s or 12h."""

import re

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds_of(text: str) -> int:
    return 0 if text == "0" else int(text[:-1]) * _SECONDS[text[-1]]


def is_between(text: str, least: str, most: str) -> bool:
    """False also for text that is no length of time."""
    valid = re.fullmatch("0|[0-9]{1,6}[smhd]", text)
    return bool(valid) and seconds_of(least) <= seconds_of(text) <= seconds_of(most)
