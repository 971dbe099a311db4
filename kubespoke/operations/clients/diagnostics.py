"""Why a command failed. Pulumi says that before its outputs, which may be a whole fleet file."""

import re

_LAST_LINES = 40
_DIAGNOSTICS = re.compile(r"^Diagnostics:\n((?:(?: .*)?\n)*)", re.MULTILINE)
_RESOURCE = re.compile(r"^(?=  \S)", re.MULTILINE)
# The Automation API puts a label before the first line of standard error.
_OWN_ERROR = re.compile(r"^(?: stderr: )?(error: .*)", re.MULTILINE | re.DOTALL)


def cause_of_failure(output: str) -> list[str]:
    """The resources that have errors, and Pulumi's own. Without any, the last lines."""
    section = _DIAGNOSTICS.search(f"{output}\n")
    failed = [each for each in _RESOURCE.split(section[1] if section else "") if "error: " in each]
    if section and failed:
        output = "\n".join([*failed, *_OWN_ERROR.findall(output, section.end())])
    lines = [line for line in output.splitlines() if line.strip()]
    return lines if failed else lines[-_LAST_LINES:]
