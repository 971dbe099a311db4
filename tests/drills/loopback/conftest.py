"""Real programs with no sandbox, as in the component tests, but too slow for `make test`."""

from tests.component.conftest import account, emulator, new_cluster  # noqa: F401
