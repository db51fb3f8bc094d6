"""Post an alert to a webhook. Its URL is a secret, so no message or exception holds any of it."""

import contextlib
import html
import http.client
from typing import Any, NamedTuple

import msgspec
import requests
import urllib3

from flink_isca.alerts import AlertRecord
from flink_isca.errors import SettingsError

_TIMEOUT_SECONDS = 15
# Slack would otherwise find markup, mentions and links in a key or a label.
_AS_TEXT = {"mrkdwn": False, "parse": "none", "link_names": False, "unfurl_links": False}
_CAUSES = {
    requests.Timeout: f"no answer in {_TIMEOUT_SECONDS} s",
    requests.exceptions.SSLError: "TLS failed. Name a private authority in REQUESTS_CA_BUNDLE",
    requests.exceptions.ProxyError: "the proxy failed",
    requests.ConnectionError: "no connection",
}


class Refusal(NamedTuple):
    cause: str
    wait: float = 0.0  # the seconds that the server asked for


class Webhook:
    def __init__(self, url: str) -> None:
        self._url, self._session, is_usable = url.strip(), requests.Session(), False
        with contextlib.suppress(requests.RequestException, ValueError):
            prepared = requests.Request("POST", self._url).prepare()
            is_usable = str(prepared.url).startswith(("http://", "https://"))
        if not is_usable:
            raise SettingsError("--webhook must be a URL that begins with https:// or http://")

    def post(self, alert: AlertRecord) -> Refusal | None:
        try:
            # To follow a redirect is to turn the POST into a GET, and lose the alert.
            answer = self._session.post(
                self._url,
                json=payload(alert),
                timeout=_TIMEOUT_SECONDS,
                allow_redirects=False,
                stream=True,  # the body is never read: it may be endless, or repeat the URL
            )
        except Exception as error:  # Any of them may quote the URL.
            known = (cause for kind, cause in _CAUSES.items() if isinstance(error, kind))
            return Refusal(next(known, type(error).__name__))
        with answer:
            if 200 <= (status := answer.status_code) < 300:
                return None
            cause, wait = f"{status} {http.client.responses.get(status, '')}".strip(), 0.0
            with contextlib.suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
                wait = urllib3.Retry().parse_retry_after(answer.headers.get("Retry-After", "0"))
            return Refusal(cause, wait)


def payload(alert: AlertRecord) -> dict[str, Any]:
    """The record, with `text` escaped as Slack asks. `plain_text` is the record's own."""
    texts = {"text": html.escape(alert.text, quote=False), "plain_text": alert.text}
    return msgspec.to_builtins(alert) | texts | _AS_TEXT
