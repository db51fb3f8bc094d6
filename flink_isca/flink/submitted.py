"""What this process can learn of a cluster that started it."""

import logging
from pathlib import Path
from typing import Any

from pyflink.common import JobClient
from pyflink.datastream import StreamExecutionEnvironment
from pyflink.java_gateway import get_gateway
from pyflink.util.java_utils import get_j_env_configuration

from flink_isca.java.jars import jars
from flink_isca.java.process import is_submitted
from flink_isca.java.reflection import private_field

_CONNECTOR = "org/apache/flink/streaming/connectors/kafka/table/KafkaDynamicTableFactory.class"
_ZSTD = "com/github/luben/zstd/Zstd.class"

log = logging.getLogger(__name__)


def is_application() -> bool:
    """Whether a JobManager started it. No person then sees it fail, or starts it again."""
    return is_submitted() and _executors().getClass().getSimpleName().startswith("Embedded")


def is_recovered() -> bool:
    """Whether Flink has the job already. A JobManager that takes over runs the command again."""
    if not is_application():
        return False
    lists = "submittedJobIds", "suspendedJobIds", "terminalJobIds"  # of Flink 2.2, and two of 2.3
    known = {str(job) for name in lists for job in _private(_executors(), name) or ()}
    return option("$internal.pipeline.job-id") in known


def rejoin() -> JobClient:
    """Let Flink go on with the job that it recovered, from its own plan and checkpoint.

    It takes any job that is executed now for that one, and does not look at its graph. Flink 2.3
    waits for this, and compares the names.
    """
    log.info("Flink has recovered the job, which goes on with the settings that it had.")
    environment = StreamExecutionEnvironment.get_execution_environment()
    java = environment._j_stream_execution_environment
    java.fromSequence(0, 0).print()
    ids = _private(java, "jobIdManager")
    return environment.execute_async(_private(ids, "firstJobName") if ids else "recovered")


def option(name: str) -> str | None:
    return get_j_env_configuration(_environment()).toMap().get(name)


def missing_jars() -> list[Path]:
    """What a job that uses Kafka has to bring along."""
    loader = get_gateway().jvm.Thread.currentThread().getContextClassLoader()
    if loader.getResource(_CONNECTOR) is None:
        return jars("connector")
    if loader.getResource(_ZSTD) is None:  # a connector in `lib` does not see the job's own jars
        log.warning(
            "Flink's lib has the Kafka connector but no zstd-jni, so a record compressed with zstd "
            "would stop the job. Add both with: FLINK_ISCA_JARS=$FLINK_HOME/lib flink-isca prepare"
        )
    return []


def _environment() -> Any:
    return StreamExecutionEnvironment.get_execution_environment()._j_stream_execution_environment


def _executors() -> Any:
    return _private(_environment(), "executorServiceLoader")


def _private(owner: Any, name: str) -> Any:
    """A Java object's field, or None if it has no such. Flink has no API that tells of recovery."""
    field = private_field(owner.getClass(), name)
    return field and field.get(owner)
