"""The stages joined up: pack, order, learn."""

from collections.abc import Iterator, Mapping
from typing import Any

from pyflink.common import Duration, Types, WatermarkStrategy
from pyflink.common.typeinfo import TypeInformation
from pyflink.datastream import DataStream, KeyedStream
from pyflink.java_gateway import get_gateway
from pyflink.table import (
    DataTypes,
    Expression,
    Schema,
    StreamTableEnvironment,
    Table,
    TableDescriptor,
)

from flink_isca.flink.learn import Learn, message_type
from flink_isca.flink.options import LEARN_STAGE, STAGE
from flink_isca.flink.order import Order
from flink_isca.flink.settings import MAX_PARALLELISM
from flink_isca.order.clock import TICK
from flink_isca.settings import Settings

_BATCH_SIZE, _BATCH_BYTES = "python.fn-execution.arrow.batch.size", 32 << 20


def batches(
    tables: StreamTableEnvironment,
    records: Table,
    packed: Expression,
    settings: Settings,
    chained: bool,
) -> DataStream:
    """The (lane, batch) rows that a function of `pack.py` makes of the records.

    Packing in the source's own task is faster, but a slow worker then makes partitions look idle.
    So only a source whose lanes have a frontier may be `chained`.
    """
    # Rejected records follow the lanes' batches, and go to the first lane.
    sql = (
        f"SELECT CASE WHEN place <= {settings.order.lanes} THEN place - 1 ELSE 0 END, batch "
        "FROM {}, UNNEST(batches) WITH ORDINALITY p(batch, place)"
    )
    unnested = query(tables, sql, records.select(packed.alias("batches")))
    stream = keyed_rows(tables, unnested, Types.INT())
    pack = next(step for step in upstream(stream) if step.getName().startswith("PythonCalc"))
    if not chained:
        pack.setChainingStrategy(_jvm().streaming.api.operators.ChainingStrategy.HEAD)
    # A short record may still leave out thousands of features, each of which takes its 8 bytes.
    rows = min(int(STAGE[_BATCH_SIZE]), _BATCH_BYTES // (8 * len(settings.input.features)))
    _tune(pack, STAGE | {_BATCH_SIZE: str(rows)})
    return stream


def order(
    tables: StreamTableEnvironment, batches: DataStream, function: Order, name: str = "isca"
) -> DataStream:
    if not all(map(_is_bounded, sources(batches))):
        batches = batches.union(_ticks(tables, function.settings, name))
    stream = _key_by_first(batches, Types.INT()).process(function, _row_type(Types.STRING()))
    _tune(next(upstream(stream)), STAGE)
    return stream.name("order").uid(f"{name}-order").set_max_parallelism(MAX_PARALLELISM)


def learn(
    tables: StreamTableEnvironment, deliveries: DataStream, function: Learn, name: str = "isca"
) -> Table:
    """Every message, as (destination, key, message)."""
    stream = _key_by_first(deliveries, Types.STRING()).process(function, message_type())
    _tune(next(upstream(stream)), LEARN_STAGE)
    stream.name("learn").uid(f"{name}-learn").set_max_parallelism(MAX_PARALLELISM)
    sql = "SELECT destination, `key`, message FROM {}, UNNEST(messages) m(message)"
    return query(tables, sql, tables.from_data_stream(stream))


def keyed_rows(tables: StreamTableEnvironment, table: Table, key: TypeInformation) -> DataStream:
    """A table of (key, bytes) as a stream of the row type that a keyed Python operator takes."""
    stream = tables.to_data_stream(table)
    stream._j_data_stream.getTransformation().setOutputType(_row_type(key).get_java_type_info())
    return stream


def upstream(stream: DataStream) -> Iterator[Any]:
    """The Java transformations that lead to a stream, nearest first."""
    return iter(stream._j_data_stream.getTransformation().getTransitivePredecessors())


def sources(stream: DataStream) -> list[Any]:
    return [step for step in upstream(stream) if step.getInputs().isEmpty()]


def _ticks(tables: StreamTableEnvironment, settings: Settings, name: str) -> DataStream:
    """An empty batch for every lane at each tick.

    Timers would do, but PyFlink can leave the newest out of a checkpoint, and a lane that then
    stayed quiet would never publish what it holds.
    """
    beats = Schema.new_builder().column("beats", DataTypes.ARRAY(DataTypes.BOOLEAN())).build()
    source = TableDescriptor.for_connector("datagen").schema(beats)
    source.option("rows-per-second", str(round(1 / TICK))).option("scan.parallelism", "1")
    source.option("fields.beats.length", str(settings.order.lanes))
    sql = "SELECT place - 1, x'' FROM {}, UNNEST(beats) WITH ORDINALITY b(beat, place)"
    ticks = query(tables, sql, tables.from_descriptor(source.build()))
    stream = keyed_rows(tables, ticks, Types.INT())
    sources(stream)[0].setUid(f"{name}-ticks")
    # Once idle it stays idle, since it gives no watermark, and so it holds back no other.
    aloof = WatermarkStrategy.no_watermarks().with_idleness(Duration.of_millis(1))
    return stream.assign_timestamps_and_watermarks(aloof)


def _tune(step: Any, options: Mapping[str, str]) -> None:
    for name, value in options.items():
        step.getOperator().getConfiguration().setString(name, value)


def query(tables: StreamTableEnvironment, sql: str, table: Table) -> Table:
    """SQL over a table that stands as {} in it. Only SQL can unnest an array."""
    view = f"isca_{len(tables.list_temporary_views())}"
    tables.create_temporary_view(view, table)
    return tables.sql_query(sql.format(view))


def _key_by_first(stream: DataStream, key: TypeInformation) -> KeyedStream:
    """What `key_by` builds, less the Python stage in which it would only copy out the key."""
    selector = get_gateway().jvm.KeyByKeySelector()
    keyed = stream._j_data_stream.keyBy(selector, Types.ROW([key]).get_java_type_info())
    return KeyedStream(keyed, Types.PRIMITIVE_ARRAY(Types.BYTE()), stream)


def _row_type(key: TypeInformation) -> TypeInformation:
    return Types.ROW([key, Types.PRIMITIVE_ARRAY(Types.BYTE())])


def _is_bounded(source: Any) -> bool:
    return source.getBoundedness().name() == "BOUNDED"


def _jvm() -> Any:
    return get_gateway().jvm.org.apache.flink
