"""The state that Terraform proposes to a provider: the configuration, plus what was computed."""

from typing import Any

from sandbox.plugins.aws.schema import Field, Shape
from sandbox.plugins.properties import UNKNOWN, child


def propose(shape: Shape, prior: Any, config: Any) -> Any:
    if prior is None or config is None or config == UNKNOWN:
        return config
    if shape.element is None:
        return {
            name: _field(item, prior[name], config[name]) for name, item in shape.fields.items()
        }
    if shape.kind == "set":
        return _set(shape.element, prior, config)
    if shape.kind == "map":
        return {key: propose(shape.element, prior.get(key), item) for key, item in config.items()}
    return [propose(shape.element, child(prior, at), item) for at, item in enumerate(config)]


def _field(item: Field, prior: Any, config: Any) -> Any:
    if item.block:
        return propose(item.shape, prior, config)
    return prior if item.computed and config is None else config


def _set(element: Shape, prior: list[Any], config: list[Any]) -> list[Any]:
    """A set's items have no place, so each is paired with an old one that it leaves unchanged."""
    return [
        next((old for old in prior if propose(element, old, item) == old), item) for item in config
    ]
