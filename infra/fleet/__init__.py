"""The fleet file: finding it, reading it as it was typed, and reporting all its problems."""

from infra.fleet.file import find_fleet_file
from infra.fleet.loader import load_fleet
from infra.fleet.model import Cluster, Fleet
from infra.fleet.problems import FleetError

__all__ = ["Cluster", "Fleet", "FleetError", "find_fleet_file", "load_fleet"]
