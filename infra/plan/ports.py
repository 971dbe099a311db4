"""The TCP ports of a cluster's hosts. The agent learns them from its spec, and never from here."""

from infra.protocol import etcd, monitor

HTTPS = 443
API_BALANCER = 443
API_SERVER = 6443
API_PROBE = 6080
CONTROLLER_MANAGER = 10257
SCHEDULER = 10259
ISSUER = 8443  # on the NLB and on API hosts
CACHE = 8444  # on the NLB and on cache hosts
ACCESS_WEBHOOK = 8445  # on the loopback of API hosts
AGENT = 9440  # the operator channel, on every host
AGENT_METRICS = 9441
GANG_METRICS = 9442
LOG_METRICS = 9443
POOL_METRICS = 9444
REPAIR_METRICS = 9445
ETCD_CLIENT = etcd.CLIENT_PORT
ETCD_PEER = 2380
ETCD_METRICS = 2381
PROMETHEUS = 9090
ALERTMANAGER = monitor.ALERTMANAGER_PORT
BLACKBOX_EXPORTER = 9115
KUBELET = 10250
KUBELET_HEALTH = 10248  # on the loopback of nodes
NODE_EXPORTER = 9100
NFS = 2049
LUSTRE = 988
LUSTRE_RANGE = (1018, 1023)
