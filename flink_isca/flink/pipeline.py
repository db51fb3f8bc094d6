"""The job's operators, for use inside your own PyFlink pipeline."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyflink.datastream import DataStream, StreamExecutionEnvironment
from pyflink.table import DataTypes, Expression, StreamTableEnvironment, Table
from pyflink.table.expressions import col
from pyflink.table.types import BinaryType, CharType, RowType, VarBinaryType, VarCharType

from flink_isca.errors import SettingsError
from flink_isca.flink import graph
from flink_isca.flink.learn import Learn
from flink_isca.flink.order import Order
from flink_isca.flink.pack_rows import PackRows
from flink_isca.order.sequencer import Upstream
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.settings import load


def summarize(
    events: Table | DataStream,
    config: str | Path | None = None,
    name: str = "isca",
    **sections: Mapping[str, Any] | list[Any],
) -> DataStream:
    """A stream of `Row(key, message)`, where `message` is a summary in JSON.

    `events` has a column for each field, or a single column of JSON. With a row time they are
    learned in its order, and otherwise as they arrive. `sections` are settings, as in
    `input={"features": ["a", "b"]}`, and override those in the TOML file `config`. `name` begins
    the operators' uids, so two calls in one job need different names.
    """
    table = messages(events, config, name, **sections)
    summaries = table.where(col("destination") == "summaries").select(col("key"), col("message"))
    return table._t_env.to_data_stream(summaries)


def messages(
    events: Table | DataStream,
    config: str | Path | None = None,
    name: str = "isca",
    **sections: Mapping[str, Any] | list[Any],
) -> Table:
    """Like `summarize`, but every output: a table of (destination, key, message)."""
    settings = load(*([config] if config else []), overrides=sections)
    if not settings.input.features:
        raise SettingsError('Name the features, as in input={"features": ["dwell", "pages"]}.')
    if isinstance(events, DataStream):
        environment = StreamExecutionEnvironment(events._j_data_stream.getExecutionEnvironment())
        events = StreamTableEnvironment.create(environment).from_data_stream(events)
    tables = events._t_env

    schema = events.get_resolved_schema()
    row_time = [spec.get_rowtime_attribute() for spec in schema.get_watermark_specs()]
    row = schema.to_source_row_data_type()
    operator = KeyOperator(settings)
    fields = operator.variants.fields
    if _is_json(row, row_time):
        names, columns = None, [col(next(n for n in row.names if n not in row_time))]
        columns[0] = columns[0].cast(DataTypes.BYTES())
    else:
        names, columns = fields, [_column(row, field) for field in fields]
    columns += map(col, row_time)

    packed = PackRows(operator, names, timed=bool(row_time)).of(*columns)
    order = Order(settings, Upstream(name, timed=bool(row_time)))
    deliveries = graph.order(graph.pack_rows(events, packed, operator), order, name)
    rows = tables.from_data_stream(
        graph.learn(deliveries, Learn(operator, {}, as_records=True), name)
    )
    # Unlike `select`, SQL gives columns that leave the table as ordinary strings.
    return graph.query("SELECT destination, `key`, message FROM {}", rows)


def _is_json(row: RowType, row_time: list[str]) -> bool:
    kinds = [field.data_type for field in row.fields if field.name not in row_time]
    textual = CharType | VarCharType | BinaryType | VarBinaryType
    return len(kinds) == 1 and isinstance(kinds[0], textual)


def _column(row: RowType, field: str) -> Expression:
    if field in row.names:
        return col(field)
    first, *rest = field.split(".")
    if first not in row.names:
        raise SettingsError(f"The table has no column {field!r}. It has: {', '.join(row.names)}.")
    column = col(first)
    for step in rest:
        column = column.get(step)
    return column
