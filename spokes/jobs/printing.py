"""Manifests as YAML for kubectl, which takes a bare `on` or `1_000` for no string."""

import io
import json
import re

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from infra.plan.manifests import Manifest


def string_style(text: str) -> str | None:
    """The YAML style in which kubectl reads `text` as that string. None is the bare one."""
    bare = re.fullmatch(r"(?i)(?!(y|n|yes|no|on|off)$)[a-z/][\w./-]*", text, re.ASCII)
    return None if bare else "|" if re.fullmatch(r"([ -~]*\n){2,}", text) else '"'


def as_yaml(manifests: list[Manifest]) -> str:
    def quoted(representer: SafeRepresenter, text: str) -> object:
        return representer.represent_scalar("tag:yaml.org,2002:str", text, string_style(text))

    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer = type("Quoting", (SafeRepresenter,), {})
    yaml.Representer.add_representer(str, quoted)
    yaml.default_flow_style, yaml.width = False, 1 << 20
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump_all(json.loads(json.dumps(manifests)), stream)  # the copy has no aliases
    return stream.getvalue()
