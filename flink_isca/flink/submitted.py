"""What this process can learn of a cluster that started it."""

import logging
import os
from pathlib import Path

from pyflink.datastream import StreamExecutionEnvironment
from pyflink.java_gateway import get_gateway
from pyflink.util.java_utils import get_j_env_configuration

from flink_isca.java.jars import jars

_CONNECTOR = "org/apache/flink/streaming/connectors/kafka/table/KafkaDynamicTableFactory.class"
_ZSTD = "com/github/luben/zstd/Zstd.class"

log = logging.getLogger(__name__)


def is_submitted() -> bool:
    """Whether `flink run` or an application cluster started this process."""
    return "PYFLINK_GATEWAY_PORT" in os.environ


def option(name: str) -> str | None:
    environment = StreamExecutionEnvironment.get_execution_environment()
    return get_j_env_configuration(environment._j_stream_execution_environment).toMap().get(name)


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
