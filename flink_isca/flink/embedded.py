"""A Flink of one JVM inside this command, on loopback, with real Python workers."""

import contextlib
import logging
import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pyflink import java_gateway, pyflink_gateway_server

from flink_isca.errors import SetupError
from flink_isca.flink.fork_server import WORKER_ENVIRONMENT
from flink_isca.java.class_archive import ClassArchive
from flink_isca.java.process import LOOPBACK, ProcessLog, free_port, jvm

_JVM_OPTIONS = (
    *("-Xms832m", "-Xmx1g", "-Xmn576m", "-XX:MaxDirectMemorySize=1g"),
    *("-XX:+UseSerialGC", "-XX:+UseTransparentHugePages"),
    "-XX:+ExitOnOutOfMemoryError",  # in one of Beam's threads, that would only hang the job
    # The optimising compiler shares its cores with the job, so it gets only the hottest code.
    *("-XX:Tier4InvocationThreshold=30000", "-XX:Tier4MinInvocationThreshold=3000"),
    *("-XX:Tier4CompileThreshold=80000", "-XX:Tier4BackEdgeThreshold=120000"),
)
_NETWORK = 128 << 20  # bytes
_BUFFER_SIZES = [1 << power for power in range(20, 11, -1)]  # down to the least that Flink takes


@contextlib.contextmanager
def embedded_flink(
    log: ProcessLog,
    chosen: Mapping[str, str],
    parallelism: int = 1,
    jvm_options: Sequence[str] = (),
    jars: Sequence[Path] = (),
) -> Iterator[dict[str, str]]:
    """Start the JVM that PyFlink will talk to. Yields the options of a cluster inside it.

    PyFlink would start one itself, but writing to this process's stdout and free to outlive it.
    """
    # If the JVM dies, Py4J logs a traceback for each of its objects, to a handler of its own making
    # unless there is one.
    logging.getLogger().addHandler(logging.NullHandler())
    with tempfile.TemporaryDirectory(prefix="flink-isca-") as scratch:
        port_file = Path(scratch, "port")
        environment = dict(os.environ, _PYFLINK_CONN_INFO_PATH=str(port_file))
        environment |= WORKER_ENVIRONMENT
        pyflink_gateway_server.prepare_environment_variables(environment)
        arguments = [
            *_JVM_OPTIONS,
            *jvm_options,
            "-XX:+IgnoreUnrecognizedVMOptions",
            "--add-opens=jdk.proxy2/jdk.proxy2=ALL-UNNAMED",
            "--add-opens=java.management/com.sun.jmx.mbeanserver=ALL-UNNAMED",  # for the archive
            *pyflink_gateway_server.get_jvm_opts(environment),
            f"-Djava.io.tmpdir={scratch}",
            f"-Dlog4j2.level={chosen.get('env.log.level', 'WARN')}",
            *chosen.get("env.java.opts.all", "").split(),
        ]
        flink = pyflink_gateway_server.construct_flink_classpath(environment)
        classpath = os.pathsep.join([flink, *map(str, jars)])
        program = ["-cp", classpath, "org.apache.flink.client.python.PythonGatewayServer"]
        archive = ClassArchive(classpath, jvm_options)
        with jvm([*arguments, *archive.options, *program], log, environment) as process:
            while not port_file.exists():
                if process.poll() is not None:
                    raise SetupError(f"Flink did not start. See {log.path}.")
                time.sleep(0.01)
            os.environ["PYFLINK_GATEWAY_PORT"] = str(int.from_bytes(port_file.read_bytes()[:4]))
            # Otherwise a local job would run its Python functions inside this process.
            os.environ["_python_worker_execution_mode"] = "process"  # noqa: SIM112
            gateway = java_gateway.get_gateway()  # at once, or the JVM takes this process for dead
            try:
                _confine_to_loopback(gateway.jvm)
                yield _cluster_options(parallelism) | network_options(parallelism)
                archive.keep(gateway)
            finally:
                gateway.shutdown()
                del os.environ["PYFLINK_GATEWAY_PORT"]
                java_gateway._gateway = None


def _confine_to_loopback(java: Any) -> None:
    """Make loopback the JVM's "any address".

    Beam's servers, through which workers reach state, listen on that and have no setting for it.
    """
    holder = java.Class.forName("java.net.InetAddress").getDeclaredField("impl")
    holder.setAccessible(True)
    addresses = holder.get(None)
    wildcard = addresses.getClass().getDeclaredField("anyLocalAddress")
    wildcard.setAccessible(True)
    wildcard.set(addresses, java.java.net.InetAddress.getByName(LOOPBACK))


def _cluster_options(parallelism: int) -> dict[str, str]:
    hosts = ("rest.bind-address", "rest.address", "jobmanager.bind-host", "taskmanager.bind-host")
    return dict.fromkeys(hosts, LOOPBACK) | {
        "rest.bind-port": str(free_port()),
        "parallelism.default": str(parallelism),
        "web.submit.enable": "false",
        "metrics.fetcher.update-interval": "900ms",
        "taskmanager.memory.managed.size": "256m",
        # Python workers take none of it: their share would be a limit that nothing enforces.
        "python.fn-execution.memory.managed": "false",
        "heartbeat.timeout": "5min",  # the parts of one JVM cannot lose each other
        # The command tells an outage from a fault that repeats, which a count cannot.
        "restart-strategy.exponential-delay.attempts-before-reset-backoff": str(2**31 - 1),
    }


def network_options(parallelism: int) -> dict[str, str]:
    """Buffers as large as their number allows.

    One that takes a whole bundle lets a stage go on while the next ends one. But each of the two
    shuffles needs one for every pair of subtasks, and as many again keep them flowing.
    """
    buffers = 2 * (2 * parallelism**2 + 6 * parallelism + 1)
    size = next((size for size in _BUFFER_SIZES if buffers * size <= _NETWORK), _BUFFER_SIZES[-1])
    memory = str(max(_NETWORK, buffers * size))
    return {
        "taskmanager.memory.segment-size": str(size),
        "taskmanager.memory.network.min": memory,
        "taskmanager.memory.network.max": memory,
    }
