"""Flink's table connectors as plain sources and sinks.

Only these can give a record's offset, or choose a topic for each row, with no Java written. Their
factories are called directly, since the planner takes seconds to load and adds work for each row.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from pyflink.common.typeinfo import TypeInformation
from pyflink.datastream import DataStream, StreamExecutionEnvironment
from pyflink.java_gateway import get_gateway
from pyflink.table.types import DataType, DataTypes, _to_java_data_type

Fields = Mapping[str, DataType]


class RowData(TypeInformation):
    """The connectors' own kind of row."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields

    def get_java_type_info(self) -> Any:
        row = _row(self._fields).getLogicalType()
        return _table().runtime.typeutils.InternalTypeInfo.of(row)


def source(
    environment: StreamExecutionEnvironment,
    options: Mapping[str, str],
    fields: Fields,
    metadata: Fields,
    watermarks: Any = None,
) -> DataStream:
    """Rows of the fields and then the metadata. `watermarks` is a Java `WatermarkStrategy`."""
    table = _table().factories.FactoryUtil.createDynamicTableSource(*_described(options, fields))
    table.applyReadableMetadata(list(metadata), _row({**fields, **metadata}))
    table.applyWatermark(watermarks)
    context = _table().runtime.connector.source.ScanRuntimeProviderContext.INSTANCE
    provider = table.getScanRuntimeProvider(context)
    return DataStream(
        provider.produceDataStream(_NoUid(), environment._j_stream_execution_environment)
    )


def sink(rows: DataStream, options: Mapping[str, str], fields: Fields, metadata: Fields) -> Any:
    """Write rows of the fields and then the metadata. Returns the Java `DataStreamSink`."""
    table = _table().factories.FactoryUtil.createDynamicTableSink(*_described(options, fields))
    table.applyWritableMetadata(list(metadata), _row({**fields, **metadata}))
    context = _table().runtime.connector.sink.SinkRuntimeProviderContext(False)
    return rows._j_data_stream.sinkTo(table.getSinkRuntimeProvider(context).createSink())


def _described(options: Mapping[str, str], fields: Fields) -> tuple[Any, ...]:
    """The arguments of a factory."""
    java, catalog = get_gateway().jvm, _table().catalog
    schema = catalog.ResolvedSchema.physical(list(fields), _row(fields).getChildren())
    declared = _table().api.Schema.newBuilder().fromResolvedSchema(schema).build()
    table = catalog.CatalogTable.newBuilder().schema(declared).options(dict(options)).build()
    return (
        None,
        catalog.ObjectIdentifier.of("flink", "isca", options["connector"]),
        catalog.ResolvedCatalogTable(table, schema),
        {},
        java.org.apache.flink.configuration.Configuration(),
        java.Thread.currentThread().getContextClassLoader(),
        True,
    )


def _row(fields: Fields) -> Any:
    return _to_java_data_type(DataTypes.ROW([DataTypes.FIELD(*each) for each in fields.items()]))


def _table() -> Any:
    return get_gateway().jvm.org.apache.flink.table


class _NoUid:
    def generateUid(self, _: str) -> Any:
        return get_gateway().jvm.java.util.Optional.empty()

    class Java:
        implements: ClassVar = ["org.apache.flink.table.connector.ProviderContext"]
