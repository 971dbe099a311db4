"""Which Terraform type stands behind a Pulumi token, and what shape it has."""

import hashlib
import json
import threading
import zipfile
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from infra.errors import KubespokeError
from infra.release.downloads import cache_directory, make_once
from sandbox.plugins.aws.schema import Shape, letters, object_shape
from sandbox.plugins.aws.sdk import read_class, read_token
from sandbox.plugins.aws.terraform import Terraform, succeeded

# Tokens whose module and name do not spell their Terraform type.
IRREGULAR = {
    "ec2transitgateway/TransitGateway": "ec2_transit_gateway",
    "lb/LoadBalancer": "lb",
    "s3/BucketObjectv2": "s3_object",
}
# Modules whose types may lack a prefix, as `aws_vpc` does.
UNPREFIXED = ("ec2", "index")
CACHE_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Type:
    name: str
    shape: Shape


def terraform_name(token: str, names: list[str]) -> str:
    _, location, member = token.split(":")
    module, member = location.partition("/")[0], member.removeprefix("get")
    spellings = [IRREGULAR.get(f"{module}/{member}", module + member)]
    spellings += [member] if module in UNPREFIXED else []
    by_letters = {letters(name.removeprefix("aws_")): name for name in names}
    for spelling in map(letters, spellings):
        if spelling in by_letters:
            return by_letters[spelling]
    raise KubespokeError(f"no Terraform type is known for {token}; add it to {__name__}.IRREGULAR")


class Catalog:
    def __init__(self, terraform: Terraform) -> None:
        self._terraform = terraform
        self._types: dict[str, Type] = {}
        self._reading = threading.Lock()
        package = find_spec("pulumi_aws")
        assert package
        assert package.origin
        self._sdk = Path(package.origin).parent

    def provider(self) -> Shape:
        sdk = read_class(self._sdk / "provider.py", "ProviderArgs")
        with self._reading:
            return object_shape(json.loads(self._schemas.read("provider")), sdk)

    def resource(self, token: str) -> Type:
        return self._find("resource/", token)

    def data_source(self, token: str) -> Type:
        return self._find("data/", token)

    def _find(self, folder: str, token: str) -> Type:
        with self._reading:
            if token not in self._types:
                entries = self._schemas.namelist()
                names = [item.removeprefix(folder) for item in entries if item.startswith(folder)]
                name = terraform_name(token, names)
                members = json.loads(self._schemas.read(folder + name))
                shape = object_shape(members, read_token(self._sdk, token))
                self._types[token] = Type(name=name, shape=shape)
            return self._types[token]

    @cached_property
    def _schemas(self) -> zipfile.ZipFile:
        """One entry a type. Asking the provider for them takes seconds, so it is done once."""
        binary = self._terraform.binary
        identity = f"{CACHE_FORMAT} {binary.name} {binary.stat().st_size}".encode()
        path = cache_directory() / "schemas" / f"{hashlib.sha256(identity).hexdigest()[:16]}.zip"
        return zipfile.ZipFile(make_once(path, self._write_schemas))

    def _write_schemas(self, path: Path) -> None:
        reply = succeeded(self._terraform.call("GetSchema"))
        schemas = {"provider": reply.provider}
        schemas |= {f"resource/{name}": item for name, item in reply.resource_schemas.items()}
        schemas |= {f"data/{name}": item for name, item in reply.data_source_schemas.items()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, schema in schemas.items():
                archive.writestr(name, json.dumps(_members(schema.block)))


def _members(block: Any) -> dict[str, Any]:
    members = {
        attribute.name: {
            "type": json.loads(attribute.type),
            "settable": attribute.required or attribute.optional,
            "computed": attribute.computed,
            "sensitive": attribute.sensitive,
        }
        for attribute in block.attributes
    }
    for nested in block.block_types:
        item = ["block", _members(nested.block)]
        kind = {nested.LIST: "list", nested.SET: "set", nested.MAP: "map"}.get(nested.nesting)
        members[nested.type_name] = {"type": [kind, item] if kind else item, "block": True}
    return members
