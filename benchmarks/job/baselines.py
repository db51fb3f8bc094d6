"""What the job is compared with. Both run embedded, with its checkpoints and exactly-once sink.

python benchmarks/job/baselines.py {per-event,parse} INPUT OUTPUT
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from pyflink.common import Configuration, Types
from pyflink.datastream import KeyedProcessFunction, StreamExecutionEnvironment
from pyflink.datastream.state import ValueStateDescriptor
from pyflink.table import StreamTableEnvironment

from flink_isca.flink.embedded import embedded_flink
from flink_isca.flink.options import STAGE, job_options
from flink_isca.java.jars import jars
from flink_isca.java.process import ProcessLog
from flink_isca.kafka.topic import locate
from flink_isca.settings import Settings

FEATURES = [f"f{feature}" for feature in range(8)]


class LeaderPerEvent(KeyedProcessFunction):
    """The usual way to write it: a Python call and a NumPy scan of the centres for each event."""

    def open(self, context):
        self.state = context.get_state(ValueStateDescriptor("model", Types.PICKLED_BYTE_ARRAY()))

    def process_element(self, row, _):
        event = np.array(row[1:])
        centers, weights = self.state.value() or (event[None], np.zeros(1))
        weights *= 0.9999
        gaps = np.square(centers - event).sum(axis=1)
        nearest = gaps.argmin()
        if gaps[nearest] > 16 and len(centers) < 200:
            centers, weights = np.vstack([centers, event]), np.append(weights, 1)
            yield len(centers)
        else:
            weights[nearest] += 1
            centers[nearest] += (event - centers[nearest]) / weights[nearest]
        self.state.update((centers, weights))


def build(tables, kind, source, output):
    kafka = f"'connector' = 'kafka', 'properties.bootstrap.servers' = '{source.servers}'"
    columns = ", ".join(f"{name} DOUBLE" for name in FEATURES)
    tables.execute_sql(
        f"""CREATE TABLE events (`key` STRING, {columns}, ts BIGINT) WITH ({kafka},
        'topic' = '{source.name}', 'format' = 'json', 'properties.max.poll.records' = '5000',
        'properties.receive.buffer.bytes' = '-1',
        'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset')"""
    )
    tables.execute_sql(
        f"""CREATE TABLE results (n BIGINT) WITH ({kafka}, 'topic' = '{output.name}',
        'format' = 'json', 'sink.delivery-guarantee' = 'exactly-once',
        'sink.transactional-id-prefix' = '{output.name}',
        'properties.transaction.timeout.ms' = '600000')"""
    )
    if kind == "parse":
        # No row passes, but the planner cannot know that, so every field is parsed.
        total = " + ".join(FEATURES)
        return tables.sql_query(f"SELECT ts FROM events WHERE {total} > 1e9 AND `key` <> ''")
    rows = tables.to_data_stream(
        tables.sql_query(f"SELECT `key`, {', '.join(FEATURES)} FROM events")
    )
    keyed = rows.key_by(lambda row: row[0], Types.STRING())
    return tables.from_data_stream(keyed.process(LeaderPerEvent(), Types.LONG()))


def main(kind, source, output):
    with (
        tempfile.TemporaryDirectory() as folder,
        embedded_flink(ProcessLog(Path(folder, "log")), {}) as local,
    ):
        options = STAGE | job_options(Settings(), f"file://{folder}") | local
        # Long bundles suit a function that is called for each event.
        options |= {"python.fn-execution.bundle.time": "1000", "restart-strategy.type": "none"}
        configuration = Configuration()
        for name, value in options.items():
            configuration.set_string(name, value)
        environment = StreamExecutionEnvironment.get_execution_environment(configuration)
        environment.add_jars(*(jar.as_uri() for jar in jars("connector")))
        tables = StreamTableEnvironment.create(environment)
        build(tables, kind, locate(source), locate(output)).execute_insert("results").wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
