"""The versions of upstream's binaries that tests build."""

import pytest

from infra.release.support import SUPPORTED

NEWEST = SUPPORTED[-1]


def slow(version):
    """CI builds only the newest minor, and no Pulumi."""
    return pytest.param(version, marks=pytest.mark.slow)
