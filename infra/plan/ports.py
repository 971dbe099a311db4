"""The TCP ports of a control plane."""

HTTPS = 443
API_BALANCER = 443
API_SERVER = 6443
API_PROBE = 6080
ISSUER = 8443  # on the balancer and on API hosts
AGENT = 9440  # the operator channel, on every host
ETCD_CLIENT = 2379
ETCD_PEER = 2380
ETCD_METRICS = 2381
