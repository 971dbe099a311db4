"""Whether a cluster can run work, shown by running some."""

from kubespoke.operations.smoke.fleet import smoke_test_all
from kubespoke.operations.smoke.trial import smoke_test

__all__ = ["smoke_test", "smoke_test_all"]
