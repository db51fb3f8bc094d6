"""The stages joined up: pack, order, learn."""

from collections.abc import Iterator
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
from flink_isca.flink.order import Order
from flink_isca.flink.settings import MAX_PARALLELISM
from flink_isca.stream.clock import TICK
from flink_isca.stream.settings import StreamSettings


def parcels(tables: StreamTableEnvironment, records: Table, packed: Expression) -> DataStream:
    """The (lane, parcel) rows that a function of `pack.py` makes of the records."""
    view = f"isca_parcels_{len(tables.list_temporary_views())}"
    tables.create_temporary_view(view, records.select(packed.alias("parcels")))
    unnested = tables.sql_query(f"SELECT lane, parcel FROM {view}, UNNEST(parcels) p(lane, parcel)")
    stream = keyed_rows(tables, unnested, Types.INT())
    for step in upstream(stream):
        # Flink pauses a partition's idle timer under back-pressure, but not while a chained Python
        # operator keeps the source waiting. A slow worker would then make records late.
        if step.getName().startswith("PythonCalc"):
            step.setChainingStrategy(_jvm().streaming.api.operators.ChainingStrategy.HEAD)
            break
    return stream


def order(
    tables: StreamTableEnvironment, parcels: DataStream, function: Order, name: str = "isca"
) -> DataStream:
    if not all(map(_is_bounded, sources(parcels))):
        parcels = parcels.union(_ticks(tables, function.settings, name))
    stream = _key_by_first(parcels, Types.INT()).process(function, _row_type(Types.STRING()))
    return stream.name("order").uid(f"{name}-order").set_max_parallelism(MAX_PARALLELISM)


def learn(deliveries: DataStream, function: Learn, name: str = "isca") -> DataStream:
    stream = _key_by_first(deliveries, Types.STRING()).process(function, message_type())
    return stream.name("learn").uid(f"{name}-learn").set_max_parallelism(MAX_PARALLELISM)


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


def _ticks(tables: StreamTableEnvironment, settings: StreamSettings, name: str) -> DataStream:
    """An empty parcel for every lane at each tick.

    Timers would do, but PyFlink can leave the newest out of a checkpoint, and a lane that then
    stayed quiet would never publish what it holds.
    """
    beat = Schema.new_builder().column("beat", DataTypes.BOOLEAN()).build()
    source = TableDescriptor.for_connector("datagen").schema(beat)
    source.option("rows-per-second", str(round(1 / TICK))).option("scan.parallelism", "1")
    view = f"isca_ticks_{len(tables.list_temporary_views())}"
    tables.create_temporary_view(view, tables.from_descriptor(source.build()))
    lanes = ", ".join(map(str, range(settings.order.lanes)))
    ticks = tables.sql_query(f"SELECT lane, x'' FROM {view}, UNNEST(ARRAY[{lanes}]) l(lane)")
    stream = keyed_rows(tables, ticks, Types.INT())
    sources(stream)[0].setUid(f"{name}-ticks")
    # Once idle it stays idle, since it gives no watermark, and so it holds back no other.
    aloof = WatermarkStrategy.no_watermarks().with_idleness(Duration.of_millis(1))
    return stream.assign_timestamps_and_watermarks(aloof)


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
