"""Keep the ports through which Python workers reach state on a TaskManager's loopback.

They ask for no password. Beam chooses a loopback address for each, but then binds only its port, on
all interfaces, and has no setting for that. So the job brings a copy of that one class in which the
whole address is bound, and puts it ahead of Flink's own jar.
"""

import contextlib
import logging
import zipfile
from pathlib import Path

from py4j.java_gateway import get_field, set_field
from pyflink.common import Configuration
from pyflink.java_gateway import get_gateway

from flink_isca.flink import submitted

log = logging.getLogger(__name__)

_CLASS = "org/apache/beam/sdk/fn/server/ServerFactory$InetSocketAddressServerFactory.class"
_JARS = "pipeline.jars"


def confining_options(scratch: Path, chosen_jars: str | None) -> dict[str, str]:
    """The jar in `scratch` must last until the job is submitted."""
    if get_gateway().jvm.ClassLoader.getSystemResource(_CLASS):
        log.warning(
            "Flink's lib has the flink-python jar, so the job cannot confine its workers' ports, "
            "and anyone who reaches a TaskManager can read state. Keep that jar only in opt."
        )
        return {}
    with zipfile.ZipFile(jar := scratch / "flink-isca-loopback.jar", "w") as archive:
        archive.writestr(_CLASS, _binding_the_address())
    others = Configuration.parse_list_value(chosen_jars or submitted.option(_JARS))
    return {_JARS: str([jar.as_uri(), *others])}


def _binding_the_address() -> bytes:
    """Beam's class, with `forAddress(address)` in place of `forPort(address.getPort())`."""
    java = get_gateway().jvm
    asm = java.org.apache.flink.shaded.asm9.org.objectweb.asm
    loader = java.Thread.currentThread().getContextClassLoader()
    with contextlib.closing(loader.getResourceAsStream(_CLASS)) as original:
        asm.ClassReader(original.readAllBytes()).accept(parsed := asm.tree.ClassNode(), 0)
    methods = get_field(parsed, "methods")
    (method,) = (each for each in methods if get_field(each, "name") == "createServer")
    code = get_field(method, "instructions")
    calls = (step for step in code.toArray() if step.getOpcode() == asm.Opcodes.INVOKESTATIC)
    (call,) = (each for each in calls if get_field(each, "name") == "forPort")
    code.remove(call.getPrevious())
    set_field(call, "name", "forAddress")
    set_field(call, "desc", get_field(call, "desc").replace("(I)", "(Ljava/net/SocketAddress;)"))
    parsed.accept(writer := asm.ClassWriter(0))
    return bytes(writer.toByteArray())
