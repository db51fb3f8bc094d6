"""The job's file source and folder sink."""

from pathlib import Path

from pyflink.common import Encoder, Types
from pyflink.datastream import DataStream, StreamExecutionEnvironment
from pyflink.datastream.connectors import file_system
from pyflink.table import DataTypes, Schema, StreamTableEnvironment, TableDescriptor
from pyflink.table.expressions import col
from pyflink.table.types import _to_java_data_type

from flink_isca.files.folder import SUFFIX, part_prefix
from flink_isca.flink import graph
from flink_isca.publish.messages import OUTPUTS


def read(environment: StreamExecutionEnvironment, spool: Path) -> DataStream:
    """A spool's (key, delivery) rows. One file is one split, so they keep their order."""
    schema = (
        Schema.new_builder().column("key", DataTypes.STRING()).column("data", DataTypes.BYTES())
    )
    source = TableDescriptor.for_connector("filesystem").schema(schema.build()).format("json")
    tables = StreamTableEnvironment.create(environment)
    table = tables.from_descriptor(source.option("path", uri(spool)).build())
    deliveries = graph.keyed_rows(table, Types.STRING())
    graph.sources(deliveries)[0].setUid("isca-spool")
    return deliveries


def write(environment: StreamExecutionEnvironment, rows: DataStream, folder: Path) -> None:
    """Every output has its sink, in use or not, since one that went would orphan its state."""
    tables = StreamTableEnvironment.create(environment)
    messages = tables.from_data_stream(rows)
    names = file_system.OutputFileConfig(part_prefix(), SUFFIX)
    for output in OUTPUTS:
        # A shadow's folder is an output folder in its own right.
        place = folder / output / ("summaries" if output == "shadow" else "")
        sink = (
            file_system.FileSink.for_row_format(uri(place), Encoder.simple_string_encoder())
            .with_bucket_assigner(file_system.BucketAssigner.base_path_bucket_assigner())
            .with_rolling_policy(file_system.RollingPolicy.on_checkpoint_rolling_policy())
            .with_output_file_config(names)
            .build()
        )
        lines = messages.where(col("destination") == output).select(col("message"))
        text = tables._j_tenv.toDataStream(lines._j_table, _to_java_data_type(DataTypes.STRING()))
        DataStream(text).sink_to(sink).name(output).uid(f"isca-{output}")


def uri(path: Path) -> str:
    """Flink takes a path's characters as they are, where `Path.as_uri` would escape them."""
    return f"file://{path.absolute()}"
