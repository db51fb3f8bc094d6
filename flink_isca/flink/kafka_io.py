"""The job's Kafka source and its exactly-once sink."""

import hashlib
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pyflink.datastream import DataStream, StreamExecutionEnvironment
from pyflink.java_gateway import get_gateway
from pyflink.table import DataTypes, Schema, StreamTableEnvironment, TableDescriptor

from flink_isca.decode.settings import KAFKA_KEY
from flink_isca.errors import SettingsError
from flink_isca.flink import connectors, graph
from flink_isca.kafka.client import password
from flink_isca.kafka.outputs import LARGEST_MESSAGE
from flink_isca.kafka.reader import Offsets
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.survey import Survey
from flink_isca.kafka.topic import Topic
from flink_isca.order.settings import OrderSettings
from flink_isca.publish.messages import Output
from flink_isca.settings import Settings

_SHADED = "org.apache.flink.kafka.shaded.org.apache.kafka.common"
_POLLED_RECORDS, _POLLED_BYTES = 800, 16 << 20  # More records would fall out of the CPU's cache.
_PLACE = {"partition": DataTypes.INT(), "offset": DataTypes.BIGINT()}
_TIME = {"timestamp": DataTypes.TIMESTAMP_LTZ(3)}  # which a watermark must have in its row
_RECORDS_PER_WATERMARK = 61  # a prime, so that transaction markers cannot take all such offsets


def read(
    environment: StreamExecutionEnvironment,
    topic: Topic,
    start: Offsets,
    group: str,
    survey: Survey,
    settings: Settings,
) -> DataStream:
    """A topic's records. `start` counts only when there is no state to resume."""
    order, with_key = settings.order, settings.input.key == KAFKA_KEY
    fields = dict.fromkeys(["record", "record_key"][: 1 + with_key], DataTypes.BYTES())
    polled = min(_POLLED_RECORDS, 1 + _POLLED_BYTES // max(survey.largest_record, 1))
    options = {
        "topic": topic.name,
        "value.format": "raw",
        "scan.startup.mode": "specific-offsets",
        "scan.startup.specific-offsets": ";".join(
            f"partition:{partition},offset:{offset}" for partition, offset in start.items()
        ),
        # Soon enough that a new partition's first records are not late.
        "scan.topic-partition-discovery.interval": "1s",
        "properties.group.id": group,
        "properties.isolation.level": "read_committed",
        "properties.auto.offset.reset": "earliest",
        "properties.allow.auto.create.topics": "false",
        "properties.max.poll.records": str(polled),
        "properties.fetch.max.wait.ms": "100",  # A source that stops waits for its last fetch.
        "properties.receive.buffer.bytes": "-1",
    }
    if with_key:
        options |= {"key.format": "raw", "key.fields": "record_key"}
        options["value.fields-include"] = "EXCEPT_KEY"
    options = _connected(options, topic, settings.kafka)
    metadata, watermarks = _PLACE, None
    if survey.span > order.max_lead:
        metadata, watermarks = (
            _PLACE | _TIME,
            _aligning(environment, options, fields, survey, order),
        )
    records = connectors.source(environment, options, fields, metadata, watermarks)
    # Without a fixed uid, any change to the graph would orphan the stored offsets.
    return records.name("kafka").uid("isca-source")


def write(
    messages: DataStream, outputs: Sequence[Output], topic: Topic, settings: KafkaSettings
) -> Any:
    """All outputs share one sink, and so each subtask has one transaction. Returns the sink."""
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
        # A transaction often has to wait a moment for the one before. Further waits are longer.
        "properties.retry.backoff.ms": "10",
    }
    fields = dict.fromkeys(("key", "message"), text := DataTypes.STRING())
    sink = connectors.sink(messages, _connected(options, topic, settings), fields, {"topic": text})
    return sink.name("output").uid("isca-sink")


def _aligning(
    environment: StreamExecutionEnvironment,
    options: dict[str, str],
    fields: connectors.Fields,
    survey: Survey,
    order: OrderSettings,
) -> Any:
    """The Java strategy that keeps a backlog's partitions abreast. Only the planner can make it."""
    schema = Schema.new_builder()
    for name, kind in fields.items():
        schema.column(name, kind)
    for name, kind in (_PLACE | _TIME).items():
        schema.column_by_metadata(f"record_{name}", kind, name, True)
    schema.watermark("record_timestamp", _time_at_offset(survey))
    descriptor = TableDescriptor.for_connector("kafka").schema(schema.build())
    alignment = {
        "scan.watermark.idle-timeout": _milliseconds(order.idle),
        "scan.watermark.alignment.group": "isca",
        "scan.watermark.alignment.max-drift": _milliseconds(order.max_lead),
        "scan.watermark.alignment.update-interval": "50ms",
    }
    for name, value in (options | alignment).items():
        if name != "connector":
            descriptor.option(name, value)
    # In an environment of its own, so that this table is no part of the job.
    configuration = environment._j_stream_execution_environment.getConfiguration()
    apart = get_gateway().jvm.StreamExecutionEnvironment(configuration)
    tables = StreamTableEnvironment.create(StreamExecutionEnvironment(apart))
    stream = tables.to_data_stream(tables.from_descriptor(descriptor.build()))
    return graph.sources(stream)[0].getWatermarkStrategy()


def _time_at_offset(survey: Survey) -> str:
    """The source's watermark, which only keeps the partitions of a backlog abreast.

    A record's own time would not do, since one stray would pause its partition for good. This is
    the time that the survey found near its offset, and past the backlog the same for all.
    """
    bounds, count = survey.bounds, len(survey.times[0]) - 1
    starts, lasts, strides, bases, slopes = [], [], [], [], []
    for partition, times in enumerate(survey.times):
        starts.append(start := bounds.starts[partition])
        lasts.append(bounds.ends[partition] - 1)
        strides.append(stride := max(bounds.ends[partition] - start, 1) / count)
        for step, (earlier, later) in enumerate(itertools.pairwise(times)):
            slopes.append((later - earlier) / stride)
            bases.append(earlier - slopes[-1] * (start + step * stride))

    def item(values: Iterable[float], index: str = "record_partition + 1") -> str:
        return f"ARRAY[{', '.join(f'{value:.16E}' for value in values)}][{index}]"

    steps = f"GREATEST(CAST((record_offset - {item(starts)}) / {item(strides)} AS INT), 0)"
    stretch = f"record_partition * {count} + {steps} + 1"
    time = f"CAST({item(bases, stretch)} + {item(slopes, stretch)} * record_offset AS BIGINT)"
    newest = f"TO_TIMESTAMP_LTZ(CAST({max(map(max, survey.times))} AS BIGINT), 3)"
    return (
        f"CASE WHEN record_partition >= {len(lasts)} THEN {newest} "
        f"WHEN record_offset >= {item(lasts)} THEN {newest} "
        f"WHEN MOD(record_offset, {_RECORDS_PER_WATERMARK}) = 0 "
        f"THEN TO_TIMESTAMP_LTZ({time}, 3) END"
    )


def _connected(options: dict[str, str], topic: Topic, settings: KafkaSettings) -> dict[str, str]:
    properties = {"bootstrap.servers": topic.servers} | _security(settings) | settings.properties
    return options | {"connector": "kafka"} | {f"properties.{k}": v for k, v in properties.items()}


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
