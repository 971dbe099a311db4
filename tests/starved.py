"""A priority level so small that one client can overload it without loading the machine."""


def starved(subject, *, shares):
    about = {"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "metadata": {"name": "starved"}}
    limited = {
        "nominalConcurrencyShares": shares,
        "borrowingLimitPercent": 0,
        "limitResponse": {"type": "Reject"},
    }
    anything = {key: ["*"] for key in ("verbs", "apiGroups", "resources", "namespaces")}
    schema = {
        "matchingPrecedence": 500,
        "priorityLevelConfiguration": {"name": "starved"},
        "rules": [{"subjects": [subject], "resourceRules": [anything]}],
    }
    return [
        about
        | {"kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": limited}},
        about | {"kind": "FlowSchema", "spec": schema},
    ]
