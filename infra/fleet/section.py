"""A mapping in the fleet file, which can also be read in part.

One report holds every problem, so the rules between fields must run even when some values are bad.
`salvage` keeps the good values. Reading a bad one raises, and `where_readable` skips that rule.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from infra.fleet.values import NO_VALUE

LOADING, SALVAGING = "loading", "salvaging"
"""The loader's two validation contexts."""
_BAD = object()


class _UnreadableError(AttributeError):
    pass


def where_readable() -> suppress:
    """Leaves the block if it reads a value that has already been reported as bad or missing."""
    return suppress(_UnreadableError)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    @classmethod
    def salvage(cls, data: object) -> Self:
        return cls.model_validate(data, context=SALVAGING)

    @model_validator(mode="wrap")
    @classmethod
    def _without_bad_values(
        cls, data: Any, read: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        if info.context != SALVAGING:
            return read({} if data is None else data)
        given = data if isinstance(data, dict) else {}
        fields = cls.model_fields.items()
        section = read({k: given.get(k, _BAD) for k, f in fields if k in given or f.is_required()})
        for key in [key for key, value in vars(section).items() if value is _BAD]:
            del vars(section)[key]
        return section

    @field_validator("*", mode="before")
    @classmethod
    def _not_blank(cls, value: Any, info: ValidationInfo) -> Any:
        """A blank override is a value that was forgotten, not a wish for the default."""
        if value is None and cls.model_fields[str(info.field_name)].default is None:
            raise ValueError(NO_VALUE)
        return value

    @field_validator("*", mode="wrap")
    @classmethod
    def _marked_if_bad(
        cls, value: Any, read: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        if info.context != SALVAGING:
            return read(value)
        with suppress(ValidationError):
            return value if value is _BAD else read(value)
        return _BAD

    if not TYPE_CHECKING:  # or mypy would accept any misspelt field

        def __getattr__(self, name: str) -> Any:
            if name in type(self).model_fields:
                raise _UnreadableError(name)
            return super().__getattr__(name)
