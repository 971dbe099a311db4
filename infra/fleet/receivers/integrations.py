"""The settings of Alertmanager 0.28's integrations. A test holds them against its amtool."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from infra.fleet import values
from infra.fleet.kinds import Block, Kind, ListOf, MapOf, Value
from infra.fleet.receivers.templates import template

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_LOOPBACK = re.compile(r"localhost|127\.[0-9.]+|::1")
_AUTHORITY = re.compile(r"([\w.~%!$&'()*+,;=:@-]*@)?([\w.-]+|\[[0-9a-f:.]+\])(:[0-9]*)?", re.I)


def _port(address: str) -> int | None:
    """Of a URL, or of `host:port`. No rule is needed to reach loopback."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    port = parts.port or _PORTS.get(parts.scheme)
    return None if _LOOPBACK.fullmatch(parts.hostname or "") else port


def _url(*schemes: str) -> Value:
    def read(url: str) -> str:
        try:
            parts = urlsplit(url)
            known = parts.scheme in schemes and _AUTHORITY.fullmatch(parts.netloc)
            escaped = not re.search("%(?![0-9a-fA-F]{2})", parts._replace(query="").geturl())
            if known and escaped and parts.port != 0 and url.isprintable():
                return url
        except ValueError:
            pass
        raise ValueError("is not a URL; write one such as https://example.com/hook")

    # The token of a webhook is somewhere in its URL.
    return Value(read, is_credential=True, port=_port)


def _smarthost(address: str) -> str:
    found = re.fullmatch(r"([\w.-]+|\[[0-9a-f:.]+\]):([0-9]{1,5})", address)
    if not found or not 0 < int(found[2]) < 65536:
        raise ValueError("is not a host with a port; write one such as mail.example.com:587")
    return address


def _whole(pattern: str, example: str) -> Value:
    read = values.such_as(rf"\s*{pattern}\s*", "a whole number that fits here", example)
    return Value(lambda typed: int(read(typed)), is_text=False)


def _one_of(*choices: str) -> Value:
    def read(typed: str) -> str:
        if found := [each for each in choices if each.lower() == typed.lower()]:
            return found[0]
        raise ValueError(f"is not a choice; write {' or '.join(filter(None, choices))}")

    return Value(read)


def _templated(otherwise: Callable[[str], object]) -> Value:
    return Value(lambda typed: template(typed) if "{{" in typed else otherwise(typed))


_TEXT: Kind = Value(str)
_TEMPLATE: Kind = Value(template)
_CREDENTIAL: Kind = Value(str, is_credential=True)
_URL: Kind = _url("http", "https")
_SWITCH: Kind = Value(values.switch, is_text=False)
_COUNT = _whole("[0-9]{1,18}", "10")
# A bare number would be nanoseconds.
_DURATION = Value(
    values.such_as(r"0|(([0-9]{1,6}(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+", "a duration", "30s")
)
_FILE = Value(str)
_PEM = Value(values.like(r"(?s)|.*-----BEGIN .*", "is not in PEM; paste the file's whole text"))
_MAIL = _templated(values.such_as("(?s).*@.*", "a mail address", "oncall@example.com"))
_TLS_VERSION: Kind = _one_of("TLS10", "TLS11", "TLS12", "TLS13")


def _templates(keys: str) -> dict[str, Kind]:
    return dict.fromkeys(keys.split(), _TEMPLATE)


def _block(
    keys: dict[str, Kind], *needs: str, or_file: str = "", excludes: str = "", **rule: Any
) -> Block:
    """Each key of `or_file` may be given as KEY_file instead, by a file of the image."""
    files = {key: f"{key}_file" for key in or_file.split()}

    def with_files(group: str) -> str:
        return " ".join([group, *(files[key] for key in group.split() if key in files)])

    return Block(
        keys | dict.fromkeys(files.values(), _FILE),
        needs=tuple(map(with_files, needs)),
        excludes=(*map(with_files, files), with_files(excludes)),
        **rule,
    )


def _tls_rule(tls: dict[str, Any]) -> str | None:
    cert, key = (bool(tls.get(name) or tls.get(f"{name}_file")) for name in ("cert", "key"))
    if cert != key:
        return "has only one of cert and key; add the other"
    if str(tls.get("min_version", "")) > str(tls.get("max_version", "~")):
        return "has a min_version above its max_version; lower it"
    return None


