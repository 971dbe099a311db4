"""Mistakes in a Go template. Alertmanager meets them only with an alert, which it then loses."""

import re
from collections.abc import Iterator

_QUOTED = r'"(?:\\.|[^"\\\n])*"|`[^`]*`|' + r"'(?:\\.|[^'\\\n])+'"
_ACTION = re.compile(
    r"\{\{(?:-\s)?(?:/\*.*?\*/|(?P<body>(?:" + _QUOTED + r"|[^\"`'{}])*?))(?:\s-)?\}\}|\{\{", re.S
)
_WORD = re.compile(_QUOTED + r"|\)[\w.]*|[\w$.]+|\S")
_OPENERS = ("if", "range", "with", "define", "block")
_WORDS = """
    if else end range with define block template break continue true false nil
    and or not eq ne lt le gt ge call html index slice js len print printf println urlquery
    toUpper toLower title trimSpace join match safeHtml reReplaceAll stringSlice date tz since
    humanizeDuration"""
_FIELDS = "Receiver Status Alerts GroupLabels CommonLabels CommonAnnotations ExternalURL"
_STOCK = {
    "__": "alertmanager alertmanagerURL subject description text_alert_list "
    "text_alert_list_markdown",
    "discord.default.": "content title message",
    "email.default.": "subject html",
    "msteams.default.": "summary title text",
    "msteamsv2.default.": "title text",
    "opsgenie.default.": "message description source",
    "pagerduty.default.": "description client clientURL instances",
    "pushover.default.": "title message url",
    "rocketchat.default.": "title alias titlelink emoji iconurl text",
    "slack.default.": "title username fallback callbackid pretext titlelink iconemoji iconurl "
    "text footer",
    "sns.default.": "subject message",
    "telegram.default.": "message",
    "victorops.default.": "state_message entity_display_name monitoring_tool",
    "webex.default.": "message",
    "wechat.default.": "message to_user to_party to_tag agent_id",
}
STOCK_TEMPLATES = frozenset(start + end for start, ends in _STOCK.items() for end in ends.split())


def template(text: str) -> str:
    actions = list(_actions(text))
    defined = {words[1][1:-1] for words in actions if words[0] in ("define", "block") and words[1:]}
    blocks: list[str] = []
    variables = {"$"}
    for words in actions:
        if words[0] == "template" and "".join(words[1:2])[1:-1] not in STOCK_TEMPLATES | defined:
            raise ValueError(
                "uses a template that Alertmanager does not come with; write its text here"
            )
        if ":" in words:
            variables.update(words[: words.index(":")])
        for word in words:
            _check_word(word, variables, at_top=set(blocks) <= {"if"})
        if words[0] in ("else", "end") and not blocks:
            raise ValueError(f"has an {{{{ {words[0]} }}}} outside any block; remove it")
        if words[0] == "end":
            blocks.pop()
        elif words[0] in _OPENERS:
            blocks.append(words[0])
        elif words[:2] == ["else", "with"]:
            blocks[-1] = "with"
    if blocks:
        raise ValueError(f"leaves a {{{{ {blocks[-1]} }}}} open; add {{{{ end }}}}")
    return text


def _actions(text: str) -> Iterator[list[str]]:
    for action in _ACTION.finditer(text):
        if action[0] == "{{":
            raise ValueError("has a {{ or a quote that is not closed; close it")
        if action["body"] is None:  # a comment
            continue
        words = _WORD.findall(action["body"])
        if not words or words.count("(") != sum(word[0] == ")" for word in words):
            raise ValueError("has a {{ }} that is empty, or whose brackets do not pair; fix it")
        yield words


def _check_word(word: str, variables: set[str], *, at_top: bool) -> None:
    name, _, fields = word.partition(".")
    if name.startswith("$") and name not in variables:
        raise ValueError(f"uses {name}, which it does not set; write such as .CommonLabels.cluster")
    if name.isidentifier() and name not in _WORDS.split():
        raise ValueError(f"calls {name}, which Alertmanager's templates lack; remove it")
    field = fields.partition(".")[0]
    if at_top and not name and field.isidentifier() and field not in _FIELDS.split():
        known = ", ".join(f".{each}" for each in _FIELDS.split())
        raise ValueError(f"reads .{field}, which a notification lacks; use one of {known}")
