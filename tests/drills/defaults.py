"""One small cluster that is otherwise on the default settings, from builds of upstream's source."""

from types import SimpleNamespace

from infra.fleet import load_fleet
from infra.release.binaries import upstream_of
from infra.release.downloads import MIRROR_VARIABLE
from kubespoke.operations.demo.deploy import stock_cache
from sandbox.toolchain import mirror
from tests.fleets import TEAMS, edited, plan_of

WORK = {"instance_type": "m7i.xlarge", "zone": "us-east-1a", "cidr": "10.64.16.0/21", "max": 2}


def write_fleet(driver, keys):
    own = {"access": None, "groups": None, "pools": {"work": WORK | {"min": 2}}} | keys
    edits = {f"clusters.alpha.{key}": value for key, value in own.items()}
    return edited(driver.directory, {"name": "demo", **edits}, TEAMS)


def use_built_mirror(driver, fleet):
    """As `up --build`, which would compile Pulumi too, for ten minutes more."""
    mirror.publish(upstream_of(plan_of("alpha", fleet)), print)
    stock_cache(load_fleet(fleet), SimpleNamespace(progress=print), with_upstream=False)
    driver.environment[MIRROR_VARIABLE] = mirror.mirror_url()
