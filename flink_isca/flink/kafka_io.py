"""The job's Kafka source and its exactly-once sink."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

from pyflink.datastream import DataStream, StreamExecutionEnvironment
from pyflink.table import DataTypes, Schema, StreamTableEnvironment, Table, TableDescriptor
from pyflink.table.expressions import col, lit

from flink_isca.decode.settings import KAFKA_KEY
from flink_isca.errors import SettingsError
from flink_isca.flink import graph
from flink_isca.flink.pack import PackRecords
from flink_isca.kafka.client import password
from flink_isca.kafka.outputs import LARGEST_MESSAGE
from flink_isca.kafka.reader import Offsets
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.publish.messages import Output
from flink_isca.settings import Settings

_SHADED = "org.apache.flink.kafka.shaded.org.apache.kafka.common"


def read(
    tables: StreamTableEnvironment,
    topic: Topic,
    start: Offsets,
    group: str,
    settings: Settings,
    operator: KeyOperator,
) -> DataStream:
    """A topic as batches. `start` counts only when there is no state to resume."""
    order, with_key = settings.order, settings.input.key == KAFKA_KEY
    schema = Schema.new_builder().column("record", DataTypes.BYTES())
    if with_key:
        schema.column("record_key", DataTypes.BYTES())
    schema.column_by_metadata("record_time", DataTypes.TIMESTAMP_LTZ(3), "timestamp", True)
    schema.column_by_metadata("record_partition", DataTypes.INT(), "partition", True)
    schema.column_by_metadata("record_offset", DataTypes.BIGINT(), "offset", True)
    schema.watermark("record_time", _watermark(settings))
    options = {
        "topic": topic.name,
        "value.format": "raw",
        "scan.startup.mode": "specific-offsets",
        "scan.startup.specific-offsets": ";".join(
            f"partition:{partition},offset:{offset}" for partition, offset in start.items()
        ),
        # Soon enough that a new partition's first records are not late.
        "scan.topic-partition-discovery.interval": "1s",
        "scan.watermark.idle-timeout": _milliseconds(order.idle),
        "properties.group.id": group,
        "properties.isolation.level": "read_committed",
        "properties.auto.offset.reset": "earliest",
        "properties.allow.auto.create.topics": "false",
        "properties.max.poll.records": "5000",
        "properties.receive.buffer.bytes": "-1",
    }
    if math.isfinite(order.max_lead):
        options["scan.watermark.alignment.group"] = "isca"
        options["scan.watermark.alignment.max-drift"] = _milliseconds(order.max_lead)
        options["scan.watermark.alignment.update-interval"] = "50ms"
    if with_key:
        options |= {"key.format": "raw", "key.fields": "record_key"}
        options["value.fields-include"] = "EXCEPT_KEY"
    records = tables.from_descriptor(_descriptor(schema.build(), options, topic, settings.kafka))
    names = ["record", "record_time", "record_partition", "record_offset"]
    columns = map(col, names + ["record_key"] * with_key)
    packed = PackRecords(operator, topic.name).of(*columns)
    batches = graph.batches(tables, records, packed, order.lanes, chained=True)
    # Without a fixed uid, any change to the graph would orphan the stored offsets.
    graph.sources(batches)[0].setUid("isca-source")
    return batches


def write(
    environment: StreamExecutionEnvironment,
    tables: StreamTableEnvironment,
    messages: Table,
    outputs: Sequence[Output],
    topic: Topic,
    settings: KafkaSettings,
) -> None:
    """All outputs share one sink, and so one transaction and one piece of state."""
    destination = lit(topic.name).cast(DataTypes.STRING())
    for output in outputs:
        destination = (col("destination") == output).then(topic.beside(output).name, destination)
    rows = messages.select(col("key"), col("message"), destination)
    schema = Schema.new_builder().column("key", DataTypes.STRING())
    schema.column("message", DataTypes.STRING()).column_by_metadata("topic", DataTypes.STRING())
    # The same prefix at every start lets the job abort what a killed run left open. The digest
    # keeps it from being the beginning of another job's.
    digest = hashlib.sha256(topic.name.encode()).hexdigest()[:12]
    options = {
        "topic": ";".join(topic.beside(output).name for output in outputs),
        "key.format": "raw",
        "key.fields": "key",
        "value.format": "raw",
        "value.fields-include": "EXCEPT_KEY",
        "sink.delivery-guarantee": "exactly-once",
        "sink.transactional-id-prefix": f"flink-isca.{topic.name}.{digest}",
        "sink.transaction-naming-strategy": "POOLING",
        "properties.transaction.timeout.ms": str(int(settings.transaction_timeout * 1000)),
        "properties.max.request.size": str(LARGEST_MESSAGE),
        "properties.batch.size": str(256 << 10),
    }
    statements = tables.create_statement_set()
    statements.add_insert(_descriptor(schema.build(), options, topic, settings), rows)
    statements.attach_as_datastream()
    steps = environment._j_stream_execution_environment.getTransformations()
    steps.get(steps.size() - 1).setUid("isca-sink")


def _watermark(settings: Settings) -> str:
    def interval(seconds: float) -> str:
        return f"INTERVAL '0.001' SECOND * {int(seconds * 1000)}"

    held_back = f"record_time - {interval(settings.order.delay)}"
    if math.isinf(limit := settings.input.max_future):
        return held_back
    # A record from the far future is rejected, and must not make all the others look old.
    return f"CASE WHEN record_time <= CURRENT_TIMESTAMP + {interval(limit)} THEN {held_back} END"


def _descriptor(
    schema: Schema, options: dict[str, str], topic: Topic, settings: KafkaSettings
) -> TableDescriptor:
    properties = {"bootstrap.servers": topic.servers} | _security(settings) | settings.properties
    descriptor = TableDescriptor.for_connector("kafka").schema(schema)
    for name, value in (options | {f"properties.{k}": v for k, v in properties.items()}).items():
        descriptor.option(name, value)
    return descriptor.build()


def _security(settings: KafkaSettings) -> dict[str, str]:
    """Kafka's config providers fetch the password where it is used, so the plan never holds it."""
    properties = {
        "security.protocol": settings.security,
        "config.providers": "env,dir",
        "config.providers.env.class": f"{_SHADED}.config.provider.EnvVarConfigProvider",
        "config.providers.dir.class": f"{_SHADED}.config.provider.DirectoryConfigProvider",
    }
    for store, file in (("truststore", settings.ca_file), ("keystore", settings.identity_file)):
        if file:
            properties[f"ssl.{store}.type"] = "PEM"
            properties[f"ssl.{store}.location"] = str(Path(file).absolute())
    if settings.uses_sasl:
        if set(password(settings) + (settings.username or "")) & set('"\\\n'):
            raise SettingsError('Kafka cannot take a SASL user or password with " or \\ in it.')
        secret = f"env:{settings.password_env}"
        if settings.password_file:
            path = Path(settings.password_file).absolute()
            secret = f"dir:{path.parent}:{path.name}"
        module = "plain.Plain" if settings.mechanism == "PLAIN" else "scram.Scram"
        properties["sasl.mechanism"] = settings.mechanism
        # A line end closes a quote here, which is right whether or not the file ends in one.
        properties["sasl.jaas.config"] = (
            f"{_SHADED}.security.{module}LoginModule required "
            f'username="{settings.username}" password="${{{secret}}}\n;'
        )
    return properties


def _milliseconds(seconds: float) -> str:
    return f"{int(seconds * 1000)}ms"
