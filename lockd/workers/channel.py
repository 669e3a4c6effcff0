"""Sending to one apprise URL, and saying why that failed without quoting the URL's secrets."""

import logging
import re
from base64 import b64encode
from typing import Any, NamedTuple
from urllib.parse import unquote

import apprise

from lockd.rules.errors import Invalid
from lockd.rules.text.secrets import MASK, spellings

# apprise gives the cause of a failure only in its log. That can quote a secret, so it must not reach ours.
_apprise_log = logging.getLogger("apprise")
_apprise_log.propagate = False
_apprise_log.addHandler(logging.NullHandler())
_apprise_log.setLevel(logging.DEBUG)

# These take the alert as it is, and their URLs have a real host where another service's may have a token.
_PLAIN_SERVICES = re.compile(r"(mailto|json|xml|form)s?")
_PUBLIC_SETTING = re.compile(r"(?i)(?<=[?&])(to|cc|bcc|from|reply|name|smtp|mode|verify|format|[rc]to)=[^&]*")
_EXCEPTION = "Socket Exception: "
# apprise logs this only if the server took the mail for the other recipients.
_SOME_REFUSED = re.compile(r"SMTP recipient \S+ was refused")
# An object's address differs on each try, and a request's path may be a token.
_NOISE = re.compile(r"<[\w.]+ object at 0x\w+>[:,]? ?|Max retries exceeded with url: \S+ ")
# A shorter secret is masked only as a whole word, or it would garble the cause.
_DISTINCTIVE_CHARACTERS = 6
_SHORTEST_TOKEN = 3


class Delivery(NamedTuple):
    has_arrived: bool
    # Why it did not arrive, or whom it did not reach.
    trouble: str | None = None


class Channel:
    def __init__(self, scheme: str, url: str) -> None:
        # A redirect makes a GET of the POST, so a sign-in page would pass for a delivery.
        asset = apprise.AppriseAsset(async_mode=False, app_id="lockd", app_desc="lockd", http_redirects=False)
        self._apprise = apprise.Apprise(asset=asset)
        if not self._apprise.add(url):
            hint = " For a webhook, write json:// or jsons://" if scheme in ("http", "https") else ""
            raise Invalid(f"apprise cannot use the --alert URL {scheme}://...{hint}")
        service = self._apprise[0]
        if len(service) > 1:
            raise Invalid(f"the --alert URL {scheme}://... has several targets. Give each its own --alert")
        self.is_chat = not _PLAIN_SERVICES.fullmatch(scheme)
        self.takes_files = bool(service.attachment_support)
        self._secrets = _secrets(
            url, service, public=() if self.is_chat else (service.host, str(service.port))
        )

    def send(self, **message: Any) -> Delivery:
        result = self._apprise.notify(
            **message, body_format=apprise.NotifyFormat.TEXT, log_level=logging.DEBUG
        )
        if result:
            return Delivery(True)
        said = [
            entry.message.removeprefix(_EXCEPTION).rstrip(".")
            for entry in result.logs()
            if entry.level in ("WARNING", "ERROR") or entry.message.startswith(_EXCEPTION)
        ]
        # Another try would repeat the mail to those who have it.
        refusals = list(filter(_SOME_REFUSED.match, said))
        cause = self._secrets.sub(MASK, _NOISE.sub("", ". ".join(dict.fromkeys(refusals or said))))
        return Delivery(bool(refusals), cause or "the receiver gave no reason")


def _secrets(url: str, service: Any, public: tuple[str, ...]) -> re.Pattern[str]:
    """Each service keeps its token in another part of the URL, so all but the known parts are secret."""
    rest = _PUBLIC_SETTING.sub("", url.partition("://")[2])
    parts = re.split(r"[?&][^=&]*=|[/:@?&]", rest)
    words = {part for part in parts if len(part) >= _SHORTEST_TOKEN and part not in public}
    words |= {*map(unquote, words), unquote(service.password or "")}
    words |= {spelt for word in words for spelt in spellings(word)}
    if service.password:
        # As SMTP and HTTP send a login, which a server may repeat in its refusal.
        user, password = unquote(service.user or ""), unquote(service.password)
        logins = (password, f"\0{user}\0{password}", f"{user}:{password}")
        words |= {b64encode(each.encode(errors="replace")).decode() for each in logins}
    patterns = [
        re.escape(word) if len(word) >= _DISTINCTIVE_CHARACTERS else rf"(?<!\w){re.escape(word)}(?!\w)"
        for word in sorted(filter(None, words), key=len, reverse=True)
    ]
    # With no secret, it must match nothing.
    return re.compile("|".join([*patterns, "(?!)"]), re.IGNORECASE)
