"""Property names and shapes, read from the source of pulumi_aws, which is too slow to import."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from infra.errors import KubespokeError

GETTER = re.compile(
    r'@pulumi\.getter(?:\(name="(?P<wire>\w+)"\))?\n(?: +@.*\n)*'
    r" +def (?P<python>\w+)\(self\) -> (?P<annotation>.*):"
)


@dataclass(frozen=True, kw_only=True)
class SdkProperty:
    name: str
    is_list: bool = False
    members: Callable[[], "SdkClass"] = dict
    """The properties of its own type, read when asked for."""


SdkClass = Mapping[str, SdkProperty]


def read_token(package: Path, token: str) -> SdkClass:
    """The class behind a token such as `aws:ec2/vpc:Vpc` or `aws:index/getRegion:getRegion`."""
    _, location, name = token.split(":")
    module, _, stem = location.partition("/")
    directory = package / {"index": "", "lambda": "lambda_"}.get(module, module)
    for file in directory.glob("*.py"):
        if file.stem.replace("_", "") == stem.lower():
            return read_class(file, f"G{name[1:]}Result" if name.startswith("get") else name)
    raise KubespokeError(f"the installed pulumi_aws has no {token}")


def read_class(file: Path, name: str) -> SdkClass:
    found = {}
    for getter in GETTER.finditer(_classes(file).get(name, "")):
        wire_name, annotation = getter["wire"] or getter["python"], getter["annotation"]
        members: Callable[[], SdkClass] = dict
        if nested := re.search(r"'(outputs\.)?(\w+)'", annotation):
            source = file.with_name("outputs.py" if nested[1] else "_inputs.py")
            members = partial(read_class, source, nested[2])
        found[wire_name] = SdkProperty(
            name=wire_name, is_list="Sequence[" in annotation, members=members
        )
    return found


@cache
def _classes(file: Path) -> dict[str, str]:
    bodies = file.read_text(encoding="utf-8").split("\nclass ")[1:]
    return {re.split(r"\W", body, maxsplit=1)[0]: body for body in bodies}
