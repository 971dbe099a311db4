"""Keeps DaemonSets off the API server, where a restart of one is a request from every node."""

from infra.keys.joining import CACHE_AUDIENCE, CACHE_NAME
from infra.plan import ports
from infra.plan.addons import AddonsPlan
from infra.plan.manifests import Manifest
from spokes.addons.admission import CONTAINERS, check, literal, never, policy, writes

HARMLESS_AUDIENCES = (CACHE_AUDIENCE, "sts.amazonaws.com")
"""The API server accepts no token that was issued for one of these."""

_TOKEN_SECRET = literal("kubernetes.io/service-account-token")

_VOLUMES = "variables.pod.?volumes.orValue([])"
_SOURCES = f"{_VOLUMES}.map(v, v.?projected.?sources.orValue([]))"


def objects(plan: AddonsPlan) -> list[Manifest]:
    return [*_tokens(plan), *_naming_a_token_secret(plan), *_named_by_a_daemonset(plan)]


def _tokens(plan: AddonsPlan) -> list[Manifest]:
    harmless = (
        f"(!has(s.serviceAccountToken) || s.serviceAccountToken.?audience.orValue('')"
        f" in {literal(HARMLESS_AUDIENCES)})"
        " && !s.?podCertificate.?signerName.orValue('').startsWith('kubernetes.io/')"
    )
    violations, refusal = never(
        {
            # The service account's own setting would not do: it can change afterwards.
            "variables.pod.?automountServiceAccountToken.orValue(true)": (
                "its service account (set `automountServiceAccountToken: false` in the template)"
            ),
            f"!{_SOURCES}.all(sources, sources.all(s, {harmless}))": (
                "a projected volume (project tokens only for the audience "
                f"{' or '.join(HARMLESS_AUDIENCES)})"
            ),
        },
        before=_would_get("object"),
        after=_advice("object"),
    )
    return policy(
        "kubespoke-daemonset-tokens",
        [writes("apps", "daemonsets")],
        [refusal],
        when={"not-exempt": _not_exempt(plan, "object"), "new-pods": _NEW_PODS},
        variables={"pod": "object.spec.template.spec", "violations": violations},
        refuse=plan.refuse_daemonset_credentials,
    )


def _naming_a_token_secret(plan: AddonsPlan) -> list[Manifest]:
    return policy(
        "kubespoke-daemonset-secrets",
        [writes("apps", "daemonsets")],
        [_does_not_read("object", "params")],
        when={
            "token": f"params.type == {_TOKEN_SECRET}",
            "not-exempt": _not_exempt(plan, "object"),
            "new-pods": _NEW_PODS,
        },
        variables={"pod": "object.spec.template.spec", "containers": CONTAINERS},
        against=("v1", "Secret"),
        refuse=plan.refuse_daemonset_credentials,
    )


def _named_by_a_daemonset(plan: AddonsPlan) -> list[Manifest]:
    """The same, for a Secret that is made after its DaemonSet."""
    return policy(
        "kubespoke-token-secrets",
        [writes("", "secrets", operations=["CREATE"])],
        [_does_not_read("params", "object")],
        when={
            "token": f"object.type == {_TOKEN_SECRET}",
            "not-exempt": _not_exempt(plan, "params"),
        },
        variables={"pod": "params.spec.template.spec", "containers": CONTAINERS},
        against=("apps/v1", "DaemonSet"),
        refuse=plan.refuse_daemonset_credentials,
        # Or no Secret at all could be made while a server is still listing DaemonSets.
        fail_open=True,
    )


# One that predates the policy can still be labelled and deleted.
_NEW_PODS = "oldObject == null || object.spec.template != oldObject.spec.template"


def _not_exempt(plan: AddonsPlan, daemonset: str) -> str:
    """An exemption holds for one service account, since that is what its share is tied to."""
    exempt = [f"{each.namespace}/{each.name}/{each.service_account}" for each in plan.exemptions]
    return f"!({_name(daemonset)} + '/' + {_account(daemonset)} in {literal(exempt)})"


def _does_not_read(daemonset: str, secret: str) -> Manifest:
    name = f"{secret}.metadata.name"
    ways = (
        f"{_VOLUMES}.exists(v, v.?secret.?secretName.orValue('') == {name})",
        f"{_SOURCES}.exists(sources, sources.exists(s, s.?secret.?name.orValue('') == {name}))",
        "variables.containers.exists(c, c.?env.orValue([])"
        f".exists(e, e.?valueFrom.?secretKeyRef.?name.orValue('') == {name}))",
        "variables.containers.exists(c, c.?envFrom.orValue([])"
        f".exists(e, e.?secretRef.?name.orValue('') == {name}))",
    )
    source = f"'the token Secret ' + {name} + ' (take that Secret out of it)'"
    refusal = f"{_would_get(daemonset)} + {source} + {_advice(daemonset)}"
    return check(f"!({' || '.join(ways)})", refusal)


def _would_get(daemonset: str) -> str:
    return f"'DaemonSet ' + {_name(daemonset)} + ' would get an API credential from '"


def _advice(daemonset: str) -> str:
    advice = (
        ", and so call the API from every node. Read what a pod must know from the "
        "downward API, a mounted ConfigMap, or the watch cache (`cache` in the fleet file): "
        f"https://{CACHE_NAME}:{ports.CACHE} takes a projected token with the audience "
        f"{CACHE_AUDIENCE}. If it needs the API, add `"
    )
    end = literal("` to guard_rails.exempt_daemonsets in the fleet file")
    return f"{literal(advice)} + {_name(daemonset)} + ': ' + {_account(daemonset)} + {end}"


def _name(daemonset: str) -> str:
    return f"request.namespace + '/' + {daemonset}.metadata.name"


def _account(daemonset: str) -> str:
    return f"{daemonset}.spec.template.spec.?serviceAccountName.orValue('default')"
