"""How a gap in moto is mended. Importing a service's file applies its mends."""

import importlib
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

Original = Callable[..., Any]
Mend = Callable[..., Any]


def mend(owner: type, name: str | None = None) -> Callable[[Mend], Mend]:
    """Replaces the method or property of that name, by default the function's own.

    The function gets moto's version first, then the object and the call's arguments. A name that
    moto lacks fails at once, so that an upgrade cannot drop a mend unnoticed.
    """

    def install(function: Mend) -> Mend:
        attribute = name or function.__name__
        existing = getattr(owner, attribute)
        is_property = isinstance(existing, property)
        original = existing.fget if is_property else existing

        def mended(self: object, /, *args: Any, **kwargs: Any) -> Any:
            return function(original, self, *args, **kwargs)

        setattr(owner, attribute, property(mended) if is_property else mended)
        return function

    return install


def supply(owner: type) -> Callable[[Mend], Mend]:
    """Adds a method that moto lacks. If an upgrade brings its own, that too fails at once."""

    def install(function: Mend) -> Mend:
        if hasattr(owner, function.__name__):
            raise AttributeError(f"{owner.__name__} has {function.__name__} already: mend it")
        setattr(owner, function.__name__, function)
        return function

    return install


def apply_all() -> None:
    """Imports every file of this package, so that a new service's file needs no registering."""
    for module in pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."):
        importlib.import_module(module.name)
