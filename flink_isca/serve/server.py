"""Listen, and serve the live page for as long as a block lasts."""

import contextlib
import socket
import threading
from collections.abc import Iterator

from flink_isca.consumer import Consumer
from flink_isca.errors import SettingsError, SetupError
from flink_isca.extras import require
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.serve.follower import Follower
from flink_isca.serve.pulse import Pulse

TOKEN_VARIABLE = "FLINK_ISCA_TOKEN"
_SHORTEST_TOKEN = 16
_FIRST_READING_SECONDS = 2.0


@contextlib.contextmanager
def serving(
    consumer: Consumer,
    kafka: KafkaSettings,
    title: str,
    host: str = "127.0.0.1",
    port: int = 0,
    token: str | None = None,
) -> Iterator[str]:
    """Yields the page's address. The port 0 is any free one."""
    uvicorn = require("uvicorn", "report")
    for library in ("starlette", "jinja2"):
        require(library, "report")
    from flink_isca.serve.app import Site
    from flink_isca.serve.guard import Guard, is_loopback

    _check_token(token, None if is_loopback(host) else host)
    with _listener(host, port) as listener, Follower(consumer) as follower:
        follower.spawn((pulse := Pulse(follower, kafka)).watch)
        follower.spawn((site := Site(follower, pulse, title)).warm_up)
        app = Guard(site.app(), token)
        options = {"lifespan": "off", "ws": "none", "log_level": "error", "server_header": False}
        server = uvicorn.Server(uvicorn.Config(app, timeout_graceful_shutdown=2, **options))
        # A small output is then whole in the very first answer.
        follower.wait_to_catch_up(_FIRST_READING_SECONDS)
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        try:
            name = f"[{host}]" if ":" in host else host
            yield f"http://{name}:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


def _check_token(token: str | None, open_host: str | None) -> None:
    advice = (
        f"Put one in {TOKEN_VARIABLE}, or in a file for --token-file. "
        "`openssl rand -hex 24` makes one."
    )
    if token is None and open_host is not None:
        raise SettingsError(
            f"Other machines can reach --host {open_host!r}, so it needs a token. {advice}"
        )
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise SettingsError(
            f"Expected a token of at least {_SHORTEST_TOKEN} characters, got {len(token)}. {advice}"
        )


def _listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise SetupError(
            f"Cannot listen: {error.strerror}. Choose another --host or --port."
        ) from None
