import time

import jwt
import pytest

from agent.watch_cache.callers import TokenKeys
from agent.watch_cache.query import RefusalError
from infra.keys.certificates import key_pem, new_key
from infra.keys.tokens import key_id
from infra.release.oidc import _web_key

OURS, OTHER = (key_pem(new_key(rsa_key=True)) for _ in range(2))


def token(key=OURS, algorithm="RS256", kid=None, aud=("cache",), starts=0, ends=600):
    now = int(time.time())
    times = {"iat": now + starts, "nbf": now + starts, "exp": now + ends}
    claims = {"sub": "agent", "aud": aud, "kubernetes.io": {"pod": {"uid": "u"}}, **times}
    return jwt.encode(claims, key, algorithm, headers={"kid": kid or key_id(OURS)})


@pytest.fixture
def keys():
    keys = TokenKeys("cache")
    keys.trust({"keys": [_web_key(OURS)]})
    return keys


def test_a_token_names_its_pod_even_if_the_signers_clock_is_a_little_ahead(keys):
    assert keys.bearer_of(token(starts=30)) == "agent/u"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"key": OTHER}, "not one of this cluster's"),
        ({"kid": "unknown"}, "not one of this cluster's"),
        ({"key": None, "algorithm": "none"}, "not one of this cluster's"),
        ({"aud": ["cache", "api"]}, "another audience"),
        ({"starts": 300}, "not valid yet"),
        ({"starts": -600, "ends": -1}, "has expired"),
    ],
)
def test_a_token_that_is_not_ours_or_not_current_is_refused(keys, fault, cause):
    with pytest.raises(RefusalError, match=cause):
        keys.bearer_of(token(**fault))


@pytest.mark.parametrize("text", ["", "a.b.c", "W10.e30.", "\udcff"])
def test_what_is_no_token_is_refused(keys, text):
    with pytest.raises(RefusalError, match="not one of this cluster's"):
        keys.bearer_of(text)