def _proxy_rule(client: dict[str, Any]) -> str | None:
    if client.get("proxy_from_environment") and client.get("proxy_url"):
        return "has both proxy_url and proxy_from_environment; keep one"
    if client.get("no_proxy") and not client.get("proxy_url"):
        return "has no_proxy and no proxy_url; add that"
    proxied = client.get("proxy_url") or client.get("proxy_from_environment")
    if client.get("proxy_connect_header") and not proxied:
        return "has proxy_connect_header and no proxy_url; add that"
    return None


def _email_rule(email: dict[str, Any]) -> str | None:
    headers = [name.lower() for name in email.get("headers", ())]
    return "has a header twice; keep one" if len(set(headers)) < len(headers) else None


def _webex_rule(webex: dict[str, Any]) -> str | None:
    client = webex.get("http_config", {})
    if "authorization" in client or client.get("bearer_token") or client.get("bearer_token_file"):
        return None
    return "lacks the bot's token; add it as http_config.authorization.credentials"


_TLS = _block(
    {"ca": _PEM, "cert": _PEM, "key": replace(_PEM, is_credential=True), "server_name": _TEXT}
    | {"insecure_skip_verify": _SWITCH, "min_version": _TLS_VERSION, "max_version": _TLS_VERSION},
    or_file="ca cert key",
    rule=_tls_rule,
)
_CONNECTION: dict[str, Kind] = {
    "tls_config": _TLS,
    "proxy_url": _url(*_PORTS),
    "no_proxy": _TEXT,
    "proxy_from_environment": _SWITCH,
    "proxy_connect_header": MapOf(ListOf(_CREDENTIAL)),
}
_OAUTH2 = _block(
    {"client_id": _TEXT, "client_secret": _CREDENTIAL, "token_url": _URL, "scopes": ListOf(_TEXT)}
    | {"endpoint_params": MapOf(_CREDENTIAL), **_CONNECTION},
    "client_id",
    "token_url",
    or_file="client_secret",
    rule=_proxy_rule,
)
_AUTHORIZATION = _block(
    {
        "type": Value(values.like(r"(?is)(?!\s*basic\s*$).*", "is refused here; use basic_auth")),
        "credentials": _CREDENTIAL,
    },
    or_file="credentials",
)
_OWN_HEADERS = """
    accept-encoding authorization connection content-encoding content-length content-type host
    keep-alive proxy-authenticate proxy-authorization user-agent www-authenticate x-amz-date
    x-amz-content-sha256 x-amz-security-token x-prometheus-remote-read-version
    x-prometheus-remote-write-version x-prometheus-scrape-timeout-seconds"""
_HEADER = Block(
    {"values": ListOf(_CREDENTIAL), "secrets": ListOf(_CREDENTIAL), "files": ListOf(_FILE)}
)
_HTTP = _block(
    {
        "authorization": _AUTHORIZATION,
        "basic_auth": _block(
            {"username": _TEXT, "password": _CREDENTIAL}, or_file="username password"
        ),
        "bearer_token": _CREDENTIAL,
        "oauth2": _OAUTH2,
        "follow_redirects": _SWITCH,
        "enable_http2": _SWITCH,
        "http_headers": MapOf(_HEADER, reserved=tuple(_OWN_HEADERS.split())),
        **_CONNECTION,
    },
    or_file="bearer_token",
    excludes="authorization basic_auth bearer_token oauth2",
    rule=_proxy_rule,
)
_COMMON: dict[str, Kind] = {"send_resolved": _SWITCH, "http_config": _HTTP}

_DETAILS: Kind = MapOf(_TEMPLATE)
_RESPONDER = _block(
    _templates("id name username")
    | {"type": _templated(_one_of("team", "teams", "user", "escalation", "schedule").read)},
    "type",
    "id name username",
)
_SLACK_ACTION = _block(
    _templates("type text url style name value")
    | {"confirm": _block(_templates("text title ok_text dismiss_text"), "text")},
    "type",
    "text",
    "url name",
)
_SLACK_FIELD = _block(_templates("title value") | {"short": _SWITCH}, "title", "value")
_VICTOROPS_OWN = (
    "routing_key message_type state_message entity_display_name monitoring_tool entity_id "
    "entity_state"
)

