"""The job's Kafka source and its exactly-once sink."""

import hashlib
import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from pyflink.datastream import DataStream, StreamExecutionEnvironment
from pyflink.table import DataTypes, Schema, StreamTableEnvironment, Table, TableDescriptor
from pyflink.table.expressions import call_sql, col, lit

from flink_isca.decode.settings import KAFKA_KEY
from flink_isca.errors import SettingsError
from flink_isca.flink import graph
from flink_isca.flink.pack import PackRecords
from flink_isca.kafka.client import password
from flink_isca.kafka.outputs import LARGEST_MESSAGE
from flink_isca.kafka.reader import Offsets
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.survey import Survey
from flink_isca.kafka.topic import Topic
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.publish.messages import Output
from flink_isca.settings import Settings

_SHADED = "org.apache.flink.kafka.shaded.org.apache.kafka.common"
_POLLED_RECORDS, _POLLED_BYTES = 5000, 16 << 20
_ROW_BYTES = 1024
_RECORDS_PER_WATERMARK = 61  # a prime, so that transaction markers cannot take all such offsets
# A step may give a million entities, so each one's Kafka key is cut from the start of its line, and
# one that has no segment becomes a tombstone. These quotes cannot stand unescaped in a JSON string.
_ENTITY_KEY = """CASE WHEN destination = 'entities'
    THEN SUBSTRING(message FROM 1 FOR POSITION(',"segment":' IN message) - 1) || '}'
    ELSE `key` END"""
_ENTITY_MESSAGE = """CASE
    WHEN destination <> 'entities' OR POSITION(',"segment":null' IN message) = 0 THEN message END"""


def read(
    tables: StreamTableEnvironment,
    topic: Topic,
    start: Offsets,
    group: str,
    survey: Survey,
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
        "properties.receive.buffer.bytes": "-1",
    }
    if survey.times and math.isfinite(order.max_lead):
        schema.watermark("record_time", _time_at_offset(survey))
        options["scan.watermark.idle-timeout"] = _milliseconds(order.idle)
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
    records = _padded(tables, records, with_key)
    batches = graph.batches(tables, records, packed, operator.live, chained=True)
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
    key, message = col("key"), col("message")
    if "entities" in outputs:
        key, message = map(call_sql, (_ENTITY_KEY, _ENTITY_MESSAGE))
    rows = messages.select(key.alias("key"), message.alias("message"), destination)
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


def _padded(tables: StreamTableEnvironment, records: Table, with_key: bool) -> Table:
    """Each large record, followed by a row with no partition for each further `_ROW_BYTES`.

    PyFlink sizes its batches and bundles in rows, so this bounds them in bytes.
    """
    small = f"record IS NULL OR CAST(record AS VARBINARY({_ROW_BYTES})) = record"
    rows = f"SPLIT(REPEAT(',', CHAR_LENGTH(CAST(record AS STRING)) / {_ROW_BYTES}), ',')"
    key = ", CASE WHEN place = 1 THEN record_key END AS record_key" * with_key
    sql = (
        "SELECT CASE WHEN place = 1 THEN record END AS record, record_time, record_offset, "
        f"CASE WHEN place = 1 THEN record_partition END AS record_partition{key} "
        f"FROM (SELECT *, CASE WHEN {small} THEN ARRAY[''] ELSE {rows} END AS pads FROM {{}}), "
        "UNNEST(pads) WITH ORDINALITY p(pad, place)"
    )
    return graph.query(tables, sql, records)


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
