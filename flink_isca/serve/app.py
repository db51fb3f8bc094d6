"""The routes of the live page and of its API. All of them only read."""

import hashlib
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from flink_isca.analysis.report import page, views
from flink_isca.analysis.report.status import STATUSES
from flink_isca.model.summary import Summary
from flink_isca.serve.follower import Follower
from flink_isca.serve.pulse import Pulse

_MOST_ALERTS = 10_000  # in one answer, unless `limit` asks for more


class _AnyText(PathConvertor):
    regex = "(?s:.*)"  # a key may hold a line break


register_url_convertor("text", _AnyText())


class Site:
    def __init__(self, follower: Follower, pulse: Pulse, title: str) -> None:
        self._follower, self._pulse, self._title = follower, pulse, title
        self._scripts = {name: source.encode() for name, source in page.scripts().items()}

    def app(self) -> Starlette:
        routes = {
            "/": self._page,
            "/view": self._view,
            "/scripts/{name}": self._script,
            "/api/status": self._status,
            "/api/keys": self._keys,
            "/api/keys/{key:text}": self._key,
            "/api/alerts": self._alerts,
            "/api/entities/{id:text}": self._entity,
        }
        return Starlette(
            routes=[Route(path, endpoint) for path, endpoint in routes.items()],
            exception_handlers={HTTPException: _error},
        )

    def warm_up(self) -> None:
        """The first view of a key loads templates and compiled code, which takes a second."""
        follower = self._follower
        while not follower.over.wait(0.2):
            if (rows := follower.store.rows(most=1)) and (
                detail := follower.store.detail(rows[0].key)
            ):
                views.overview(follower.store)
                views.key(detail)
                return

    def _home(self) -> str:
        """A job without `--key` has only the key `all`, and so nothing to choose from."""
        store = self._follower.store
        if (detail := store.detail("all")) and sum(store.counts().values()) == 1:
            return views.key(detail, is_live=True)
        return views.overview(store)

    def _page(self, _: Request) -> Response:
        return HTMLResponse(page.live_page(self._title, self._home()))

    def _view(self, request: Request) -> Response:
        """The query is the fragment of the page's address."""
        store, place = self._follower.store, request.query_params
        if not place:
            return HTMLResponse(self._home())
        if "key" in place:
            if detail := store.detail(place["key"]):
                return HTMLResponse(views.key(detail, is_live=True))
            return HTMLResponse(views.render("no_key.html", key=place["key"]))
        if "entity" in place:
            return HTMLResponse(views.entity(store, place["entity"]))
        skip = _count(request, "skip", 0)
        if place.get("show") == "alerts":
            return HTMLResponse(views.alerts(store, skip))
        return HTMLResponse(
            views.overview(store, place.get("q", ""), place.get("status", ""), skip)
        )

    def _script(self, request: Request) -> Response:
        if (source := self._scripts.get(request.path_params["name"])) is None:
            raise HTTPException(404)
        headers = {"Cache-Control": "no-cache", "ETag": f'"{hashlib.sha256(source).hexdigest()}"'}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return Response(source, headers=headers, media_type="text/javascript")

    def _status(self, _: Request) -> Response:
        return _json(self._pulse.liveness())

    def _keys(self, request: Request) -> Response:
        text, status = request.query_params.get("q", ""), _choice(request, "status", STATUSES)
        span = _count(request, "skip", 0), _count(request, "limit", -1)
        return _json(self._follower.store.rows(text, status or "", *span))

    def _key(self, request: Request) -> Response:
        key = request.path_params["key"]
        if not (detail := self._follower.store.detail(key)):
            raise HTTPException(404, f"There is no key {key!r}. /api/keys lists them.")
        # As `consume --json` does, so that every `center` is a list of numbers.
        is_packed = detail.message.startswith(b'{"packed"')
        message = Summary.from_json(detail.message).to_json() if is_packed else detail.message
        return Response(message, media_type="application/json")

    def _alerts(self, request: Request) -> Response:
        state = _choice(request, "state", ("raised", "resolved"))
        episodes = self._follower.store.alerts(
            request.query_params.get("key"),
            None if state is None else state == "resolved",
            _count(request, "skip", 0),
            _count(request, "limit", _MOST_ALERTS),
        )
        return _json([episode.to_api() for episode in episodes])

    def _entity(self, request: Request) -> Response:
        name, key = request.path_params["id"], request.query_params.get("key")
        records = self._follower.store.entities(name)
        if not (record := next((each for each in records if key in (None, each.key)), None)):
            raise HTTPException(404, f"There is no entity {name!r}.")
        return _json(msgspec.structs.asdict(record) | {"keys": [each.key for each in records]})


def _count(request: Request, name: str, default: int) -> int:
    if (given := request.query_params.get(name)) is None:
        return default
    if not (given.isascii() and given.isdigit() and len(given) < 18):
        raise HTTPException(400, f"Expected a whole number for {name}, got {given[:40]!r}.")
    return int(given)


def _choice(request: Request, name: str, choices: tuple[str, ...]) -> str | None:
    if (given := request.query_params.get(name)) not in (None, *choices):
        raise HTTPException(400, f"Expected one of {', '.join(choices)} for {name}, got {given!r}.")
    return given


def _json(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def _error(_: Request, error: Any) -> Response:
    return _json({"error": error.detail}, error.status_code, error.headers)
