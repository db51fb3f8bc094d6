"""A real Apache Kafka of one node, on loopback."""

import base64
import contextlib
import os
import socket
import subprocess
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from flink_isca.errors import SetupError
from flink_isca.files.disk import OWNER_ONLY
from flink_isca.java.jars import jars
from flink_isca.java.process import LOOPBACK, ProcessLog, free_port, jvm

_START_SECONDS = 90
_JVM_OPTIONS = ("-Xmx512m", "-XX:+UseSerialGC", "-Dlog4j2.level=WARN")


@dataclass(frozen=True)
class Broker:
    servers: str
    process: subprocess.Popen[bytes]
    log: Path


@contextlib.contextmanager
def local_broker(
    data: Path, port: int, properties: Mapping[str, str] | None = None
) -> Iterator[Broker]:
    """Serve the topics in `data` until the block ends. `properties` are Kafka's own."""
    data.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(FileLock(data / "broker.lock", blocking=False))
            socket.create_server((LOOPBACK, port)).close()
        except Timeout:
            raise SetupError(f"Another broker is using {data}. Choose another --data.") from None
        except OSError as error:
            raise SetupError(f"Cannot listen on port {port}: {error.strerror}.") from None
        config, log = data / "server.properties", data / "broker.log"
        chosen = _properties(data.resolve() / "topics", port) | dict(properties or {})
        config.write_text("".join(f"{name}={value}\n" for name, value in chosen.items()))
        java = [*_JVM_OPTIONS, "-cp", os.pathsep.join(map(str, jars("broker")))]
        if not (data / "topics" / "meta.properties").exists():
            cluster = base64.b32encode(uuid.uuid4().bytes).decode()[:21] + "A"
            tool = ["kafka.tools.StorageTool", "format", "-t", cluster, "-c", str(config)]
            with jvm([*java, *tool], ProcessLog(log)) as formatting:
                if formatting.wait():
                    raise SetupError(f"Kafka could not prepare {data}. See {log}.")
        process = stack.enter_context(jvm([*java, "kafka.Kafka", str(config)], ProcessLog(log)))
        _await_port(process, port, log)
        yield Broker(f"{LOOPBACK}:{port}", process, log)


def _properties(topics: Path, port: int) -> dict[str, str]:
    controller = f"{LOOPBACK}:{free_port()}"
    return {
        "process.roles": "broker,controller",
        "node.id": "1",
        # A fixed quorum is not written to disk, so the controller may take any port at each start.
        "controller.quorum.voters": f"1@{controller}",
        "controller.listener.names": "CONTROLLER",
        "listeners": f"CLIENT://{LOOPBACK}:{port},CONTROLLER://{controller}",
        "listener.security.protocol.map": "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "CLIENT",
        "log.dirs": str(topics).encode("unicode_escape").decode().replace("\\x", "\\u00"),
        "offsets.topic.replication.factor": "1",
        "offsets.topic.num.partitions": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        "transaction.state.log.num.partitions": "1",
        "group.initial.rebalance.delay.ms": "0",
        "log.cleaner.dedupe.buffer.size": str(16 << 20),
        # By default Kafka deletes a week-old record time, which a replayed sample often has.
        "log.retention.ms": "-1",
    }


def _await_port(process: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((LOOPBACK, port)):
            return
        time.sleep(0.1)
    raise SetupError(f"Kafka did not start. See {log}.")
