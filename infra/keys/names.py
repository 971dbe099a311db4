"""The keys that each cluster has, and the hub's."""

KUBERNETES_CA = "kubernetes-ca"
FRONT_PROXY_CA = "front-proxy-ca"
ETCD_CA = "etcd-ca"
EVENTS_ETCD_CA = "events-etcd-ca"
OPERATOR_CA = "operator-ca"
SERVICE_ACCOUNT_KEY = "service-account"
ENCRYPTION_KEY = "encryption"

CAS = (KUBERNETES_CA, FRONT_PROXY_CA, ETCD_CA, EVENTS_ETCD_CA, OPERATOR_CA)
CLUSTER_KEYS = (*CAS, SERVICE_ACCOUNT_KEY, ENCRYPTION_KEY)

VPN_CA = "vpn-ca"