INTEGRATIONS = {
    "discord_configs": _block(
        {**_COMMON, "webhook_url": _URL, "username": _TEXT, "avatar_url": _TEXT}
        | _templates("content title message"),
        "webhook_url",
        or_file="webhook_url",
    ),
    "email_configs": _block(
        {"send_resolved": _SWITCH, "to": _MAIL, "from": _MAIL, "hello": _TEXT}
        | {"smarthost": Value(_smarthost, port=_port), "require_tls": _SWITCH, "tls_config": _TLS}
        | {"auth_username": _TEXT, "auth_identity": _TEXT}
        | {"auth_password": _CREDENTIAL, "auth_secret": _CREDENTIAL}
        | {"headers": MapOf(_TEMPLATE), **_templates("html text")},
        "to",
        "from",
        "smarthost",
        or_file="auth_password",
        rule=_email_rule,
    ),
    "msteamsv2_configs": _block(
        {**_COMMON, "webhook_url": _URL, **_templates("title text")},
        "webhook_url",
        or_file="webhook_url",
    ),
    "opsgenie_configs": _block(
        {**_COMMON, "api_key": _CREDENTIAL, "api_url": _URL, "update_alerts": _SWITCH}
        | {"details": _DETAILS, "responders": ListOf(_RESPONDER)}
        | _templates("message description source entity actions tags note priority"),
        "api_key",
        or_file="api_key",
    ),
    "pagerduty_configs": _block(
        {**_COMMON, "routing_key": _CREDENTIAL, "service_key": _CREDENTIAL, "url": _URL}
        | {"details": _DETAILS, "links": ListOf(_block(_templates("href text")))}
        | {"images": ListOf(_block(_templates("src alt href")))}
        | _templates("client client_url description source severity class component group"),
        "routing_key service_key",
        or_file="routing_key service_key",
    ),
    "pushover_configs": _block(
        {**_COMMON, "user_key": _CREDENTIAL, "token": _CREDENTIAL, "html": _SWITCH}
        | {"retry": _DURATION, "expire": _DURATION, "ttl": _DURATION}
        | _templates("title message url url_title device sound priority"),
        "user_key",
        "token",
        or_file="user_key token",
    ),
    "slack_configs": _block(
        {**_COMMON, "api_url": _URL, "short_fields": _SWITCH, "link_names": _SWITCH}
        | {"fields": ListOf(_SLACK_FIELD), "actions": ListOf(_SLACK_ACTION)}
        | {"mrkdwn_in": ListOf(_TEXT)}
        | _templates("channel username color title title_link pretext text footer fallback")
        | _templates("callback_id icon_emoji icon_url image_url thumb_url"),
        "api_url",
        or_file="api_url",
    ),
    "telegram_configs": _block(
        {**_COMMON, "bot_token": _CREDENTIAL, "api_url": _URL, "message": _TEMPLATE}
        | {"chat_id": _whole("-?[0-9]{1,18}", "-1001234567890"), "message_thread_id": _COUNT}
        | {"parse_mode": _one_of("HTML", "Markdown", "MarkdownV2", "")}
        | {"disable_notifications": _SWITCH},
        "bot_token",
        "chat_id",
        or_file="bot_token",
    ),
    "victorops_configs": _block(
        {**_COMMON, "api_key": _CREDENTIAL, "api_url": _URL, "routing_key": _TEMPLATE}
        | {"custom_fields": MapOf(_TEMPLATE, reserved=tuple(_VICTOROPS_OWN.split()))}
        | _templates("message_type state_message entity_display_name monitoring_tool"),
        "api_key",
        "routing_key",
        or_file="api_key",
    ),
    "webex_configs": _block(
        {**_COMMON, "api_url": _URL, "room_id": _TEXT, "message": _TEMPLATE},
        "room_id",
        rule=_webex_rule,
    ),
    "webhook_configs": _block(
        {**_COMMON, "url": _URL, "max_alerts": _COUNT, "timeout": _DURATION},
        "url",
        or_file="url",
    ),
}
