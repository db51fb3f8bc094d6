"""The stages joined up: pack, order, learn."""

from collections.abc import Iterator, Mapping
from typing import Any

from pyflink.common import Duration, Types, WatermarkStrategy
from pyflink.common.typeinfo import TypeInformation
from pyflink.datastream import DataStream, KeyedStream
from pyflink.java_gateway import get_gateway
from pyflink.table import DataTypes, Expression, Table

from flink_isca.flink import connectors, output
from flink_isca.flink.learn import Learn
from flink_isca.flink.options import STAGE, TICK_STAGE, learn_stage
from flink_isca.flink.order import Order
from flink_isca.flink.pack import PackRecords, batch_rows
from flink_isca.flink.settings import MAX_PARALLELISM
from flink_isca.flink.shuffle import SPREAD_UID
from flink_isca.flink.ticks import Ticks
from flink_isca.java.reflection import private_field
from flink_isca.order.clock import TICK
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.publish.messages import largest_message

_BATCH_SIZE, _ARROW_ROWS = "python.fn-execution.arrow.batch.size", 20_000


def pack_records(records: DataStream, function: PackRecords) -> DataStream:
    """The (lane, batch) rows of a topic, made in the source's own task."""
    stream = records.process(function, _row_type(Types.INT())).name("pack")
    _tune(stream, STAGE)
    return stream


def pack_rows(rows: Table, packed: Expression, operator: KeyOperator) -> DataStream:
    """The (lane, batch) rows that `PackRows` makes of a table."""
    # Only SQL can unnest an array. Rejected records follow the lanes' batches, and go to the first.
    sql = (
        f"SELECT CASE WHEN place <= {operator.live.order.lanes + 1} THEN place - 1 ELSE 0 END, "
        "batch FROM {}, UNNEST(batches) WITH ORDINALITY p(batch, place)"
    )
    unnested = query(sql, rows.select(packed.alias("batches")))
    stream = keyed_rows(unnested, Types.INT())
    pack = next(step for step in upstream(stream) if step.getName().startswith("PythonCalc"))
    # In the source's own task, a slow worker would make the source's partitions look idle.
    pack.setChainingStrategy(_jvm().streaming.api.operators.ChainingStrategy.HEAD)
    rows_together = min(_ARROW_ROWS, batch_rows(operator))
    _set(pack.getOperator().getConfiguration(), STAGE | {_BATCH_SIZE: str(rows_together)})
    return stream


def order(batches: DataStream, function: Order, name: str = "isca") -> DataStream:
    if not all(map(_is_bounded, sources(batches))):
        batches = batches.union(_ticks(batches, function, name))
    stream = _key_by_first(batches, Types.INT()).process(function, _row_type(Types.STRING()))
    _tune(stream, STAGE)
    return stream.name("order").uid(f"{name}-order").set_max_parallelism(MAX_PARALLELISM)


def learn(deliveries: DataStream, function: Learn, name: str = "isca") -> DataStream:
    """Every message, as a row of `output.COLUMNS`."""
    kind = connectors.RowData(dict.fromkeys(output.COLUMNS, DataTypes.STRING()))
    stream = _key_by_first(deliveries, Types.STRING()).process(function, kind)
    _tune(stream, learn_stage(largest_message("summaries", function.operator.live)))
    return stream.name("learn").uid(f"{name}-learn").set_max_parallelism(MAX_PARALLELISM)


def keyed_rows(table: Table, key: TypeInformation) -> DataStream:
    """A table of (key, bytes) as a stream of the row type that a keyed Python operator takes."""
    stream = table._t_env.to_data_stream(table)
    stream._j_data_stream.getTransformation().setOutputType(_row_type(key).get_java_type_info())
    return stream


def query(sql: str, table: Table) -> Table:
    """SQL over a table that stands as {} in it."""
    tables = table._t_env
    view = f"isca_{len(tables.list_temporary_views())}"
    tables.create_temporary_view(view, table)
    return tables.sql_query(sql.format(view))


def upstream(stream: DataStream) -> Iterator[Any]:
    """The Java transformations that lead to a stream, nearest first."""
    return iter(stream._j_data_stream.getTransformation().getTransitivePredecessors())


def sources(stream: DataStream) -> list[Any]:
    return [step for step in upstream(stream) if step.getInputs().isEmpty()]


def _ticks(batches: DataStream, function: Order, name: str) -> DataStream:
    datagen = _jvm().streaming.api.functions.source.datagen
    beats = datagen.RandomGenerator.booleanGenerator()
    source = datagen.DataGeneratorSource(beats, round(1 / TICK), None)
    environment = batches._j_data_stream.getExecutionEnvironment()
    stream = DataStream(
        environment.addSource(source, "ticks", Types.BOOLEAN().get_java_type_info())
    )
    stream.uid(f"{name}-ticks").set_parallelism(1)
    stream = stream.flat_map(Ticks(function.shuffle_keys), _row_type(Types.INT()))
    if function.upstream.spread:
        stream.uid(SPREAD_UID)
    _tune(stream.name("to lanes").set_parallelism(1), TICK_STAGE)
    # Once idle it stays idle, since it gives no watermark, and so it holds back no other.
    aloof = WatermarkStrategy.no_watermarks().with_idleness(Duration.of_millis(1))
    return stream.assign_timestamps_and_watermarks(aloof)


def _tune(stream: DataStream, options: Mapping[str, str]) -> None:
    """Give the stream's operator a configuration of its own. PyFlink gives them all the job's."""
    operator = next(upstream(stream)).getOperator()
    own = operator.getConfiguration().clone()
    _set(own, options)
    kind = _jvm().streaming.api.operators.python.AbstractPythonFunctionOperator
    private_field(kind._java_lang_class, "config").set(operator, own)


def _set(configuration: Any, options: Mapping[str, str]) -> None:
    for name, value in options.items():
        configuration.setString(name, value)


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
