"""Text that a pod, a node or another person chose must not get to steer the terminal."""

import re

# Control characters, those that reverse the direction of text, and halves that UTF-8 cannot hold.
_UNSAFE = r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def escaped(text: str, *, keep: str = "(?!)") -> str:
    """With each such character as Python writes it, but for matches of the pattern `keep`."""
    return re.sub(f"({keep})|{_UNSAFE}", lambda found: found[1] or ascii(found[0])[1:-1], text)


def escaped_lines(text: str) -> str:
    return escaped(text, keep=r"[\n\t]")


def escaped_output(line: str) -> str:
    """Of a program, which keeps its colours and its progress bar."""
    return escaped(line, keep=r"[\t\r]|\x1b\[[0-9;]*[mK]")
