"""Connections to a broker, which fail within seconds and say why."""

import atexit
import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import (
    AuthorizationError,
    KafkaError,
    KafkaTimeoutError,
    NodeNotReadyError,
    SaslAuthenticationFailedError,
    UnsupportedSaslMechanismError,
)
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from flink_isca import passwords
from flink_isca.errors import SetupError
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic

_CONNECT_MS = 5000
_COORDINATOR_SECONDS = 30.0

# The client logs each failed attempt, which Python would print for want of a handler.
logging.getLogger("kafka").addHandler(logging.NullHandler())


class BrokerOutageError(SetupError):
    """The same request may succeed later."""


def admin(topic: Topic, settings: KafkaSettings) -> contextlib.AbstractContextManager[Any]:
    return _connect(KafkaAdminClient, topic, settings)


def consumer(
    topic: Topic, settings: KafkaSettings, **options: Any
) -> contextlib.AbstractContextManager[Any]:
    """It joins no group, commits nothing, and sees only committed records."""
    usual = {
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "max_poll_records": 20_000,
        "fetch_max_wait_ms": 100,
        "retry_backoff_ms": 20,
    }
    return _connect(KafkaConsumer, topic, settings, **usual | options)


@contextlib.contextmanager
def _connect(kind: Any, topic: Topic, settings: KafkaSettings, **options: Any) -> Iterator[Any]:
    try:
        reach = client_options(topic, settings)
        client = kind(**reach | {"bootstrap_servers": _first_to_answer(reach)}, **options)
    except (KafkaError, OSError) as error:
        # A broker may hang up on a wrong password without saying so.
        login = f", the password of {settings.username!r}" if settings.uses_sasl else ""
        refused = isinstance(error, SaslAuthenticationFailedError | UnsupportedSaslMechanismError)
        raise (SetupError if refused else BrokerOutageError)(
            f"No Kafka broker answered at {topic.servers} over {settings.security} "
            f"({error}). Check the address{login} and the [kafka] "
            "settings, or start one with `flink-isca broker`."
        ) from None
    # kafka-python does not pass these options on. A reader would make a deleted topic anew, and
    # wait a tenth of a second before it first asks for partitions.
    client._manager.cluster.config |= {"allow_auto_create_topics": False, "retry_backoff_ms": 10}
    # An unfinished generator would close only once the client's thread is gone, and hang.
    closing = contextlib.ExitStack()
    closing.callback(client.close)
    atexit.register(closing.close)
    try:
        yield client
    except AuthorizationError as error:
        raise SetupError(f"The broker denied access while using {topic}: {error}") from None
    except KafkaError as error:
        failure = BrokerOutageError if error.retriable else SetupError
        raise failure(f"Kafka failed while using {topic}: {error}") from None
    finally:
        atexit.unregister(closing.close)
        closing.close()


def _first_to_answer(options: dict[str, Any]) -> str:
    """Greet all the bootstrap servers at once.

    The client would give one of them all of its time, and then raise a timeout with no cause.
    """
    cause: Exception = KafkaTimeoutError(f"no answer in {_CONNECT_MS // 1000} s")
    deadline = time.monotonic() + _CONNECT_MS / 1000
    greetings: dict[str, Any] = {}
    with (
        contextlib.closing(NetworkSelector()) as network,
        contextlib.closing(KafkaConnectionManager(network, **options)) as connections,
    ):
        while time.monotonic() < deadline:
            for node in connections.cluster.bootstrap_brokers():
                if (greeting := greetings.get(name := node.node_id)) is None:
                    with contextlib.suppress(NodeNotReadyError):  # it failed a moment ago
                        connection = connections.get_connection(name, refresh_metadata_on_err=False)
                        greetings[name] = connection.init_future
                elif greeting.succeeded():
                    host = f"[{node.host}]" if ":" in node.host else node.host
                    return f"{host}:{node.port}"
                elif greeting.failed():
                    cause = greetings.pop(name).exception
            network.poll(timeout_ms=5)
    raise cause


def patiently(request: Callable[..., Any], *arguments: Any) -> Any:
    """A broker loads a coordinator only when asked for it, and one that died is listed a while."""
    deadline = time.monotonic() + _COORDINATOR_SECONDS
    while True:
        try:
            return request(*arguments)
        except KafkaError as error:
            if not error.retriable or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def group_offsets(admin: Any, group: str) -> dict[TopicPartition, OffsetAndMetadata]:
    return patiently(admin.list_group_offsets, group)[group]


def client_options(topic: Topic, settings: KafkaSettings) -> dict[str, Any]:
    """The keywords with which any kafka-python client reaches the topic's broker."""
    options = {
        "bootstrap_servers": topic.servers.split(","),
        "bootstrap_timeout_ms": _CONNECT_MS,
        "security_protocol": settings.security,
        "ssl_cafile": settings.ca_file,
        "ssl_certfile": settings.identity_file,
    }
    # Those of Kafka's own properties without which the job could connect, and its command not.
    properties = settings.properties
    if "client.id" in properties:
        options["client_id"] = properties["client.id"]
    if properties.get("ssl.endpoint.identification.algorithm") == "":
        options["ssl_check_hostname"] = False
    if "ssl.key.password" in properties:
        options["ssl_password"] = _provided(properties["ssl.key.password"])
    if settings.uses_sasl:
        options["sasl_mechanism"] = settings.mechanism
        options["sasl_plain_username"] = settings.username
        options["sasl_plain_password"] = password(settings)
    return options


def _provided(reference: str) -> str:
    """What Kafka's config providers make of `${env:NAME}` or `${dir:/folder:file}`."""
    provider, _, name = reference.removeprefix("${").removesuffix("}").partition(":")
    file = "/".join(name.rsplit(":", 1)) if provider == "dir" else None
    return password(KafkaSettings(password_env=name, password_file=file))


def password(settings: KafkaSettings) -> str:
    return passwords.password(settings, "kafka")
