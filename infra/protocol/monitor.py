"""Where a monitor keeps things. Its spec and its agent must agree on them."""

from infra.plan.spec import CONFIG_DIRECTORY

MOUNT = "/var/lib/monitor"
PROMETHEUS_DATA = f"{MOUNT}/prometheus"
ALERTMANAGER_DATA = f"{MOUNT}/alertmanager"

# A spec holds the drafts. The agent adds what only the host may know, and writes the real ones.
PROMETHEUS_DRAFT = f"{CONFIG_DIRECTORY}/prometheus.draft.json"
PROMETHEUS_CONFIG = f"{CONFIG_DIRECTORY}/prometheus.json"
ALERTMANAGER_DRAFT = f"{CONFIG_DIRECTORY}/alertmanager.draft.json"
ALERTMANAGER_CONFIG = f"{CONFIG_DIRECTORY}/pki/alertmanager.json"
"""It holds the receivers' secrets, so it lies with the keys."""

ALERTMANAGER_PORT = 9093
ALERTMANAGER_UNIT = "alertmanager"

SILENCES = "/v1/silences"
