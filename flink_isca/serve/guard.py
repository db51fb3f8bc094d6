"""Who may read the page: this machine, or else whoever has the token. Never another site."""

import base64
import contextlib
import hmac
import ipaddress
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'unsafe-inline'; img-src data: blob:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="flink-isca: the token is the password"'}


def is_loopback(host: str) -> bool:
    """No other name counts, since its owner can point it anywhere."""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


class Guard:
    """A browser sends the token as a password, which it keeps for this origin alone.

    A cookie would go to every port of the host, and a token in the address into every copied link.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        answer = self._refusal(Headers(scope=scope), scope["path"]) or self._app
        await answer(scope, receive, send_guarded)

    def _refusal(self, headers: Headers, path: str) -> Response | None:
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if is_foreign and (path, headers.get("sec-fetch-dest")) != ("/", "document"):
            return PlainTextResponse("Another site may link to this page, but not read it.", 403)
        if self._token is None:
            # A site that points its own name at this machine would count as the page's origin.
            host = re.sub(r":\d*$", "", headers.get("host", "")).strip("[]")
            if is_loopback(host):
                return None
            text = "Without a token, this page answers only as localhost or a loopback address."
            return PlainTextResponse(text, 403)
        if hmac.compare_digest(_offered(headers), self._token.encode()):
            return None
        text = "Give the token as the password, with any user name, or as a bearer token."
        return PlainTextResponse(text, 401, _CHALLENGE)


def _offered(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
