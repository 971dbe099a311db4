"""A controller's parts, of which one may fail while the others go on."""

from collections.abc import Awaitable, Callable

from botocore.exceptions import BotoCoreError, ClientError

from agent.daemon import record
from agent.kubernetes import ApiError
from infra.errors import KubespokeError


class Attempts:
    """One part's failure stops no other, and is logged once for as long as it lasts."""

    def __init__(self) -> None:
        self.failing: dict[str, Exception] = {}

    async def of(self, part: str, step: Callable[[], Awaitable[object]]) -> object:
        try:
            result = await step()
        except (KubespokeError, BotoCoreError, ClientError) as error:
            if str(self.failing.get(part)) != str(error):
                record("failed", part=part, why=str(error))
            self.failing[part] = error
            return None
        self.failing.pop(part, None)
        return result

    def keep_only(self, part: str) -> None:
        """The others are no longer this host's to do."""
        self.failing = {name: error for name, error in self.failing.items() if name == part}

    def count(self) -> int:
        """Without those that an outage of the API causes, which has alerts of its own."""
        errors = list(self.failing.values())
        return sum(not (isinstance(each, ApiError) and each.passing) for each in errors)
