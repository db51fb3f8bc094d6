"""What this process can learn of a cluster that started it."""

import os

from pyflink.datastream import StreamExecutionEnvironment
from pyflink.java_gateway import get_gateway
from pyflink.util.java_utils import get_j_env_configuration

_CONNECTOR = "org/apache/flink/streaming/connectors/kafka/table/KafkaDynamicTableFactory.class"


def is_submitted() -> bool:
    """Whether `flink run` or an application cluster started this process."""
    return "PYFLINK_GATEWAY_PORT" in os.environ


def option(name: str) -> str | None:
    environment = StreamExecutionEnvironment.get_execution_environment()
    return get_j_env_configuration(environment._j_stream_execution_environment).toMap().get(name)


def has_connector() -> bool:
    loader = get_gateway().jvm.Thread.currentThread().getContextClassLoader()
    return loader.getResource(_CONNECTOR) is not None
