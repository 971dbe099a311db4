"""The filters and pages of EC2's listing calls."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from moto.core.responses import ActionResult
from moto.core.utils import get_service_model, get_value
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.models.core import TaggedEC2Resource
from moto.ec2.responses import EC2Response

from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.mending import Original, mend

_TAG_FILTERS = ("tag:", "tag-key")
MAX_FILTER_VALUES = 200


def matching(
    call: Any, items: Iterable[Any], fields: Mapping[str, str], tagged: str | None = None
) -> list[Any]:
    """The items that pass the call's filters.

    `fields` gives each filter's path in an item, and `tagged` the path of the id that has its tags.
    """
    found = list(items)
    for name, patterns in call._filters_from_querystring().items():
        if name not in fields and not (tagged and name.startswith(_TAG_FILTERS)):
            raise invalid(f"The filter '{name}' is invalid")
        found = [
            item
            for item in found
            if _any_match(_values(call.ec2_backend, item, name, fields, tagged), patterns)
        ]
    return found


def _any_match(values: list[Any], patterns: list[str]) -> bool:
    texts = (value for value in values if isinstance(value, str))
    return any(fnmatchcase(text, pattern) for text in texts for pattern in patterns)


def _values(
    ec2: Any, item: Any, name: str, fields: Mapping[str, str], tagged: str | None
) -> list[Any]:
    if name in fields:
        return [get_value(item, fields[name], None)]
    tags = ec2.tags.get(get_value(item, tagged or ""), {})
    return list(tags) if name == "tag-key" else [tags.get(name.removeprefix("tag:"))]


@mend(EC2Response, "_filters_from_querystring")
def filters(original: Original, call: Any) -> Any:
    """The limit is for all of a call's filters together."""
    found = original(call)
    if sum(len(values or ()) for values in found.values()) > MAX_FILTER_VALUES:
        message = f"A call may have at most {MAX_FILTER_VALUES} filter values"
        raise EC2ClientError("FilterLimitExceeded", message)
    return found


@mend(EC2Response)
def serialized(original: Original, call: Any, answer: ActionResult) -> Any:
    """Every listing obeys tag filters and MaxResults. moto pages a few, which are left to it."""
    result = answer.result
    if type(answer) is ActionResult and isinstance(result, dict) and len(result) == 1:
        ((key, items),) = result.items()
        if "Filters" in call.params:
            items = [item for item in items if _has_asked_tags(call, item)]
            answer = ActionResult({key: items})
        if "MaxResults" in call.params or "NextToken" in call.params:
            page, token = next_page(call, list(items))
            answer = ActionResult({key: page, "NextToken": token})
    return original(call, answer)


def _has_asked_tags(call: Any, item: Any) -> bool:
    """For several kinds of resource, moto passes over a tag filter in silence."""
    if not isinstance(item, TaggedEC2Resource):
        return True
    filters = call._filters_from_querystring()
    return all(
        _any_match(_values(call.ec2_backend, item, name, {}, "id"), patterns)
        for name, patterns in filters.items()
        if name.startswith(_TAG_FILTERS)
    )


def next_page(call: Any, items: list[Any], default_size: int = 0) -> tuple[list[Any], str | None]:
    """The page that the call asks for, and the token of the one after it."""
    action: str = call._get_action()
    request: Any = get_service_model("ec2").operation_model(action).input_shape
    limits, size = request.members["MaxResults"].metadata, call.params.get("MaxResults")
    if size is not None and not limits.get("min", 1) <= size <= limits.get("max", size):
        raise invalid(f"MaxResults of {size} is out of range")
    prefix = f"{action}-"
    start = (call.params.get("NextToken") or f"{prefix}0").removeprefix(prefix)
    if not start.isdecimal():
        raise EC2ClientError("InvalidPaginationToken", "The pagination token is not valid")
    end = int(start) + (size or default_size or len(items))
    return items[int(start) : end], f"{prefix}{end}" if end < len(items) else None
