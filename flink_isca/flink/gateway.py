"""The JVM of an embedded job, which PyFlink talks to."""

import contextlib
import importlib
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from py4j.java_gateway import CallbackServerParameters, GatewayParameters, JavaGateway
from pyflink import java_gateway, pyflink_gateway_server

from flink_isca.errors import SetupError
from flink_isca.flink.fork_server import WORKER_ENVIRONMENT
from flink_isca.java.class_archive import ClassArchive
from flink_isca.java.process import LOOPBACK, ProcessLog, jvm
from flink_isca.java.reflection import private_field

_NETTY = "org.apache.beam.vendor.grpc.v1p60p1.io.netty"  # under Beam's gRPC
_WRITE_BYTES = 2 << 20
_JVM_OPTIONS = (
    *("-Xms832m", "-Xmx1g", "-Xmn576m", "-XX:MaxDirectMemorySize=1g"),
    *("-XX:+UseSerialGC", "-XX:+UseTransparentHugePages"),
    "-XX:+ExitOnOutOfMemoryError",  # in one of Beam's threads, that would only hang the job
    "-XX:-UsePerfData",  # or a killed JVM leaves a file behind
    "-XX:MetaspaceSize=256m",  # or loading classes sets off full collections
    # The optimising compiler shares its cores with the job, so it gets only the hottest code.
    *("-XX:Tier4InvocationThreshold=30000", "-XX:Tier4MinInvocationThreshold=3000"),
    *("-XX:Tier4CompileThreshold=80000", "-XX:Tier4BackEdgeThreshold=120000"),
    *("-XX:MaxInlineLevel=6", "-XX:FreqInlineSize=100", "-XX:InlineSmallCode=700"),
    f"-D{_NETTY}.allocator.maxOrder=11",  # so that the buffers of large messages are pooled too
    f"-D{_NETTY}.leakDetection.level=disabled",
)


@contextlib.contextmanager
def own_gateway(
    log: ProcessLog,
    chosen: Mapping[str, str],
    jvm_options: Sequence[str] = (),
    jars: Sequence[Path] = (),
) -> Iterator[Callable[[], None]]:
    """Start the JVM, for which PyFlink's `get_gateway` then waits. Yields what keeps its classes.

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
            # Otherwise a local job would run its Python functions inside this process.
            os.environ["_python_worker_execution_mode"] = "process"  # noqa: SIM112

            def connect() -> JavaGateway:
                while not port_file.exists():
                    if process.poll() is not None:
                        last_words = " ".join(log.recent.split())[-500:]
                        raise SetupError(f"Flink did not start: {last_words}")
                    time.sleep(0.01)
                port = int.from_bytes(port_file.read_bytes()[:4])
                gateway = JavaGateway(
                    gateway_parameters=GatewayParameters(port=port, auto_convert=True),
                    callback_server_parameters=CallbackServerParameters(
                        port=0, daemonize=True, daemonize_connections=True
                    ),
                )
                _confine_to_loopback(gateway.jvm)
                _write_whole_messages(gateway.jvm)
                _spare_the_last_collection(gateway.jvm)
                return gateway

            java_gateway.launch_gateway = connect
            _import_without_beam()
            try:
                yield lambda: archive.keep(java_gateway.get_gateway())
            finally:
                process.kill()  # In order it would take half a second, and save nothing.
                with java_gateway._lock:
                    if java_gateway._gateway:
                        java_gateway._gateway.shutdown()
                    java_gateway._gateway = None


def _confine_to_loopback(java: Any) -> None:
    """Make loopback the JVM's "any address".

    Beam's servers, through which workers reach state, listen on that and have no setting for it.
    """
    kind = java.java.net.InetAddress
    addresses = private_field(kind._java_lang_class, "impl").get(None)
    private_field(addresses.getClass(), "anyLocalAddress").set(addresses, kind.getByName(LOOPBACK))


def _write_whole_messages(java: Any) -> None:
    """Netty writes 64 KB at a time, and each write wakes a worker. Beam has no setting for that."""
    marks = getattr(java, f"{_NETTY}.channel.WriteBufferWaterMark").DEFAULT
    for name, size in ("high", _WRITE_BYTES), ("low", _WRITE_BYTES // 2):
        private_field(marks.getClass(), name).setInt(marks, size)


def _spare_the_last_collection(java: Any) -> None:
    """PyFlink collects the whole heap as a job ends, for the sake of later jobs. None follows."""
    cleaner = java.org.apache.flink.streaming.api.utils.ClassLeakCleaner._java_lang_class
    private_field(cleaner, "leakedClassesCleanedUp").setBoolean(None, True)


def _import_without_beam() -> None:
    """Building a graph imports this, and it would spend 0.3 s on Beam, which only workers need."""
    if "apache_beam" not in sys.modules:
        sys.modules["apache_beam"] = None  # type: ignore[assignment]
        importlib.import_module("pyflink.fn_execution")
        del sys.modules["apache_beam"]
